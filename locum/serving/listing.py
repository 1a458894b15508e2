"""predictions.csv: a row for each scan that a folder of masks was asked for."""

import csv
import io
from collections.abc import Mapping, Sequence
from pathlib import Path

from locum.support.errors import UserError
from locum.support.files import write_durably
from locum.support.tables import as_cell, csv_text

FILE_NAME = "predictions.csv"
COLUMNS = ("image", "mask", "version", "adapter", "verdict", "reason", "expected_dice")

Row = Mapping[str, object]


def read_rows(folder: Path) -> list[Row]:
    """Returns the rows that earlier commands wrote. Another file of that name is refused."""
    path = folder / FILE_NAME
    if not path.exists():
        return []
    reader = csv.DictReader(io.StringIO(path.read_text(encoding="utf-8-sig", errors="replace")))
    if tuple(reader.fieldnames or ())[: len(COLUMNS)] != COLUMNS:
        raise UserError(f"{path}: is not as Locum wrote it. Move it away, or use another --out.")
    return list(reader)


def add_rows(folder: Path, rows: Sequence[Row]) -> None:
    """Adds rows, in place of those with the same mask or the same image and none left."""
    images = {as_cell(row["image"]) for row in rows}
    masks = {as_cell(row["mask"]) for row in rows if row["mask"]}
    earlier = [
        row
        for row in read_rows(folder)
        if row["mask"] not in masks and (row["image"] not in images or _has_mask(folder, row))
    ]
    columns = list(
        dict.fromkeys([*COLUMNS, *(key for row in (*earlier, *rows) for key in row if key)])
    )
    cells = ([row.get(column) for column in columns] for row in (*earlier, *rows))
    write_durably(folder / FILE_NAME, f"{csv_text([columns, *cells])}\n".encode())


def _has_mask(folder: Path, row: Row) -> bool:
    return bool(row["mask"]) and (folder / str(row["mask"])).is_file()
