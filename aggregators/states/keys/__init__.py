"""Numbering labels, keys and ids, and keeping states for each key."""
