"""The faults that `--gdr-fault` can plant, one module for each part of a node."""

import importlib
import pkgutil

from .fault import Fault

__all__ = ["FAULTS", "Fault"]

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

FAULTS: dict[str, Fault] = {
    fault.value: fault for part in sorted(Fault.__subclasses__(), key=lambda part: part.__name__) for fault in part
}
