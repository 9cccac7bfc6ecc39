"""Benchmarks against other libraries. `python -m benchmarks --help` runs them; `harness` explains them."""
