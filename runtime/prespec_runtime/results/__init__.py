"""What a run finds, as results.json holds it. docs/results.md describes the keys."""
