"""The cases that benchmarks/run.py times: `cases` is the table, and the other modules give its columns their meaning."""
