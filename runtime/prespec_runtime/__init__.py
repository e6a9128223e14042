"""A plan and its data to results."""
