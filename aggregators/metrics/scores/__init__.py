"""Metrics and curves of how scores order the rows."""
