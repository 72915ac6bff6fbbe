"""What the tests and benchmarks share. conftest.py offers most of it as fixtures."""
