"""What a file holds once it is read, whatever its format."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from locum.imaging.geometry import Array, Grid
from locum.scenario.fields import plain
from locum.support.errors import UserError

MOST_VALUES = 2**31
MOST_CAUSE = 240
"""A decoder's error is cut to this many characters, since some quote the whole value."""


@dataclass(frozen=True)
class Scan:
    """The voxels of an image or a mask, and their grid."""

    voxels: Array
    """Axes are layer (channel or time frame), slice, row and column. A 2D image has one slice."""
    grid: Grid
    placed: bool = True
    """Whether the file has a place in physical space. Pictures (PNG, JPEG, TIFF) have none."""
    modality: str | None = None
    segments: dict[str, tuple[int, int]] = field(default_factory=dict)
    """The layer and value of each named segment of a Slicer segmentation."""


class Mark(NamedTuple):
    """How a mask file identifies one of its structures: by a value, a name, or both."""

    value: int | None
    name: str | None
    by_name: bool = False
    """Whether the file names the structure, as an RTSTRUCT does and a plain label map does not."""

    def is_called(self, key: int | str) -> bool:
        if isinstance(key, int):
            return key == self.value or str(key) == self.name
        return self.name is not None and plain(key) == plain(self.name)

    def __str__(self) -> str:
        if self.name is None:
            return str(self.value)
        return f"'{self.name}'" if self.value is None else f"{self.value} ('{self.name}')"


@dataclass(frozen=True)
class Structure:
    mark: Mark
    draw: Callable[[], Array]
    """Returns its voxels on the image's grid. It is lazy because most structures are dropped."""


def check_size(path: Path, shape: tuple[int, ...]) -> None:
    """Refuses a shape that is too large. Call it with the header's, before reading any voxel."""
    if math.prod(map(int, shape)) > MOST_VALUES:
        raise UserError(
            f"{path}: declares {'x'.join(map(str, shape))} values, over the limit of "
            f"{MOST_VALUES:,}. Crop or tile it, or export it again if that is not its size."
        )


def too_large(path: Path) -> UserError:
    return UserError(
        f"{path}: needs more memory than is free. Free some or crop the image, or export it again "
        "if its header declares a wrong size."
    )


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns the many errors that decoders raise into one that names a remedy."""
    try:
        yield
    except UserError:
        raise
    except MemoryError:
        raise too_large(path) from None
    except PermissionError:
        raise UserError(f"{path}: may not be read. Give this user permission to read it.") from None
    except Exception as error:
        cause = (str(error).strip() or type(error).__name__).splitlines()[-1][:MOST_CAUSE]
        remedy = "If other programs open it, save it from one of them as NIfTI. Otherwise copy"
        raise UserError(
            f"{path}: cannot be read ({cause}). "
            f"{'Copy' if isinstance(error, EOFError) else remedy} or export it again."
        ) from error
