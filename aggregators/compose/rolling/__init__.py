"""A metric over the last rows of a stream."""
