"""Every finding that we can make, one module a topic. The codes are stable, and docs/findings.md is made from them."""

import importlib
import pkgutil

from pytest_gdrcopy.results.findings import Code

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

CODES: dict[str, Code] = {
    code.value: code for topic in sorted(Code.__subclasses__(), key=lambda topic: topic.__name__) for code in topic
}
