"""Finds a site's cases in the folders that it already has. Nothing there is changed."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from locum.imaging.case import Collection
from locum.imaging.formats.names import is_image
from locum.imaging.layouts import attributes, patients
from locum.imaging.layouts.decathlon import find_described
from locum.imaging.layouts.folders import find_paired
from locum.imaging.layouts.manifest import find_in_manifest
from locum.imaging.layouts.patterns import find_by_patterns
from locum.imaging.layouts.table import Table
from locum.scenario.fields import plain
from locum.scenario.source import Source, names_a_table
from locum.support.errors import Problems, UserError, refuse_garbled_names


def find_cases(source: Source, problems: Problems) -> Collection:
    """Returns the complete cases. What is wrong with single files is added to `problems`."""
    try:
        collection = _find(source, problems)
    except OSError as error:
        raise UserError(f"{error.filename}: {error.strerror}. Make it readable.") from None
    if not collection.cases:
        raise UserError(f"{source.data}: holds no case. Point 'data' at the images and masks.")
    cases = attributes.filtered(attributes.with_attributes(collection.cases, source), source)
    problems.extend(
        f"{case.path}: has no mask. Add its mask, or move the image away."
        for case in cases
        if not case.masks
    )
    refuse_garbled_names(path for case in cases for path in case.files)
    uses = Counter(case.name for case in cases)
    problems.extend(
        f"{case.path}: shares the name '{case.name}' with another case. Rename or remove one."
        for case in cases
        if uses[case.name] > 1
    )
    cases, grouping = patients.with_patients([case for case in cases if case.masks], source)
    columns = (*collection.unused, *(Table.read(source.table).headings if source.table else ()))
    used = {"", "case", patients.patient_column(cases, source), attributes.split_column(cases)}
    used |= set(map(plain, [*source.where, *source.group_by]))
    return replace(
        collection,
        cases=attributes.with_given_split(cases, source),
        grouping=grouping,
        unused=tuple(column for column in columns if plain(column) not in used),
    )


def recognise(root: Path, problems: Problems) -> Collection | None:
    """Returns a folder's cases if its layout is known without patterns, and otherwise None."""
    if collection := find_described(root, problems) or find_paired(root, problems):
        return collection
    from locum.imaging.layouts.dicom_tree import find_dicom

    return find_dicom(root, problems)


def _find(source: Source, problems: Problems) -> Collection:
    root = source.data
    assert root
    if names_a_table(root) or (root.is_file() and not is_image(root)):
        return find_in_manifest(root, problems)
    if not root.is_dir():
        cause = "is one image" if root.exists() else "is not a folder"
        raise UserError(f"{root}: {cause}. Set 'data' to a folder or a CSV manifest.")
    if source.images and source.masks:
        return find_by_patterns(root, source.images, source.masks, problems)
    if collection := recognise(root, problems):
        return collection
    raise UserError(
        f"{root}: has no images/ and labels/, dataset.json, or DICOM with masks. Describe it with "
        "patterns, such as images: '{case}/ct.nii.gz' and masks: '{case}/mask.nii.gz'."
    )
