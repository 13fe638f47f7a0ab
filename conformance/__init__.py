"""The cases and benchmarks. Each docstring is the claim that the catalogue and the reports show."""
