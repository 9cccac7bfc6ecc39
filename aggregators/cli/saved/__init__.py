"""Saved states: which rows they hold, and how they are written, merged and questioned."""
