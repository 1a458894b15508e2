"""Finds the files behind a path that names an image or a mask."""

from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote

from locum.imaging.case import Case, Files
from locum.imaging.formats.names import (
    IMAGES,
    PAIR,
    companions,
    images_below,
    is_dicom,
    is_image,
    natural,
    stem_of,
)
from locum.support.errors import Problems, UserError, listing


def image_files(path: Path) -> Files:
    """Returns the file itself, or the one DICOM series in a folder."""
    if not path.is_dir():
        return (existing(path),)
    from locum.imaging.formats.dicom_files import group_series

    problems = Problems()
    series, _ = group_series(filter(is_dicom, images_below(path)), problems)
    problems.raise_if_any()
    if len(series) != 1:
        raise UserError(
            f"{path}: holds {len(series)} DICOM series or views, and an image is exactly one. "
            "Name a file, or the folder of one series."
        )
    return series[0]


def mask_files(path: Path, structure: str | None = None) -> dict[Path, str | None]:
    """Returns the file itself, or a folder's files, each named after its structure."""
    if not path.is_dir():
        return {existing(path): structure}
    if files := images_below(path):
        return {file: None if is_dicom(file) else unquote(stem_of(file)) for file in files}
    raise UserError(f"{path}: holds no mask. Put one file per structure in it.")


def existing(path: Path) -> Path:
    if not path.exists():
        raise UserError(f"{path}: does not exist. Restore the file, or correct its path.")
    for header in (path.with_suffix(PAIR), path.with_suffix("").with_suffix(PAIR)):
        if path in companions(header) and header.is_file():
            return header
    if not is_image(path):
        raise UserError(
            f"{path}: is neither DICOM nor one of {listing(IMAGES, most=30)}. "
            "Convert it, or correct the path."
        )
    return path


class Pairing:
    """Collects images and masks by case name, and reports duplicates and masks with no image."""

    def __init__(self, problems: Problems) -> None:
        self._problems = problems
        self._names: dict[str, str] = {}
        self._images: dict[str, dict[str, Path]] = {}
        self._masks: dict[str, dict[str, Path]] = {}

    def add_image(self, name: str, path: Path, channel: str = "") -> None:
        self._names.setdefault(name.casefold(), name)
        self._add(self._images, name, channel.casefold(), path)

    def add_mask(self, name: str, path: Path, structure: str = "") -> None:
        self._add(self._masks, name, structure, path)

    def has_image(self, name: str) -> bool:
        return name.casefold() in self._images

    def cases(self) -> Iterable[Case]:
        for key, masks in self._masks.items():
            if key not in self._images:
                self._problems.append(
                    f"{next(iter(masks.values()))}: is a mask with no image. "
                    "Add the image, or move the mask away."
                )
        for key in sorted(self._images, key=natural):
            with self._problems.gathering():
                masks_found: dict[Path, str | None] = {}
                for structure, path in self._masks.get(key, {}).items():
                    masks_found |= mask_files(path, structure or None)
                channels = sorted(self._images[key].items(), key=lambda item: natural(item[0]))
                images = {channel: image_files(path) for channel, path in channels}
                yield Case(self._names[key], images, masks_found)

    def _add(self, found: dict[str, dict[str, Path]], name: str, part: str, path: Path) -> None:
        earlier = found.setdefault(name.casefold(), {}).setdefault(part, path)
        if earlier != path:
            self._problems.append(
                f"{listing([earlier, path])}: both belong to case '{name}' in the same role. "
                "Move one away, or choose with the patterns 'images' and 'masks'."
            )
