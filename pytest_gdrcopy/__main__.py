"""`python -m pytest_gdrcopy` is the `pytest-gdrcopy` command."""

import sys
from importlib import import_module
from importlib.util import find_spec

if __name__ == "__main__":
    if not find_spec("pytest_gdrcopy.reports"):  # a folder that only an install maps here
        print("pytest-gdrcopy: a checkout hides the installed package; run this from another folder", file=sys.stderr)
        sys.exit(2)
    sys.exit(import_module("pytest_gdrcopy.reports.cli.main").main())
