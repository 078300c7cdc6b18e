"""Times scenescore beside other ways to do the same jobs: `python -m benchmarks --help`."""
