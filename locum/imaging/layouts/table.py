"""Reads CSV as people and spreadsheets save it."""

import csv
import io
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from locum.imaging.formats.names import composed, stem_of
from locum.scenario.fields import plain
from locum.support.errors import UserError, listing

MOST_BYTES = 100_000_000

Row = dict[str, str]


@dataclass(frozen=True)
class Table:
    path: Path
    headings: list[str]
    rows: dict[int, Row]
    """The rows by line number. Cells are keyed by their heading, without case or punctuation."""
    notes: dict[int, Row]
    """The rows that fill only one cell."""

    @classmethod
    def read(cls, path: Path) -> "Table":
        text = read_text(path)
        lines = text.splitlines()[:20]
        delimiter = max(",;\t|", key=lambda mark: sum(mark in line for line in lines))
        reader = csv.reader(io.StringIO(text, None), delimiter=delimiter, skipinitialspace=True)
        try:
            numbered = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
        except csv.Error as error:
            raise UserError(f"{path}:{reader.line_num}: {error}. Check its quotes.") from None
        # Titles, notes and Excel's "sep=;" fill one cell, and a table has at least two.
        full = {line: cells for line, cells in numbered if sum(map(bool, cells)) > 1}
        if not full:
            raise UserError(f"{path}: has no table. Give it a row of headings and two columns.")
        top = min(full)
        headings = full[top]
        keys = [plain(heading) for heading in headings]
        if repeated := [key for key in keys if key and keys.count(key) > 1]:
            raise UserError(f"{path}: has the column '{repeated[0]}' twice. Keep one.")
        rows = {
            line: dict(zip(keys, [*cells, *[""] * len(keys)], strict=False))
            for line, cells in numbered
            if line > top and any(cells) and cells != headings
        }
        notes = {line: rows.pop(line) for line in rows.keys() - full}
        return cls(path, headings, rows, notes)

    def column(self, *names: str) -> str | None:
        return next((name for name in names if name in map(plain, self.headings)), None)

    def require(self, *names: str) -> str:
        if column := self.column(*names):
            return column
        raise UserError(
            f"{self.path}: has no column '{names[0]}', only {listing(self.headings)}. "
            "Name one so, in the first row."
        )

    def by_case(self, names: Collection[str]) -> dict[str, Row]:
        """Finds each case's row by the column `case`, or else the column that names most cases."""
        wanted = {name.casefold(): name for name in names}

        def named_in(row: Row, column: str) -> str | None:
            cell = row[column].replace("\\", "/")
            return wanted.get(cell.casefold()) or wanted.get(stem_of(Path(cell)).casefold())

        key = self.column("case") or max(
            map(plain, self.headings),
            key=lambda column: len({named_in(row, column) for row in self.rows.values()} - {None}),
        )
        found: dict[str, Row] = {}
        for line, row in self.rows.items():
            if (name := named_in(row, key)) and found.setdefault(name, row) != row:
                raise UserError(f"{self.path}:{line}: gives '{name}' a second row. Keep one.")
        if missing := [name for name in names if name not in found]:
            raise UserError(
                f"{self.path}: has no full row for {listing(missing, most=5)}. Add one for each "
                "case, with its exact name; spreadsheets drop leading zeros."
            )
        return found


def read_text(path: Path) -> str:
    if not path.is_file():
        raise UserError(f"{path}: does not exist. Correct the path in the scenario.")
    if path.stat().st_size > MOST_BYTES:
        raise UserError(f"{path}: is over the limit of {MOST_BYTES:,} bytes. Remove unused parts.")
    try:
        return composed(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise UserError(
            f"{path}: is not UTF-8 text. Save it as UTF-8 ('CSV UTF-8' in Excel)."
        ) from None
