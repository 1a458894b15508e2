"""Writes a version's masks for the images that a user names."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from locum.audit.card import Card
from locum.imaging.case import Case
from locum.imaging.formats import mask_suffix, write_mask
from locum.imaging.formats.names import is_dicom
from locum.imaging.geometry import Array, Grid
from locum.imaging.inputs import find_inputs
from locum.support.errors import Problems, UserError, counted, listing, refuse_garbled_names
from locum.support.progress import say, track


@dataclass(frozen=True)
class Predicted:
    version: int
    masks: list[Path]

    def __str__(self) -> str:
        masks, folder = counted(len(self.masks), "mask"), self.masks[0].parent
        return f"Wrote {masks} from version {self.version} to {folder}."


def write_masks(
    card: Card,
    model: bytes,
    images: Sequence[Path],
    *,
    site: str,
    out: Path,
    overwrite: bool,
    dicom_seg: bool,
    device: str,
    written: Callable[[Case, Path], None] | None,
) -> Predicted:
    """Writes the masks. An unreadable image is reported last, once the others have theirs."""
    problems = Problems()
    cases = find_inputs(images, card.channels[site], problems)
    refuse_garbled_names([out, *(path for case in cases for path in case.files)])
    targets = _targets(cases, out, problems, overwrite=overwrite, dicom_seg=dicom_seg)
    problems.raise_if_any()

    from locum.serving.segmenter import Segmenter

    segmenter = Segmenter(card, model, site=site, device=device)
    if objection := card.objections.get(site):
        say(f"warning: {objection}. These masks are not what the site serves.")
    if withheld := card.withheld_at(site):
        say(f"Left out of the masks, since no gate has passed it: {listing(withheld)}.")
    out.mkdir(mode=0o700, parents=True, exist_ok=True)  # Masks and their names are patient data.
    for case, target in track(zip(cases, targets, strict=True), "Segmenting", len(cases)):
        with problems.gathering():
            _write(target, *segmenter(case, withheld), case, card, dicom_seg=dicom_seg)
            if written:
                written(case, target)
    problems.raise_if_any()
    return Predicted(card.version, targets)


def _write(
    target: Path, mask: Array, grid: Grid, case: Case, card: Card, *, dicom_seg: bool
) -> None:
    files = next(iter(case.images.values()))
    if dicom_seg:
        from locum.imaging.formats.dicom_seg import write_seg

        name = f"{card.name[:48]} version {card.version}"
        write_seg(target, mask[0], series=files, labels=card.plan.labels, model=name)
    else:
        write_mask(target, mask, grid, like=files[0])


def _targets(
    cases: Sequence[Case], out: Path, problems: Problems, *, overwrite: bool, dicom_seg: bool
) -> list[Path]:
    if out.exists() and not out.is_dir():
        raise UserError(f"{out}: is a file. Give a folder for --out.")
    # An inode also identifies an input behind a link or in another letter case.
    inputs = {_inode(path) for case in cases for path in case.files}
    claimed: dict[str, Case] = {}
    targets = []
    for case in cases:
        first = case.files[0]
        target = out / (case.name + (".dcm" if dicom_seg else mask_suffix(first)))
        targets.append(target)
        if dicom_seg:
            with problems.gathering():
                _check_referable(first)
        other = claimed.setdefault(target.name.casefold(), case)
        if other is not case:
            problems.append(
                f"{case.path}: would get the same mask file as {other.path}. "
                "Predict them into separate folders."
            )
        elif target.exists() and _inode(target) in inputs:
            problems.append(f"{target}: is an input, and is never replaced. Use another --out.")
        elif target.exists() and not overwrite:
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
