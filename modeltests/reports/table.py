"""Plain text in aligned columns."""

from collections.abc import Sequence

from modeltests.common.text import printable


def table(rows: Sequence[Sequence[str]]) -> str:
    cells = [[printable(cell).replace("\n", " ") for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
