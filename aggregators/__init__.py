"""Streaming, mergeable evaluation metrics."""
