"""Benchmarks for every published measurement, with peer libraries. See docs/benchmarks.md."""
