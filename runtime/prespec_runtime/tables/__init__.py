"""Files to typed tables, and tables to the rows that an analysis uses."""
