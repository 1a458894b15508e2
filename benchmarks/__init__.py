"""The scripts behind docs/performance.md. Run them with `python -m benchmarks`."""
