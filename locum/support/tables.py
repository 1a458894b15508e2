"""Rows as aligned text and as CSV."""

import csv
import io
from collections.abc import Iterable, Sequence

from locum.support.errors import printable


def table(rows: Iterable[Sequence[object]]) -> str:
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
    return "\n".join(f"  {line}" for line in lines)


def csv_text(rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([map(as_cell, row) for row in rows])
    return text.getvalue().rstrip("\n")


def figure(value: float | None) -> str:
    return "-" if value is None else f"{value:z.3f}"


def as_cell(cell: object) -> object:
    """Puts a quote before text that starts like a formula, which a spreadsheet would run."""
    is_formula = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{cell}" if is_formula else cell
