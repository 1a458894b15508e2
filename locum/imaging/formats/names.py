"""What a file's name says about it."""

import re
from pathlib import Path
from unicodedata import normalize

NIFTI = (".nii.gz", ".nii")
PAIR = ".hdr"
"""The header of an Analyze or NIfTI pair, whose voxels are in an .img file."""
ITK = (".seg.nrrd", ".nrrd", ".nhdr", ".mha", ".mhd")
PICTURES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".gif", ".ppm", ".pgm", ".pbm")
IMAGES = (*NIFTI, PAIR, *ITK, *PICTURES)
DETACHED = {PAIR: (".img", ".img.gz"), ".mhd": (".raw", ".zraw"), ".nhdr": (".raw", ".raw.gz")}

_SYSTEM_NAMES = {"thumbs.db", "desktop.ini", "dicomdir", "__macosx", "$recycle.bin", "@eadir"}


def suffix_of(path: Path) -> str:
    """Returns the format's suffix in lower case, or "". DICOM files often have none."""
    name = path.name.lower()
    return next((suffix for suffix in (*IMAGES, ".dcm") if name.endswith(suffix)), "")


def stem_of(path: Path) -> str:
    return composed(path.name[: len(path.name) - len(suffix_of(path))])


def companions(path: Path) -> list[Path]:
    """Returns the files beside this one that hold its voxels, or a part of its geometry."""
    suffix = suffix_of(path)
    stem = path.name[: len(path.name) - len(suffix)]
    endings: tuple[str, ...] = DETACHED.get(suffix, ())
    if suffix == PAIR:  # SPM keeps the transform there.
        endings = (*endings, ".mat")
    if suffix in (".tif", ".tiff"):  # nnU-Net keeps the spacing there.
        stem, endings = re.sub(r"_\d{4}$", "", stem), (".json",)
    names = (stem + spelling for ending in endings for spelling in (ending, ending.upper()))
    return [path.with_name(name) for name in names if path.with_name(name).is_file()]


def composed(text: str) -> str:
    """Normalises to NFC: macOS stores an accented letter as two characters, and others as one."""
    return normalize("NFC", text)


def natural(name: str) -> list[str | int]:
    """A sort key that puts case 2 before case 10."""
    parts = re.split(r"(\d+)", name)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def entries(folder: Path) -> list[Path]:
    """A folder's content, without hidden and system files."""
    return sorted(
        path
        for path in folder.iterdir()
        if not path.name.startswith((".", "~$")) and path.name.lower() not in _SYSTEM_NAMES
    )


def is_dicom(path: Path) -> bool:
    if suffix := suffix_of(path):
        return suffix == ".dcm" and not path.is_dir()
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(1024)
    # Without a preamble it starts with a tag of group 2 or 8, and soon names its SOP class.
    is_bare = start[:2] in (b"\x02\x00", b"\x08\x00") and b"1.2.840.10008" in start
    return start[128:132] == b"DICM" or is_bare


def is_image(path: Path) -> bool:
    return (suffix_of(path) in IMAGES and not path.is_dir()) or is_dicom(path)


def images_below(folder: Path, above: frozenset[Path] = frozenset()) -> list[Path]:
    """Lists every image file at any depth. Links are followed, unless they lead back up."""
    found = []
    above = above | {folder.resolve()}
    for path in entries(folder):
        if path.is_dir() and path.resolve() not in above:
            found += images_below(path, above)
        elif is_image(path):
            found.append(path)
    return found
