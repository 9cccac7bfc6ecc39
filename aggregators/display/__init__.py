"""Plots, notebook tables and the HTML report. The library imports none of this until asked to draw."""
