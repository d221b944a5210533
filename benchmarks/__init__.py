"""Speed and memory benchmarks. docs/performance.md has the method and the figures."""
