"""A syntax tree to a plan of runtime calls, or to every independent fault. Pure: no files, no numpy."""
