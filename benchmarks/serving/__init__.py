"""The service beside its peers. Run `python -m benchmarks.serving --help`."""
