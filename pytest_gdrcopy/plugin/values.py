"""From the text of options to `Settings`. A wrong value is an error that says what would be right."""

import difflib
import math
from collections.abc import Callable, Collection
from typing import Any, TypeVar

from ..settings import CONSUMERS, BenchSettings, Settings
from ..units import parse_size
from .options import OPTIONS

T = TypeVar("T")


class OptionError(Exception):
    pass


class Values:
    """`look_up` gives an option's text, True for a switch that is on, or None."""

    def __init__(self, look_up: Callable[[str], Any]) -> None:
        self.look_up = look_up

    def settings(self) -> Settings:
        simulate, faults = self._simulation()
        bench = {
            "sizes": self.get("bench-sizes", _sizes),
            "offset": self.get("bench-offset", parse_size),
            "seconds": self.get("bench-time", _seconds),
            **{name: self._choice(f"bench-{name}") for name in ("allocator", "mapping", "affinity", "kernels")},
        }
        chosen = {
            "gpus": self.get("gpu", _ordinals),
            "backend": self._choice("backend"),
            "library": self.look_up("library"),
            "level": self._choice("level"),
            "timeout": self.get("timeout", _seconds),
            "seed": self.get("seed", _whole_number),
            "consumers": frozenset(self._names("consumers", CONSUMERS)),
            "allow_unsafe": self.look_up("allow-unsafe"),
            "capacity": self.look_up("capacity"),
            "imex_domain": self.look_up("imex-domain"),
            "benchmarks": self.look_up("bench"),
        }
        return Settings(**_given(chosen), simulate=simulate, faults=faults, bench=BenchSettings(**_given(bench)))

    def tolerance(self) -> float | None:
        return self.get("tolerance", _fraction)

    def get(self, name: str, parse: Callable[[str], T]) -> T | None:
        text = self.look_up(name)
        try:
            return None if text is None else parse(text.strip())
        except ValueError as error:
            raise OptionError(f"--gdr-{name}={text}: {error}") from None

    def _choice(self, name: str) -> str | None:
        return self.get(name, lambda text: _one_of(text, OPTIONS[name][0].split("|")))

    def _names(self, name: str, valid: Collection[str], *, everything: bool = True) -> tuple[str, ...]:
        def parse(text: str) -> tuple[str, ...]:
            names = [_one_of(part, [*["all"] * everything, *valid]) for part in text.split(",")]
            return tuple(valid if "all" in names else dict.fromkeys(names))

        return self.get(name, parse) or ()

    def _simulation(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        if self.look_up("sim") is None:
            if self.look_up("fault") is not None:
                raise OptionError("--gdr-fault needs --gdr-sim: a fault is planted only in a simulated node")
            return (), ()
        from ..sim.faults import FAULTS
        from ..sim.flavors import FLAVORS, HEALTHY

        if self.look_up("library") is not None:
            raise OptionError("--gdr-library cannot go with --gdr-sim, which has a library of its own")
        flavors = self._names("sim", FLAVORS)
        faults = self._names("fault", FAULTS, everything=False)
        flavors = HEALTHY if "all" in self.look_up("sim").lower().replace(" ", "").split(",") else flavors
        for name in faults:
            if problem := FAULTS[name].unmet(flavors, bool(self.look_up("bench"))):
                raise OptionError(f"--gdr-fault={name} {problem}")
        return flavors, faults


def _given(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _one_of(text: str, valid: list[str]) -> str:
    name = text.strip().lower()
    if name not in valid:
        hint = "".join(f" (did you mean {near}?)" for near in difflib.get_close_matches(name, valid, 1))
        raise ValueError(f"{text!r} is not known{hint}; the valid values are: {', '.join(valid)}")
    return name


def _ordinals(text: str) -> tuple[int, ...] | None:
    if text.lower() == "all":
        return None
    if not all(part.strip().isdecimal() for part in text.split(",")):
        raise ValueError("the valid values are: all, or CUDA's ordinals such as 0 or 0,2")
    return tuple(sorted({int(part) for part in text.split(",")}))


def _whole_number(text: str) -> int:
    if not text.isdecimal():
        raise ValueError("give a whole number, such as 7")
    return int(text)


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _seconds(text: str) -> float:
    if not 0 < _number(text) <= 86400:
        raise ValueError("give a number of seconds above 0 and up to 86400, such as 0.5 or 60")
    return float(text)


def _fraction(text: str) -> float:
    percent = _number(text.removesuffix("%"))
    if not 0 <= percent < math.inf:
        raise ValueError("give a percentage of 0 or more, such as 10")
    return percent / 100


def _sizes(text: str) -> tuple[int, ...]:
    sizes = set()
    for part in text.split(","):
        first, dash, last = part.partition("-")
        low, high = parse_size(first), parse_size(last if dash else first)
        if dash and not 0 < low <= high:
            raise ValueError(f"the range {part.strip()} must start above 0, and rise")
        sizes |= {low << step for step in range((high // low).bit_length())} if dash else {low}
    return tuple(sorted(sizes))
