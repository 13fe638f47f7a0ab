"""The `pytest-gdrcopy` command: one module a subcommand."""
