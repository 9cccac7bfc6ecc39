"""Errors, options and array tools that every layer uses."""
