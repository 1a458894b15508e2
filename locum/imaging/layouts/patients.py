"""Whose each case is, and what suggests that some cases are one patient's."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from locum.imaging.case import Case
from locum.imaging.formats.names import composed, is_dicom
from locum.imaging.layouts.table import Table
from locum.scenario.fields import plain
from locum.scenario.source import DISTINCT, Source, names_a_table
from locum.support.errors import UserError, listing

PATIENT_COLUMNS = ("patient", "patientid", "subject", "subjectid")
LIKELY_COLUMN = re.compile(
    r"(patient|subject|participant|person|pat|pt|subj)(s?name|id|no|nr|num|number|code)?"
    r"|p?id|.*mrn.*|.*patient.*(id|number)|medicalrecordnumber|hospitalnumber|nhsnumber|name"
)
# Each with the fewest groups that it must give. A word like 'patient' is evidence in itself.
EXPRESSIONS = {
    r"^(\D*\d+)": 3,
    r"^(\D*\d+\D+\d+)": 3,
    r"(?i)((?:patient|subject|sub|pat)[-_ ]?\d+)": 2,
    r"(?i)^(.+?)[-_ ]?(?:slice|frame)[-_ ]?\d+": 2,
    r"(?i)^(.+?)[-_ ](?:visit|session|ses|timepoint|tp)[-_ ]?\d+": 2,
    r"(?i)^(.+?)[-_ ](?:left|right|l|r|od|os|ed|es)$": 3,
}
LEAST_MATCHED = 0.75


class Hint(NamedTuple):
    evidence: str
    setting: str | None
    """The value of 'patient' that would follow it."""


def patient_column(cases: Sequence[Case], source: Source) -> str | None:
    """Returns the column or DICOM tag that gives the patients, if one does."""
    names_a_column = re.fullmatch(r"[\w ]+", source.patient or "")
    wanted = [plain(names_a_column[0])] if names_a_column else []
    columns = wanted if source.patient else PATIENT_COLUMNS
    return next((key for key in columns if any(case.attributes.get(key) for case in cases)), None)


def with_patients(cases: list[Case], source: Source) -> tuple[list[Case], str | None]:
    """Returns the cases with their patients, and a description of where those came from."""
    if column := patient_column(cases, source):
        patients = [case.attributes.get(column, "") for case in cases]
        grouping = "patient id"
    elif source.patient in (None, DISTINCT):
        return [replace(case, patient=case.name) for case in cases], None
    elif names_a_table(str(source.patient)):
        table = Table.read(Path(str(source.patient)))
        likely = filter(LIKELY_COLUMN.fullmatch, map(plain, table.headings))
        column = table.require(*PATIENT_COLUMNS, *(key for key in likely if key != "name"))
        rows = table.by_case([case.name for case in cases])
        patients = [rows[case.name][column] for case in cases]
        grouping = "a table"
    else:
        patients = [_by_name(str(source.patient), case) for case in cases]
        grouping = "file names"
    if nobody := [case.name for case, patient in zip(cases, patients, strict=True) if not patient]:
        raise UserError(
            f"{source.data}: {grouping} gave no patient for {listing(nobody, most=5)}. "
            "Set 'patient' to a column, an expression or a table that covers every case."
        )
    # 'P1' and 'p1' are surely one person, and taking them for two could leak into the test set.
    return [
        replace(case, patient=patient.casefold())
        for case, patient in zip(cases, patients, strict=True)
    ], grouping


def hints(cases: Sequence[Case]) -> Iterator[Hint]:
    """Yields what columns and names suggest about cases that are not grouped."""
    for column in dict.fromkeys(column for case in cases for column in case.attributes):
        values = [case.attributes.get(column, "") for case in cases]
        if column in PATIENT_COLUMNS and not any(values) and not _is_dicom_tag(column, cases):
            yield Hint(f"the column '{column}' is empty", None)
        elif LIKELY_COLUMN.fullmatch(column) and (together := _largest_group(cases, values, 1)):
            yield Hint(f"{together} have the same '{column}'", column)
    for expression, fewest in EXPRESSIONS.items():
        values = [_by_name(expression, case) for case in cases]
        is_usual = sum(map(bool, values)) >= LEAST_MATCHED * len(values)
        if is_usual and (together := _largest_group(cases, values, fewest)):
            setting = expression if all(values) else None
            yield Hint(f"{together} are named like one patient's", setting)
            return


def _is_dicom_tag(column: str, cases: Sequence[Case]) -> bool:
    """An anonymiser empties PatientID, and leaves the user no column to fill."""
    return column == "patientid" and is_dicom(cases[0].files[0])


def _by_name(expression: str, case: Case) -> str:
    match = re.search(composed(expression), case.name)
    return ("_".join(match.groups("")) or match[0]) if match else ""


def _largest_group(cases: Sequence[Case], keys: Sequence[str], fewest: int) -> str | None:
    """Lists the most cases that share a key, if any do and there are `fewest` keys."""
    groups = defaultdict(list)
    for case, key in zip(cases, keys, strict=True):
        if key:
            groups[key.casefold()].append(case.name)
    largest = max(groups.values(), key=len, default=[])
    return listing(largest, most=3) if len(largest) > 1 and len(groups) >= fewest else None
