"""Intervals and model comparisons by resampling."""
