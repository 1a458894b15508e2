"""Finds cases in a manifest: a CSV with one row per case."""

import os
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

from locum.imaging.case import Case, Collection
from locum.imaging.formats.names import stem_of, suffix_of
from locum.imaging.layouts.locating import image_files, mask_files
from locum.imaging.layouts.table import Row, Table
from locum.scenario.fields import plain
from locum.support.errors import Problems, UserError


def find_in_manifest(path: Path, problems: Problems) -> Collection:
    table = Table.read(path)
    channels = _columns(table, "image", "images", "img")
    structures = _columns(table, "mask", "label", "masks", "labels", "segmentation", "seg")
    cases = []
    # A lone cell that names a file is a case that lacks the rest, and not a note.
    lone = {line: row for line, row in table.notes.items() if _names_a_file(row, path.parent)}
    for line, row in sorted((table.rows | lone).items()):
        try:
            cases.append(_case(row, path.parent, channels, structures))
        except UserError as error:
            problems.extend(f"{path}:{line}: {problem}" for problem in error.problems)
    # Files that are all called ct.nii.gz are told apart by their folders.
    uses = Counter(case.name for case in cases)
    if not table.column("case"):
        cases = [
            replace(case, name=f"{case.path.parent.name}_{case.name}")
            if uses[case.name] > 1
            else case
            for case in cases
        ]
    files = {*channels.values(), *structures.values()}
    others = tuple(heading for heading in table.headings if plain(heading) not in files)
    return Collection(cases, "manifest", unused=others)


def _columns(table: Table, *words: str) -> dict[str, str]:
    """Maps '' to the one matching column, or 't1' and 't2' to columns like image_t1, image_t2."""
    names = [word + ending for word in words for ending in ("", "path", "file", "filename")]
    if not table.column(*names):
        expression = re.compile(rf"(?:{'|'.join(words)})[_ :](.+)", re.IGNORECASE)
        parts = filter(None, map(expression.fullmatch, table.headings))
        if columns := {part[1]: plain(part[0]) for part in parts}:
            return columns
    return {"": table.require(*names)}


def _names_a_file(row: Row, folder: Path) -> bool:
    paths = (_path(cell, folder) for cell in row.values() if cell)
    return any(suffix_of(path) or os.path.isdir(path) for path in paths)  # noqa: PTH112


def _path(cell: str, folder: Path) -> Path:
    return folder / os.path.expanduser(cell.replace("\\", "/"))  # noqa: PTH111


def _case(row: Row, folder: Path, channels: dict[str, str], structures: dict[str, str]) -> Case:
    def path_in(column: str) -> Path:
        return _path(row[column], folder)

    if empty := [column for column in channels.values() if not row[column]]:
        raise UserError(f"the cell '{empty[0]}' is empty. Fill it, or remove the row.")
    images = {channel: image_files(path_in(column)) for channel, column in channels.items()}
    masks: dict[Path, str | None] = {}
    for structure, column in structures.items():
        if row[column]:
            masks |= mask_files(path_in(column), structure or None)
    name = row.get("case") or stem_of(path_in(next(iter(channels.values()))))
    return Case(name, images, masks, attributes=row)
