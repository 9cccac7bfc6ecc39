"""Thin adapters for Dask, Spark, Beam and torch.distributed. Import the one you use."""
