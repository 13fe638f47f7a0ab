"""Turns a node's facts into findings, and reads nothing itself."""
