"""Saved output of upstream's five tools, read into a report."""
