"""Preprocessed training cases on their way to another site. They carry no name and no header."""

import hashlib
import math
from collections.abc import Sequence
from pathlib import Path

import safetensors.numpy

from locum.clients.cache import CachedSample
from locum.support.seeds import seed_for

# A message holds at most 2 GB, and each side keeps a few copies of it.
PARCEL_BYTES = 128 << 20
ARRAYS = ("image", "labels", "landmarks", "unknown")


def parcels(samples: Sequence[CachedSample], share: float, seed: int) -> list[list[CachedSample]]:
    """Draws a share of the samples, and divides them into parcels that each fit a message."""
    drawn = sorted(samples, key=lambda sample: seed_for(seed, sample.stem.name))
    packed: list[list[CachedSample]] = []
    room = 0
    for sample in drawn[: math.ceil(round(share * len(drawn), 6))]:
        size = sample.image().nbytes + sample.labels().nbytes
        if size > room:
            packed.append([])
            room = PARCEL_BYTES
        packed[-1].append(sample)
        room -= size
    return packed


def wrap(samples: Sequence[CachedSample]) -> bytes:
    return safetensors.numpy.save(
        {
            f"{index}.{name}": getattr(sample, name)()
            for index, sample in enumerate(samples)
            for name in ARRAYS
            if name != "unknown" or len(sample.unknown())
        }
    )


def unwrap(parcel: bytes, folder: Path) -> int:
    """Stores a parcel's cases under its hash, so none replaces another's. Returns their count."""
    arrays = safetensors.numpy.load(parcel)
    count = sum(key.endswith(".image") for key in arrays)
    digest = hashlib.sha256(parcel).hexdigest()
    for index in range(count):
        sample = CachedSample(folder / digest / f"{index:06}")
        keys = {name: f"{index}.{name}" for name in ARRAYS}
        sample.save({name: arrays[key] for name, key in keys.items() if key in arrays})
    return count


def borrowed(folder: Path, digests: Sequence[str]) -> list[CachedSample]:
    return [
        CachedSample(path.with_name(path.name.partition(".")[0]))
        for digest in digests
        for path in sorted((folder / digest).iterdir())
        if path.name.endswith(".image.npy") and not path.name.startswith(".")
    ]
