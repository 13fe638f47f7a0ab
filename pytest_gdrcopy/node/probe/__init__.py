"""Reads a node into plain data."""
