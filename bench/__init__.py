"""Benchmarks. `python -m bench [NAME...]` runs them and sets each figure beside its target."""
