"""Which planted fault must fail which cases. Each module here has a list `AIMS`."""

import importlib
import pkgutil

from .aim import Aim

AIMS: list[Aim] = [
    aim
    for module in pkgutil.iter_modules(__path__)
    for aim in getattr(importlib.import_module(f"{__name__}.{module.name}"), "AIMS", [])
]
