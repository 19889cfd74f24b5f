"""Measurements of the real product. Run them with `python -m benchmarks`."""
