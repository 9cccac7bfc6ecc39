"""Whatever callers pass, turned into checked NumPy columns. The only place that validates data."""
