"""The template engine, set up so that text from a node stays text."""

from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from pytest_gdrcopy.text import printable
from pytest_gdrcopy.units import format_size, format_time

from .. import environment
from .claims import topic_of


def render_page(template: str, **context: Any) -> str:
    return _engine().get_template(template).render(context)


@cache
def _engine() -> jinja2.Environment:
    engine = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    engine.filters.update(
        size=lambda size: None if size is None else format_size(size),
        time=lambda nanoseconds: None if nanoseconds is None else format_time(nanoseconds),
        count=lambda number, noun: f"{number:,} {noun}{'' if number == 1 else 's'}",
        words=lambda name: name.replace("_", " "),
        hardware=environment.hardware,
        versions=environment.versions,
        flavor_label=environment.flavor_label,
        topic=topic_of,
    )
    return engine


def _shown(value: object) -> object:
    if value is None:
        return "\N{EN DASH}"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, str) and not isinstance(value, Markup):
        return printable(value)
    return value
