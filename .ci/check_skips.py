"""Fails if a test in these JUnit files was skipped for want of something that CI could have installed."""

import sys
from xml.etree import ElementTree

EXPECTED = "needs a GPU", "needs a machine with no GPU", "needs a mount namespace", "needs pytest 9"

skips = [
    f"{path}: {case.get('classname')}::{case.get('name')} was skipped: {skip.get('message')}"
    for path in sys.argv[1:]
    for case in ElementTree.parse(path).iter("testcase")
    for skip in case.iter("skipped")
    if skip.get("message") not in EXPECTED
]
sys.exit("\n".join(skips) or 0)
