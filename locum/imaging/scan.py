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


@dataclass(frozen=True)
class Scan:
    voxels: Array
    """Layer, slice, row, column. Layers are channels or time frames; a 2D image has one slice."""
    grid: Grid
    placed: bool = True
    """False for pictures, which say nothing about physical space."""
    modality: str | None = None
    segments: dict[str, tuple[int, int]] = field(default_factory=dict)
    """The layer and value of each named segment of a Slicer segmentation."""


class Mark(NamedTuple):
    """How a file calls one of its structures."""

    value: int | None
    name: str | None
    by_name: bool = False
    """The file itself lists it, as an RTSTRUCT does and a plain label map does not."""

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
    """Its voxels on the image's grid. Most structures are dropped, and never drawn."""


def check_size(path: Path, shape: tuple[int, ...]) -> None:
    """Call this with the header's figures, before reading any voxel."""
    if math.prod(map(int, shape)) > MOST_VALUES:
        raise UserError(
            f"{path}: declares {'x'.join(map(str, shape))} values, over the limit of "
            f"{MOST_VALUES:,}. Crop or tile it, or export it again if its header is damaged."
        )


def too_large(path: Path) -> UserError:
    return UserError(
        f"{path}: needs more memory than is free. Free some or crop the image, or export it again "
        "if its header declares a wrong size."
    )


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Decoders raise all kinds of errors for a damaged file, and none of them names a remedy."""
    try:
        yield
    except UserError:
        raise
    except MemoryError:
        raise too_large(path) from None
    except PermissionError:
        raise UserError(f"{path}: may not be read. Give this user permission to read it.") from None
    except Exception as error:
        cause = (str(error).strip() or type(error).__name__).splitlines()[-1]
        raise UserError(
            f"{path}: cannot be read; it may be truncated or damaged ({cause}). "
            "Copy or export it again."
        ) from error
