"""Benchmarks of a console that is really running, seen from outside its processes."""
