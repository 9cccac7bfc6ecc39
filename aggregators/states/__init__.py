"""The mergeable summaries. Each keeps many independent copies of itself, called slots."""
