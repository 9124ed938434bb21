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


def with_rules(text: str, rules: Sequence[dict[str, Any]], path: Path) -> str:
    """Return a rule file's text with these rules added last, where they win. `text` has plain line ends."""
    if "rules" not in map(str.lower, parse_json(text, path).entries()):
        raise UserError(f"{path}: it has no list of rules to add to. Name a rule file of ours, or a new file.")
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
