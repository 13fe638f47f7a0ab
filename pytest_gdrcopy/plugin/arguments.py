"""Our options as pytest has them: on the command line, or else in the ini file."""

import os
import shlex
from collections.abc import Iterator

import pytest

from pytest_gdrcopy.options.parsing import Given, OptionError, parse_settings, parse_value
from pytest_gdrcopy.options.settings import Settings
from pytest_gdrcopy.options.table import OPTIONS, Option

_LISTINGS = "collectonly", "help", "version", "markers", "showfixtures", "show_fixtures_per_test", "cacheshow"


def typed_options(config: pytest.Config) -> list[Option]:
    return [option for option in OPTIONS.values() if _typed(config, option) is not None]


def only_lists(config: pytest.Config) -> bool:
    """Whether pytest was asked to show something, and will run no test."""
    return any(getattr(config.known_args_namespace, name, None) for name in _LISTINGS)


def command_of(config: pytest.Config) -> str:
    """With the arguments that pytest got from its ini file and the environment, in the order that it reads them."""
    untyped = [*_options_from_the_ini(config), *config.getini("addopts"), *shlex.split(os.getenv("PYTEST_ADDOPTS", ""))]
    return shlex.join(["pytest", *untyped, *map(str, config.invocation_params.args)])


def _options_from_the_ini(config: pytest.Config) -> Iterator[str]:
    """As they would be typed."""
    for option in OPTIONS.values():
        if _typed(config, option) is None and (given := _given(config, option)):
            texts = given.value if isinstance(given.value, list) else [str(given.value)]
            values = texts if option.kind == "repeated" else [",".join(texts)]
            yield from (f"{option.flag}={value}" if option.form else option.flag for value in values)


def read_settings(config: pytest.Config) -> Settings:
    return parse_settings(filter(None, (_given(config, option) for option in OPTIONS.values())))


def peek(config: pytest.Config, name: str) -> object:
    """One option before the others are checked. None if it is absent or wrong."""
    try:
        return (given := _given(config, OPTIONS[name])) and parse_value(given)
    except OptionError:
        return None


def _typed(config: pytest.Config, option: Option) -> str | list[str] | bool | None:
    value: str | list[str] | bool | None = getattr(config.option, option.key, None)
    return getattr(config.known_args_namespace, option.key, None) if value is None else value


def _given(config: pytest.Config, option: Option) -> Given | None:
    here = config.invocation_params.dir
    if (typed := _typed(config, option)) is not None:
        return Given(option, typed, here)
    if value := config.getini(option.key):
        value = [str(item) for item in value] if isinstance(value, list) else value
        return Given(option, value, config.inipath.parent if config.inipath else here)
    return None
