"""Everything that a user's program can name, as lines of text."""

import enum
import inspect
import re
from importlib import import_module

from ..running import PYTEST, run

COMMANDS = "doctor", "import", "compare", "merge", "render"


def public_names():
    """Each name, member and parameter, with the parameter's position where a caller may rely on it."""
    for module in "cuda", "gdr", "testing":
        loaded = import_module(f"pytest_gdrcopy.{module}")
        for name in loaded.__all__:
            yield from _describe(f"{module}.{name}", getattr(loaded, name))


def _describe(name, value):
    yield name
    if isinstance(value, enum.EnumMeta):
        yield from (f"{name}.{member} = {each.value!r}" for member, each in value.__members__.items())
    elif inspect.isclass(value):
        for member, each in vars(value).items():
            if not member.startswith("_") or (member == "__init__" and name.endswith(("Device", "Library"))):
                yield from _describe(f"{name}.{member}", each)
    elif inspect.isfunction(value):
        for position, parameter in enumerate(inspect.signature(value).parameters.values()):
            if parameter.name != "self" and not parameter.name.startswith("_"):
                place = "" if parameter.kind is parameter.KEYWORD_ONLY else f" at {position}"
                yield f"{name}({parameter.name}{place}{'' if parameter.default is parameter.empty else ', optional'})"


def options(folder):
    yield from re.findall(r"(?m)^  (--gdr-[\w-]+|gdr_\w+)", run(folder, "pytest", "--help").output)
    for command in COMMANDS:
        text = run(folder, "pytest-gdrcopy", command, "--help").output.partition("options:")[2]
        yield from (f"{command} {option}" for option in re.findall(r"(?m)(?:^  |, )(--?[a-z][\w-]*)", text))


def fixtures_and_markers(folder):
    text = run(folder, *PYTEST, "--gdr-sim=persistent", "--fixtures", "conformance/test_cuda.py").output
    yield from re.findall(r"(?m)^((?:gdr|gpu)\w*) ", text)
    yield from re.findall(r"(?m)^@pytest\.(mark\.gdr_\w+)", run(folder, *PYTEST, "--markers").output)
