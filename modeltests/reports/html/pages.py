"""Render the templates, escaping all that they are given."""

import base64
import functools
import gzip
import json
import sys
from contextlib import suppress
from importlib.util import cache_from_source
from pathlib import Path
from typing import Any

import jinja2
from jinja2.bccache import Bucket

from modeltests.common.files import sha256
from modeltests.common.text import counted, printable
from modeltests.reports.changes import cost_rows, listed, remarks
from modeltests.reports.speed import TIE
from modeltests.reports.wording import draws, figure, kept_in_fp32

_SHARED = Path(__file__).with_name("templates")
# A status is never told by its colour alone.
_SIGNS = {"pass": "✓", "skipped": "○", "xfail": "◐", "xpass": "◑", "unchecked": "?"}


class _Compiled(jinja2.FileSystemBytecodeCache):
    """A cache of compiled templates. It lies beside Python's own compiled files, where that can be written."""

    def load_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError, EOFError):
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: Bucket) -> None:
        if not sys.dont_write_bytecode:
            with suppress(OSError):
                super().dump_bytecode(bucket)


@functools.cache
def _engine(templates: Path) -> jinja2.Environment:
    engine = jinja2.Environment(
        loader=jinja2.FileSystemLoader([templates, _SHARED]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        bytecode_cache=_Compiled(
            str(Path(cache_from_source(__file__)).parent), f"%s.{sha256(Path(__file__))[:8]}.jinja-{jinja2.__version__}"
        ),
    )
    engine.filters |= {
        "draws": draws,
        "kept_in_fp32": kept_in_fp32,
        "figure": figure,
        "counted": counted,
        "percent": lambda share: f"{share:.1%}" if share < 0.0995 else f"{share:.0%}",
        "shape": lambda sizes: "\N{MULTIPLICATION SIGN}".join(map(str, sizes)) or "scalar",
        "plain": _plain,
        "listed": listed,
        "cost_rows": cost_rows,
        "remarks": remarks,
        "packed": _packed,
        "sign": lambda status: _SIGNS.get(status, "✕"),
    }
    engine.globals["tie"] = TIE
    return engine


def _plain(value: object) -> str:
    """Write a setting for a reader, with no brackets or quotes of JSON's or Python's."""
    if isinstance(value, dict):
        return "; ".join(f"{key}: {_plain(each)}" for key, each in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(map(_plain, value))
    if isinstance(value, bool):
        return "on" if value else "off"
    return "none" if value is None else str(value)


def _packed(parts: dict[str, str]) -> str:
    """Compress markup that is escaped already, for page.js to unpack."""
    text = json.dumps({key: printable(markup) for key, markup in parts.items()})
    return base64.b64encode(gzip.compress(text.encode(), 3, mtime=0)).decode()


def page(template: str, templates: Path = _SHARED, /, **values: Any) -> bytes:
    """Render a template from a feature's folder of `templates`, which may use the shared ones."""
    return printable(_engine(templates).get_template(template).render(values)).encode()
