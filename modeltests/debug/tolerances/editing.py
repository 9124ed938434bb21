"""Add rules to a file that people edit, leaving every other character of it as it was."""

import codecs
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from modeltests.common.config import STRING_OR_COMMENT, parse_json
from modeltests.common.errors import UserError
from modeltests.common.files import write_atomically

EMPTY = '{\n  "format": 1,\n  "rules": [\n  ]\n}\n'


def _rules_in(text: str, path: Path) -> list[dict[str, Any]]:
    """Return the rules of a file's text as they are written. Raises UserError if it has no list of them."""
    top = {key.lower(): node for key, node in parse_json(text, path).entries().items()}
    if "rules" not in top:
        raise UserError(f"{path}: it has no list of rules to add to. Name a rule file of ours, or a new file.")
    return [{key: node.value for key, node in rule.entries().items()} for rule in top["rules"].items()]


def with_rules(text: str, rules: Sequence[dict[str, Any]], path: Path) -> str:
    """Return a rule file's text with those rules added that it lacks. They go last, where they win.

    A rule that it has with another `atol` or `rtol` was tuned by hand, and stays so. `text` has plain line ends.
    """
    any_tolerance = {"atol": None, "rtol": None}
    known = [rule | any_tolerance for rule in _rules_in(text, path)]
    rules = [rule for rule in rules if rule | any_tolerance not in known]
    if not rules:
        return text
    # Only brackets and commas matter from here on, and the one list at the top of the file is the rules.
    bare = STRING_OR_COMMENT.sub(lambda found: (" " if found[0][0] == "/" else "x") * len(found[0]), text)
    close = bare.rindex("]")
    last = len(bare[:close].rstrip())
    comma = "" if bare[last - 1] in "[," else ","
    first = re.search(r"^([ \t]+)\{", text, re.MULTILINE)
    indent = first[1] if first else "    "
    written = (json.dumps(rule, indent=2, ensure_ascii=False).replace("\n", f"\n{indent}") for rule in rules)
    between = text[last:close]
    closing = between.rpartition("\n")[2] if "\n" in between and not between.rpartition("\n")[2].strip() else ""
    added = f"\n{indent}" + f",\n{indent}".join(written)
    return f"{text[:last]}{comma}{between.rstrip()}{added}\n{closing}{text[close:]}"


def write_like_the_original(path: Path, text: str) -> None:
    """Replace a file's text, keeping its encoding, line ends and permissions, and following any link."""
    path = path.resolve()
    raw = path.read_bytes() if path.exists() else b"{}"
    encoding, mode = json.detect_encoding(raw), path.stat().st_mode if path.exists() else None
    windows = "\r\n" in codecs.decode(raw, encoding)
    write_atomically(path, (text.replace("\n", "\r\n") if windows else text).encode(encoding))
    if mode:
        path.chmod(mode)
