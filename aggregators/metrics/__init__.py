"""The formulas, a file for each task."""
