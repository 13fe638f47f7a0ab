"""The `--gdr-...` options and their checked values. No pytest."""
