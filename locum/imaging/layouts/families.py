"""Finds patterns for images and masks from the files alone, whatever their folders are called.

A *family* is the files that one pattern matches. Two families pair up if they have the same cases.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from locum.imaging.formats import read_scan
from locum.imaging.formats.names import images_below, is_dicom, stem_of, suffix_of
from locum.imaging.layouts.attributes import SUBSET_WORDS
from locum.imaging.mask_values import Smoothed, values_in, whole
from locum.scenario.fields import plain
from locum.support.errors import UserError

MOST_FAMILIES = 60
MOST_LABELS = 128
# A second annotator often covers only a part, such as the test cases.
LEAST_COVER = 0.3

Family = dict[tuple[str, str], Path]
"""Its files, by the folder of their subset and by their case's name."""


class Candidates(NamedTuple):
    images: list[str]
    masks: list[str]


def candidate_patterns(root: Path) -> Candidates:
    """Returns the patterns that cover most cases. Where there are several, a person must choose."""
    families: dict[str, Family] = defaultdict(dict)
    for path in images_below(root):
        for pattern, case in () if is_dicom(path) else _patterns_of(path.relative_to(root)):
            families[pattern][case] = path
    largest = sorted(families, key=lambda pattern: (-len(families[pattern]), len(pattern), pattern))
    is_mask = cache(looks_like_a_mask)
    partners: dict[str, dict[frozenset[Path], str]] = defaultdict(dict)
    for images, masks in product(largest[:MOST_FAMILIES], repeat=2):
        cases = sorted(families[images].keys() & families[masks].keys())
        if len(cases) < 2 or is_mask(families[images][cases[0]]):
            continue
        if is_mask(families[masks][cases[0]]):
            partners[images].setdefault(frozenset(families[masks][case] for case in cases), masks)
    most = max((len(files) for found in partners.values() for files in found), default=0)
    # Of the patterns for the same images, one goes with the most sets of masks.
    images_found: dict[frozenset[Path], str] = {}
    for images in sorted(partners, key=lambda images: -len(partners[images])):
        files = frozenset(families[images].values())
        if most in map(len, partners[images]) and not any(files <= seen for seen in images_found):
            images_found[files] = images
    paired = {
        files: masks
        for images in reversed(images_found.values())
        for files, masks in partners[images].items()
        if len(files) >= LEAST_COVER * most
    }
    masks_found = {
        masks for files, masks in paired.items() if not any(files < other for other in paired)
    }
    return Candidates(list(images_found.values()), sorted(masks_found))


def _patterns_of(path: Path) -> Iterator[tuple[str, tuple[str, str]]]:
    """Yields a pattern for each way to take a case's name from whole words of the file's."""
    *folders, _ = path.parts
    subset = folders[0] if folders and plain(folders[0]) in SUBSET_WORDS else ""
    folder = "".join(f"{name}/" for name in (["{split}", *folders[1:]] if subset else folders))
    stem = stem_of(path)
    breaks = [match.start() for match in re.finditer(r"[-_. ]", stem)]
    for start, end in product([0, *(index + 1 for index in breaks[:2])], [*breaks[-3:], len(stem)]):
        if start < end:
            # DRIVE repeats the subset in its names, as in 21_training.tif.
            ending = stem[end:].replace(subset, "{split}") if subset else stem[end:]
            pattern = f"{folder}{stem[:start]}{{case}}{ending}{suffix_of(path)}"
            yield pattern, (subset, stem[start:end].casefold())


def looks_like_a_mask(path: Path) -> bool:
    with suppress(UserError):
        try:
            values = whole(read_scan([path]).voxels[0], path)
            is_flat = np.mean(values[..., 1:] == values[..., :-1]) > 0.7
            return bool(is_flat) and len(values_in(values, path)) <= MOST_LABELS
        except Smoothed:
            return True
    return False
