"""Saved output of upstream's five tools, releases 2.0 to 2.6, read into a report."""
