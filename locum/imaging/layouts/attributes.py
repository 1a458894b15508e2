"""What tables, tags and names say about cases: which are wanted, and their split."""

import unicodedata
from dataclasses import replace
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from locum.imaging.case import Case, Subset
from locum.imaging.formats.names import is_dicom
from locum.imaging.layouts.table import Table, read_text
from locum.scenario.fields import plain
from locum.scenario.source import Source, names_a_table
from locum.support.errors import UserError, listing, suggestion

DESCRIBING_TAGS = ("Manufacturer", "ManufacturerModelName", "MagneticFieldStrength", "PatientSex")
"""A model card counts each site's patients by these."""
SPLIT_COLUMNS = ("split", "subset")
SUBSET_WORDS: dict[str, Subset] = {
    **dict.fromkeys(("train", "training"), "training"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def with_attributes(cases: list[Case], source: Source) -> list[Case]:
    rows = Table.read(source.table).by_case([case.name for case in cases]) if source.table else {}
    named = [*source.where, *source.group_by, source.patient or "", *DESCRIBING_TAGS]
    tags = {"patientid", *map(plain, named)}
    return [
        replace(
            case,
            attributes=_tags(case, tags)
            | {plain(key): value for key, value in case.attributes.items()}
            | rows.get(case.name, {}),
        )
        for case in cases
    ]


def filtered(cases: list[Case], source: Source) -> list[Case]:
    for key in source.group_by:
        _column(cases, key, source)
    for key, wanted in source.where.items():
        values = _column(cases, key, source)
        if unused := [word for word in wanted if _spelt(word) not in map(_spelt, values)]:
            raise UserError(
                f"{source.data}: no case has {key} '{unused[0]}'. "
                f"Choose from: {listing(sorted(set(values) - {''}))}."
            )
        kept = set(map(_spelt, wanted))
        cases = [case for case, value in zip(cases, values, strict=True) if _spelt(value) in kept]
    return cases


def _spelt(value: str) -> str:
    """Letter case, letter width and a closing full stop make no other value."""
    return unicodedata.normalize("NFKC", value).casefold().removesuffix(".")


def _column(cases: list[Case], key: str, source: Source) -> list[str]:
    values = [case.attributes.get(plain(key), "") for case in cases]
    if not any(values):
        known = sorted({name for case in cases for name in case.attributes})
        raise UserError(
            f"{source.data}: no case has a column or DICOM tag '{key}'. "
            + (suggestion(key, known) if known else "Name a CSV that has it with 'table'.")
        )
    return values


def with_given_split(cases: list[Case], source: Source) -> list[Case]:
    assert source.data
    path = source.split or source.data / "splits_final.json"
    if source.split and names_a_table(path):
        table = Table.read(path)
        column = table.require(*SPLIT_COLUMNS)
        rows = table.by_case([case.name for case in cases])
        words = {name: row[column] for name, row in rows.items()}
    elif source.split or path.is_file():
        words = _first_fold(path)
        if words.keys().isdisjoint(case.name for case in cases):
            raise UserError(f"{path}: names none of the cases. Give the split of this data set.")
    else:
        path = source.table or source.data
        column = split_column(cases) or ""
        words = {case.name: case.attributes.get(column, "") if column else "" for case in cases}
    if odd := sorted({word for word in words.values() if word and plain(word) not in SUBSET_WORDS}):
        raise UserError(f"{path}: has the split {listing(odd)}. Use train, validation or test.")
    return [
        replace(case, subset=SUBSET_WORDS.get(plain(words.get(case.name, "")), case.subset))
        for case in cases
    ]


def _first_fold(path: Path) -> dict[str, str]:
    try:
        folds = TypeAdapter(list[dict[str, list[str]]]).validate_json(read_text(path))
        return {name: subset for subset, names in folds[0].items() for name in names}
    except (ValidationError, IndexError):
        raise UserError(
            f"{path}: is not like nnU-Net's splits_final.json. Give that, or a CSV with a split."
        ) from None


def split_column(cases: list[Case]) -> str | None:
    """Returns the column that gives the split, by its name or else by its words."""
    columns = dict.fromkeys(column for case in cases for column in case.attributes)
    named = (column for column in SPLIT_COLUMNS if column in columns)

    def is_split(column: str) -> bool:
        words = {plain(case.attributes.get(column, "")) for case in cases} - {""}
        return words <= SUBSET_WORDS.keys() and "training" in map(SUBSET_WORDS.get, words)

    return next(named, None) or next(filter(is_split, columns), None)


def _tags(case: Case, wanted: set[str]) -> dict[str, str]:
    path = case.files[0]
    if not is_dicom(path):
        return {}
    from locum.imaging.formats.dicom_files import read_header

    header = read_header(path)
    names = [name for name in header.dir() if plain(name) in wanted]
    return {plain(name): str(header[name].value or "").strip() for name in names}
