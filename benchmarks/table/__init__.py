"""The table of docs/benchmarks.md: each row times thyrofed and its peers in one run."""
