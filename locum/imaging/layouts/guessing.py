"""Proposals for `locum init`, which writes them into the scenario for the user to see."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from locum.imaging.formats.names import images_below, is_dicom, stem_of, suffix_of
from locum.imaging.layouts.families import looks_like_a_mask
from locum.imaging.layouts.folders import MASK_FOLDERS, MASK_WORDS
from locum.scenario.loading import CHOOSE

ENDS_AS_A_MASK = re.compile(rf"(^|[-_. ])({MASK_WORDS})$", re.IGNORECASE)
MENTIONS_A_MASK = re.compile(rf"(?<![a-z])({MASK_WORDS})(?![a-z])", re.IGNORECASE)

Keys = dict[str, str | list[str] | dict[str, list[str]]]


def guess_layout(root: Path) -> Keys:
    """Proposes patterns for images with their masks beside them, or for a folder per case."""
    files = [path.relative_to(root) for path in images_below(root) if not is_dicom(path)]
    beside = Counter(
        _beside(path, image_ending, ending[0])
        for path in files
        if (ending := ENDS_AS_A_MASK.search(stem_of(path))) and ending.start()
        for image_ending in ("", f"{ending[1]}image", f"{ending[1]}img")
        if (root / path)
        .with_name(stem_of(path)[: ending.start()] + image_ending + suffix_of(path))
        .exists()
    )
    if beside:
        return dict(zip(("images", "masks"), beside.most_common(1)[0][0], strict=True))
    folder = next((path.parts[0] for path in files if len(path.parts) > 1), None)
    inside = [Path(*path.parts[1:]) for path in files if path.parts[0] == folder]
    return _by_folder(root, folder, inside) if folder else {}


def _beside(mask: Path, image_ending: str, mask_ending: str) -> tuple[str, str]:
    folders = mask.parent.parts
    for_images = for_masks = "".join(f"{{folder{depth + 1}}}/" for depth in range(len(folders)))
    # Files that repeat their folder's name are distinct without it, and it names their patient.
    if folders and mask.name.startswith(folders[-1]):
        for_images, for_masks = "*/" * (len(folders) - 1) + "{patient}/", "*/" * len(folders)
    suffix = suffix_of(mask)
    return (
        f"{for_images}{{case}}{image_ending}{suffix}",
        f"{for_masks}{{case}}{mask_ending.lower()}{suffix}",
    )


def _by_folder(root: Path, case: str, inside: Sequence[Path]) -> Keys:
    """Derives patterns from the first case's files, with {case} in place of that case's name."""
    own = [Path(path.name.replace(case, "{case}")) for path in inside if len(path.parts) == 1]
    # A second rater's mask must not pass for a channel, which would give the answer away.
    drawn = [
        path for path in own if looks_like_a_mask(root / case / path.name.replace("{case}", case))
    ]
    images = [path for path in own if not (path in drawn or MENTIONS_A_MASK.search(stem_of(path)))]
    masks = [path for path in own if ENDS_AS_A_MASK.search(stem_of(path))]
    nested = [path for path in inside if path.parts[0].lower() in MASK_FOLDERS]
    if not (images and (masks or nested)):
        return {}
    found = re.match(r"\{case\}[-_. ]", images[0].name)
    prefix = found[0] if found else ""
    image = images[0].name if len(images) == 1 else f"{prefix}{{channel}}{suffix_of(images[0])}"
    if masks:
        ending = ENDS_AS_A_MASK.search(stem_of(masks[0]))
        assert ending
        alike = [path for path in masks if path.name.endswith(ending[0] + suffix_of(masks[0]))]
        is_one = len(alike) == 1 or not ending.start()
        rivals = [path for path in drawn if path not in (masks[:1] if is_one else alike)]
        mask = masks[0].name if is_one else f"{prefix}{{structure}}{ending[0]}{suffix_of(masks[0])}"
    else:
        rivals = drawn
        mask = f"{nested[0].parts[0]}/{{structure}}{suffix_of(nested[0])}"
    choices = [f"{{case}}/{name}" for name in (mask, *rivals)]
    keys: Keys = {
        "images": f"{{case}}/{image}",
        "masks": {CHOOSE: choices} if rivals else choices[0],
    }
    if len(images) > 1:
        keys["channels"] = sorted(stem_of(path).removeprefix(prefix).casefold() for path in images)
    return keys
