"""Timing loops and their statistics."""
