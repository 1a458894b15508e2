"""A folder of images beside a folder of masks, paired by name."""

import re
from collections.abc import Iterable
from pathlib import Path

from locum.imaging.case import Case, Collection
from locum.imaging.formats.names import entries, is_image, stem_of
from locum.imaging.layouts.locating import Pairing
from locum.support.errors import Problems, UserError, listing

IMAGE_FOLDERS = ("images", "imagestr", "image", "imgs", "img", "scans")
MASK_FOLDERS = ("labels", "labelstr", "masks", "label", "mask", "segmentations", "annotations")
MASK_WORDS = "segmentations?|seg|masks?|labels?|gt|manual"
MASK_ENDING = re.compile(rf"[-_. ]({MASK_WORDS})$", re.IGNORECASE)
# But not labelsTs, which has other cases.
RIVAL_FOLDER = re.compile(r"(manual|label(?!sts)|mask|annotat|truth|rater|^seg|^gt)", re.IGNORECASE)
CHANNEL_ENDING = re.compile(r"(.+)_(\d{4})")


def subfolder(root: Path, names: Iterable[str]) -> Path | None:
    folders = {path.name.lower(): path for path in entries(root) if path.is_dir()}
    return next((folders[name] for name in names if name in folders), None)


def find_paired(root: Path, problems: Problems) -> Collection | None:
    images, masks = subfolder(root, IMAGE_FOLDERS), subfolder(root, MASK_FOLDERS)
    if not (images and masks):
        return None
    if rivals := [path.name for path in entries(root) if path != masks and _holds_masks(path)]:
        raise UserError(
            f"{root}: has {listing([masks.name, *rivals])}, each of which may hold the masks. Say "
            f"which with the patterns 'images' and 'masks', which `locum init` proposes."
        )
    return Collection(pair_folders(images, masks, problems), f"{images.name}/ and {masks.name}/")


def pair_folders(images: Path, masks: Path, problems: Problems) -> list[Case]:
    """A subfolder is a DICOM series among the images, and a file per structure among the masks."""
    pairing = Pairing(problems)
    mask_stems = {stem_of(path).casefold() for path in _members(masks)}
    for path in _members(images):
        stem = stem_of(path)
        # nnU-Net's case_0000 is a channel, unless a mask has that very name.
        channel = CHANNEL_ENDING.fullmatch(stem)
        if channel and stem.casefold() not in mask_stems and channel[1].casefold() in mask_stems:
            pairing.add_image(channel[1], path, channel[2])
        else:
            pairing.add_image(stem, path)
    for path in _members(masks):
        stem = stem_of(path)
        pairing.add_mask(stem if pairing.has_image(stem) else MASK_ENDING.sub("", stem), path)
    return list(pairing.cases())


def _members(folder: Path) -> list[Path]:
    return [path for path in entries(folder) if path.is_dir() or is_image(path)]


def _holds_masks(path: Path) -> bool:
    return path.is_dir() and bool(RIVAL_FOLDER.search(path.name) and _members(path))
