"""Matching predictions to labels that arrive apart from them."""
