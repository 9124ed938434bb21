"""The template engine, which escapes all that it is given."""

import functools
from pathlib import Path
from typing import Any

import jinja2

from modeltests.common.text import counted, printable
from modeltests.reports.wording import figure

# A status is never told by its colour alone.
_SIGNS = {"pass": "✓", "skipped": "○", "xfail": "◐", "xpass": "◑"}


@functools.cache
def _engine() -> jinja2.Environment:
    engine = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    engine.filters |= {"figure": figure, "counted": counted, "sign": lambda status: _SIGNS.get(status, "✕")}
    return engine


def page(template: str, **values: Any) -> bytes:
    return printable(_engine().get_template(template).render(values)).encode()
