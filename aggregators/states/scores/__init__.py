"""States that keep the scores themselves: all of them, a sample, or a sketch."""
