"""Writes masks and verdicts for the images that a user names."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

import numpy as np

from locum.audit.card import Card
from locum.audit.model_store import ModelStore
from locum.imaging.case import Case
from locum.imaging.coding import Coding
from locum.imaging.formats import mask_suffix, write_mask
from locum.imaging.formats.names import is_dicom
from locum.imaging.inputs import find_inputs
from locum.serving import listing as table
from locum.support.errors import Problems, UserError, counted, listing, refuse_garbled_names
from locum.support.progress import say, track

if TYPE_CHECKING:
    from locum.serving.routing import Segmented

Noter = Callable[[Case, "Segmented", Path | None], None]
"""A function that logs a prediction, given its mask's path if it has one."""

MOST_TILT_DEGREES = 0.1


@dataclass(frozen=True)
class Output:
    """Where masks go, and in which form."""

    folder: Path
    overwrite: bool = False
    dicom_seg: bool = False
    force: bool = False
    """Whether a scan that is refused gets a mask all the same."""


@dataclass(frozen=True)
class Predicted:
    folder: Path
    rows: list[table.Row]
    problems: Problems
    """Why some scans have no mask."""

    @property
    def masks(self) -> list[Path]:
        return [self.folder / str(row["mask"]) for row in self.rows if row["mask"]]

    def __str__(self) -> str:
        versions = sorted({str(row["version"]) for row in self.rows if row["mask"]})
        source = f" from version {listing(versions)}" if versions else ""
        counts = Counter(row["verdict"] for row in self.rows)
        verdicts = listing(
            f"{count} {verdict}" for verdict, count in sorted(counts.items(), key=str)
        )
        return (
            f"Wrote {counted(len(self.masks), 'mask')}{source} to {self.folder}. "
            f"{table.FILE_NAME} there has each verdict: {verdicts}."
        )


def write_masks(
    served: dict[str, Card],
    store: ModelStore,
    images: Sequence[Path],
    output: Output,
    *,
    device: str,
    note: Noter | None,
) -> Predicted:
    """Sends each image to the best of the sites' cards. One that fails stops no other."""
    problems = Problems()
    site, card = next(iter(served.items()))
    channels = max((card.channels[name] for name in served), key=lambda given: len(given.files))
    cases = find_inputs(images, channels, problems)
    refuse_garbled_names([output.folder, *(path for case in cases for path in case.files)])
    targets = _targets(cases, output, card, problems)
    problems.raise_if_any()

    from locum.serving.routing import segment_case
    from locum.serving.segmenter import Segmenter

    segmenters = [Segmenter(served[name], name, store.get, device) for name in served]
    if objection := card.objections.get(site):
        say(f"warning: {objection}. These masks are not what the site serves.")
    if withheld := {label: 0 for name in served for label in served[name].withheld_at(name)}:
        say(f"Left out of the masks, since it has not passed the gate: {listing(withheld)}.")
    taught = {value for name in served for task in served[name].tasks for value in task.labels}
    if untaught := [
        label for value, label in enumerate(card.plan.labels, 1) if value not in taught
    ]:
        say(f"Left out of the masks, since the version has not learnt it: {listing(untaught)}.")
    # Masks and their names are patient data.
    output.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    rows: list[table.Row] = []
    try:
        for case, target in track(zip(cases, targets, strict=True), "Segmenting", len(cases)):
            try:
                segmented = segment_case(case, segmenters, force=output.force)
                mask = _write(target, segmented, case, output, problems)
            except UserError as error:
                _remove(target, case, card)
                problems.extend(error.problems)
                rows.append(
                    {"image": str(case.path), "mask": "", "verdict": "refused", "reason": error}
                )
                continue
            rows.append(
                {"image": str(case.path), "mask": mask.name if mask else "", **row_of(segmented)}
            )
            if note:
                note(case, segmented, mask)
    finally:  # No mask is left without its verdict.
        table.add_rows(output.folder, rows)
    return Predicted(output.folder, rows, problems)


def row_of(segmented: "Segmented") -> table.Row:
    assessment, expected = segmented.assessment, segmented.assessment.expected_dice
    return {
        "version": segmented.card.version,
        "adapter": segmented.site,
        "verdict": assessment.verdict,
        "reason": assessment.reason,
        "expected_dice": None if expected is None else round(expected, 3),
        **{f"volume_{label}": segmented.volumes.get(label) for label in segmented.card.plan.labels},
        "volume_unit": segmented.volume_unit,
    }


def _write(
    target: Path, segmented: "Segmented", case: Case, output: Output, problems: Problems
) -> Path | None:
    card, masks, grid, assessment = (
        segmented.card,
        segmented.masks,
        segmented.grid,
        segmented.assessment,
    )
    if masks is None:
        _remove(target, case, card)
        problems.append(
            f"{case.path}: is refused. {assessment.reason} --force gives a mask anyway."
        )
        return None
    if assessment.verdict != "ok":
        state = "needs review" if assessment.verdict == "review" else "is refused, and forced"
        say(f"warning: {case.path}: {state}. {assessment.reason}")
    files, coding = next(iter(case.images.values())), Coding.of(card.plan)
    origin = f"Locum v{card.version} {card.model}"
    if output.dicom_seg:
        from locum.imaging.formats.dicom_seg import write_seg

        name = f"{card.name[:48]} version {card.version}"
        layers = [coding.inside(masks[0], label) for label in coding.labels]
        mask = np.stack(layers, axis=-1) if coding.overlapping else masks[0]
        write_seg(
            target, mask, series=files, labels=card.plan.labels, model=name, digest=card.model
        )
    elif is_dicom(files[0]) and grid.tilt > MOST_TILT_DEGREES:
        raise UserError(
            f"{case.path}: was taken with the gantry tilted by {grid.tilt:.1f} degrees, and other "
            "programs would misplace a NIfTI mask of it. Add --dicom-seg."
        )
    elif coding.overlapping:
        for value, label in enumerate(card.plan.labels, start=1):
            layer = coding.inside(masks, value).view(np.uint8)
            write_mask(_layer(target, label, case), layer, grid, like=files[0], origin=origin)
    else:
        write_mask(target, masks.astype(np.uint8, copy=False), grid, like=files[0], origin=origin)
    return target


def _layer(folder: Path, label: str, case: Case) -> Path:
    return folder / (quote(label, safe=" ").replace(".", "%2E") + mask_suffix(case.files[0]))


def _remove(target: Path, case: Case, card: Card) -> None:
    """An earlier mask that was to be overwritten must not pass for this scan's."""
    layers = (_layer(target, label, case) for label in card.plan.labels)
    for file in layers if target.is_dir() else [target]:
        file.unlink(missing_ok=True)


def _targets(cases: Sequence[Case], output: Output, card: Card, problems: Problems) -> list[Path]:
    out = output.folder
    if out.exists() and not out.is_dir():
        raise UserError(f"{out}: is a file. Give a folder for --out.")
    table.read_rows(out)
    # An inode also identifies an input behind a link or in another letter case.
    inputs = {_inode(path) for case in cases for file in case.files for path in (file, file.parent)}
    claimed: dict[str, Case] = {}
    targets = []
    for case in cases:
        first = case.files[0]
        if output.dicom_seg:
            target = out / f"{case.name}.dcm"
            with problems.gathering():
                _check_referable(first)
        else:  # Labels that overlap get a file each, in a folder.
            target = out / (case.name + ("" if card.plan.overlapping else mask_suffix(first)))
        targets.append(target)
        other = claimed.setdefault(target.name.casefold(), case)
        if other is not case:
            problems.append(
                f"{case.path}: would get the same mask file as {other.path}. "
                "Predict them into separate folders."
            )
        elif target.exists() and _inode(target) in inputs:
            problems.append(f"{target}: is an input, and is never replaced. Use another --out.")
        elif target.exists() and not output.overwrite:
            problems.append(f"{target}: exists. Use another --out, or add --overwrite.")
    return targets


def _check_referable(image: Path) -> None:
    if not is_dicom(image):
        raise UserError(f"{image}: is not DICOM, so it cannot have a SEG. Leave out --dicom-seg.")
    from locum.imaging.formats.dicom_seg import check_referable

    check_referable(image)


def _inode(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
