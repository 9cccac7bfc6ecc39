"""Windows and decay by event time."""
