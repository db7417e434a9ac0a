"""Benchmarks. Each runs as `python -m bench.NAME`."""
