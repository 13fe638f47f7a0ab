"""A simulated node behind the same seam as a real one, with flavors and faults."""
