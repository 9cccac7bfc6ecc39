"""From the pieces that the readers give to the batches that an aggregator counts."""
