"""The template engine, which escapes all that it is given."""

import base64
import functools
import gzip
import json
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
    engine.filters |= {
        "figure": figure,
        "counted": counted,
        "packed": _packed,
        "sign": lambda status: _SIGNS.get(status, "✕"),
    }
    return engine


def _packed(parts: dict[str, str]) -> str:
    """Markup that is escaped already, for page.js to unpack."""
    text = json.dumps({key: printable(markup) for key, markup in parts.items()})
    return base64.b64encode(gzip.compress(text.encode(), 3, mtime=0)).decode()


def is_ours(path: Path) -> bool:
    with path.open("rb") as file:
        return b'content="modeltests"' in file.read(1000)


def page(template: str, **values: Any) -> bytes:
    return printable(_engine().get_template(template).render(values)).encode()
