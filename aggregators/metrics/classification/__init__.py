"""Metrics of predicted labels and probabilities."""
