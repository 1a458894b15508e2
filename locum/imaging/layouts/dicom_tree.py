"""A DICOM export in any arrangement. Each RTSTRUCT or SEG names the series that it belongs to."""

from collections import Counter, defaultdict
from pathlib import Path

from pydicom import Dataset

from locum.imaging.case import Case, Collection
from locum.imaging.formats.dicom_files import group_series, read_header
from locum.imaging.formats.names import images_below, is_dicom
from locum.support.errors import Problems

UIDS = ("SOPInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")
REFERENCES = ("ReferencedSeriesSequence", "ReferencedFrameOfReferenceSequence")


def find_dicom(root: Path, problems: Problems) -> Collection | None:
    all_series, masks = group_series(filter(is_dicom, images_below(root)), problems)
    if not masks:
        return None
    headers = [read_header(files[0], [*UIDS, "PatientID"]) for files in all_series]
    with_uid = defaultdict(list)
    for index, header in enumerate(headers):
        for uid in filter(None, map(header.get, UIDS)):
            with_uid[uid].append(index)

    masks_of: dict[int, dict[Path, str | None]] = defaultdict(dict)
    for mask in masks:
        found = ({index for uid in uids for index in with_uid[uid]} for uids in _referenced(mask))
        candidates, views = found
        if len(candidates) > 1:  # The views of an X-ray share a series.
            candidates = views or candidates
        if len(candidates) == 1:
            masks_of[candidates.pop()][mask] = None
        else:
            problems.append(
                f"{mask}: refers to {'several series' if candidates else 'images that are absent'}."
                " Add the series that it was drawn on, or pair them with a manifest."
            )

    patients = [str(header.get("PatientID") or "") for header in headers]
    annotated = Counter(patients[index] for index in masks_of)
    cases = []
    for index, (files, patient) in enumerate(zip(all_series, patients, strict=True)):
        # An export also holds an annotated patient's other series, which are not cases.
        if index in masks_of or not annotated[patient]:
            uid = headers[index].get("SeriesInstanceUID") or files[0].parent.name
            if len(with_uid[uid]) > 1:
                uid = headers[index].get("SOPInstanceUID")
            name = patient if patient and annotated[patient] == 1 else f"{patient}_{uid}"
            cases.append(Case(name, {"": files}, masks_of.get(index, {})))
    return Collection(cases, "DICOM")


def _referenced(mask: Path) -> tuple[set[str], set[str]]:
    """The UIDs of a mask's series, or else of its frame of reference; and those of its images."""
    header = read_header(mask, [*REFERENCES, "FrameOfReferenceUID"])
    series = _values(header, "SeriesInstanceUID") or _values(header, "FrameOfReferenceUID")
    return series, _values(header, "ReferencedSOPInstanceUID")


def _values(header: Dataset, keyword: str) -> set[str]:
    return {item.value for item in header.iterall() if item.keyword == keyword and item.value}
