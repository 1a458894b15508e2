"""Proposals for `locum init`, which writes them into the scenario for the user to see."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from locum.imaging.formats.names import images_below, is_dicom, stem_of, suffix_of
from locum.imaging.layouts.folders import MASK_FOLDERS, MASK_WORDS

NAMES_A_MASK = re.compile(rf"(^|[-_. ])({MASK_WORDS})$", re.IGNORECASE)
PATIENT_EXPRESSIONS = (r"^(\D*\d+)", r"^(\D*\d+\D+\d+)")
FEWEST_PATIENTS = 3
MOST_CASES_PER_PATIENT = 8


def guess_patterns(root: Path) -> tuple[str, str] | None:
    """For a folder per case, and for images with their masks beside them."""
    files = [path.relative_to(root) for path in images_below(root) if not is_dicom(path)]
    beside = Counter(
        _beside(path, ending[0])
        for path in files
        if (ending := NAMES_A_MASK.search(stem_of(path))) and ending.start()
        if (root / path).with_name(stem_of(path)[: ending.start()] + suffix_of(path)).exists()
    )
    if beside:
        return beside.most_common(1)[0][0]

    # By the first case's folder, with the case's own name taken out of its file names.
    folder = next((path.parts[0] for path in files if len(path.parts) > 1), None)
    inside = [Path(*path.parts[1:]) for path in files if path.parts[0] == folder]
    masks = [it for it in inside if NAMES_A_MASK.search(stem_of(it)) and len(it.parts) == 1]
    masks = masks or [it for it in inside if it.parts[0].lower() in MASK_FOLDERS]
    images = [it for it in inside if it not in masks and len(it.parts) == 1]
    if not (folder and images and masks):
        return None
    image = images[0].name.replace(folder, "{case}")
    if len(images) > 1:
        prefix = re.match(r"\{case\}[-_. ]|", image)
        image = f"{prefix[0] if prefix else ''}{{channel}}{suffix_of(images[0])}"
    mask = masks[0].name.replace(folder, "{case}")
    if len(masks[0].parts) > 1:
        mask = f"{masks[0].parts[0]}/{{structure}}{suffix_of(masks[0])}"
    return f"{{case}}/{image}", f"{{case}}/{mask}"


def guess_patient(names: Sequence[str]) -> str | None:
    """An expression by which names like 01L and 01R fall into small groups."""
    for expression in PATIENT_EXPRESSIONS:
        found = [re.search(expression, name) for name in names]
        sizes = Counter(match[1] for match in found if match)
        if (
            all(found)
            and FEWEST_PATIENTS <= len(sizes) < len(names)
            and (len(names) <= MOST_CASES_PER_PATIENT * len(sizes))
        ):
            return expression
    return None


def _beside(mask: Path, ending: str) -> tuple[str, str]:
    folders = mask.parent.parts
    for_images = for_masks = "".join(f"{{folder{depth + 1}}}/" for depth in range(len(folders)))
    # Files that repeat their folder's name are distinct without it, and it names their patient.
    if folders and mask.name.startswith(folders[-1]):
        for_images, for_masks = "*/" * (len(folders) - 1) + "{patient}/", "*/" * len(folders)
    suffix = suffix_of(mask)
    return f"{for_images}{{case}}{suffix}", f"{for_masks}{{case}}{ending.lower()}{suffix}"
