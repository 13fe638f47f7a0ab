"""Report writers and readers, the gate, and the `pytest-gdrcopy` command."""
