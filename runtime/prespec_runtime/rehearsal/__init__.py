"""Run the real analyses on simulated outcomes."""
