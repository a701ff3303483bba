"""Speed and memory, measured beside a peer. Run one as ``python -m benchmarks.NAME``."""
