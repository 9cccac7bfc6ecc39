"""The state behind ranking metrics."""
