"""Turns the paths that a user gives `predict` into cases, read as the site's own cases were."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from locum.audit.facts import Channels
from locum.imaging.case import Case, Files
from locum.imaging.formats.names import images_below, is_dicom, stem_of
from locum.imaging.geometry import Array
from locum.imaging.layouts.locating import existing
from locum.imaging.samples import pick
from locum.support.errors import Problems, UserError, listing


def find_inputs(paths: Sequence[Path], channels: Channels, problems: Problems) -> list[Case]:
    files: list[Path] = []
    for path in paths:
        with problems.gathering():
            found = images_below(path) if path.is_dir() else [existing(path)]
            if not found:
                raise UserError(f"{path}: holds no image. Give image files or DICOM folders.")
            files += found
    dicom = {path: is_dicom(path) for path in files}
    images: list[tuple[str, Files]] = [
        (stem_of(path), (path,)) for path in dicom if not dicom[path]
    ]
    if any(dicom.values()):
        images += _series([path for path in dicom if dicom[path]], problems)

    cases = []
    groups: dict[tuple[Path, str], dict[str, Files]] = defaultdict(dict)
    for name, image in images:
        home = image[0].parent if len(image) == 1 else image[0].parent.parent
        for channel in sorted(channels.files, key=len, reverse=True):
            if match := re.fullmatch(rf"(?:(.+)[-_. ])?{re.escape(channel)}", name, re.IGNORECASE):
                groups[home, match[1] or home.resolve().name][channel] = image
                break
        else:
            cases.append(Case(name, {"": image}))
    needed = [channels.files[index] for index in channels.picked] if channels.files else []
    for (home, name), group in groups.items():
        if missing := [channel for channel in needed if channel not in group]:
            problems.append(f"{home / name}: lacks channel {listing(missing)}. Give its file too.")
        else:
            cases.append(Case(name, {channel: group[channel] for channel in needed}))
    return cases


def frames_of(case: Case, layers: Array, channels: Channels) -> list[Array]:
    """The model's input for each time frame. Most images are one frame."""
    if channels.has_time_frames and len(channels.picked) == 1:
        return [layer[None] for layer in layers]
    if len(layers) == channels.stored and "" in case.images:
        return [pick(layers, channels.picked)]
    if len(layers) == len(channels.picked):
        return [layers]
    endings = listing(f"NAME_{name}" for name in channels.files)
    raise UserError(
        f"{case.path}: has {len(layers)} channels, and this site's images have {channels.stored}. "
        + (f"Name a case's files {endings}." if channels.files else "Give an image like those.")
    )


def _series(paths: list[Path], problems: Problems) -> list[tuple[str, Files]]:
    """A series is named after its folder, and after those above it where that name recurs."""
    from locum.imaging.formats.dicom_files import group_series, read_header

    series, _ = group_series(paths, problems)
    if not series:
        problems.append(f"{paths[0]}: is DICOM, but no image. Give the folder of a series.")
        return []
    folders = [files[0].absolute().parent for files in series]
    names = [folder.name for folder in folders]
    if len(set(names)) < len(set(folders)):
        top = os.path.commonpath(folders)
        names = ["_".join(folder.relative_to(top).parts) or folder.name for folder in folders]
    uses = Counter(names)
    named = []
    for name, files in zip(names, series, strict=True):
        if len(files) == 1:
            name = stem_of(files[0])
        elif uses[name] > 1:
            uid = str(read_header(files[0]).get("SeriesInstanceUID", ""))
            name += "_" + re.sub(r"[^\w.]", "_", uid)
        named.append((name, files))
    return named
