"""Runs that pytest-xdist spreads over processes or hosts."""
