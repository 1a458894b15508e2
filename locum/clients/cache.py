"""Preprocessed samples on disk. They are mapped on each use, so memory does not grow with them."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from locum import __version__
from locum.audit.stored import Stored
from locum.clients.findings import Finding, stamp_of
from locum.clients.folder import SiteFolder, SiteSettings, load
from locum.clients.inventory import Inventory, Item
from locum.imaging.case import SUBSETS, Subset
from locum.imaging.coding import Coding
from locum.imaging.geometry import Array, Box, bounding_box
from locum.imaging.preprocessing import Prepared, prepare, prepare_mask
from locum.imaging.samples import Sample, read_samples
from locum.scenario.training import Plan
from locum.support.errors import UserError
from locum.support.files import digest_of, replacing
from locum.support.progress import in_parallel

LANDMARKS_PER_LABEL = 256
ARRAYS = ("image", "labels", "landmarks", "unknown", "truth")
PREPROCESSING_FIELDS = {"normalisation", "crop", "spacing", "overlapping"}


class _Placement(Stored):
    """Where a sample's cropped image and true mask lie on its original grid."""

    original_shape: tuple[int, ...]
    spacing: tuple[float, ...]
    image_box: list[tuple[int, int]]
    truth_box: list[tuple[int, int]]


@dataclass(frozen=True)
class CachedSample:
    """Labels are kept on the plan's grid to learn from, and on the original one to be scored on."""

    stem: Path

    def image(self) -> Array:
        return self.array("image")

    def labels(self) -> Array:
        return self.array("labels")

    def landmarks(self) -> Array:
        return self.array("landmarks")

    def unknown(self) -> Array:
        """The labels that its mask says nothing about."""
        is_partial = self.stem.with_suffix(".unknown.npy").exists()
        return self.array("unknown") if is_partial else np.zeros(0, int)

    def prepared(self) -> tuple[Prepared, tuple[float, ...]]:
        """Returns the prepared image, and the original's spacing."""
        placement = load(self.placement, _Placement)
        prepared = Prepared(self.image(), _box(placement.image_box), placement.original_shape)
        return prepared, placement.spacing

    def truth(self) -> Array:
        """The mask on the original grid."""
        placement, drawn = load(self.placement, _Placement), self.array("truth")
        truth = np.zeros(placement.original_shape, drawn.dtype)
        truth[_box(placement.truth_box)] = drawn
        return truth

    @property
    def placement(self) -> Path:
        """The placement's file. It is written last, so it shows that the sample is complete."""
        return self.stem.with_suffix(".json")

    def write(self, sample: Sample, plan: Plan, subset: Subset) -> None:
        prepared = prepare(sample.image, sample.grid.spacing, plan)
        arrays = {"image": prepared.image}
        if sample.unknown:
            arrays["unknown"] = np.array(sample.unknown)
        if subset != "test":
            labels = prepare_mask(sample.mask, prepared)
            arrays |= {"labels": labels, "landmarks": _landmarks(labels, sample.coding)}
        truth_box = bounding_box(sample.mask > 0) or (slice(0, 1),) * 3
        arrays["truth"] = sample.mask[truth_box]
        self.save(arrays)
        placement = _Placement(
            original_shape=prepared.original_shape,
            spacing=sample.grid.spacing,
            image_box=[(part.start, part.stop) for part in prepared.box],
            truth_box=[(part.start, part.stop) for part in truth_box],
        )
        with replacing(self.placement) as draft:
            draft.write_text(placement.model_dump_json())

    def save(self, arrays: dict[str, Array]) -> None:
        for part, array in arrays.items():
            # Replaced and not overwritten, since two raters' cases may be one and the same sample.
            with replacing(self.stem.with_suffix(f".{part}.npy")) as draft:
                _write(draft, np.ascontiguousarray(array))

    def array(self, part: str) -> Array:
        return np.asarray(np.load(self.stem.with_suffix(f".{part}.npy"), mmap_mode="r"))


def cached_samples(
    inventory: Inventory, settings: SiteSettings, folder: SiteFolder, plan: Plan
) -> dict[Subset, list[CachedSample]]:
    """Samples are stored under a digest of their content, so a changed file is never served."""
    current = folder.cache / f"samples-{__version__}"
    store = current / digest_of([plan.model_dump(include=PREPROCESSING_FIELDS), ARRAYS])[:16]
    for outdated in set(folder.cache.glob("samples-*")) - {current}:
        shutil.rmtree(outdated)

    def slot(item: Item, finding: Finding) -> CachedSample:
        return CachedSample(store / _name(item, finding))

    def preprocess(item: Item) -> None:
        samples = list(read_samples(item.case, inventory.layout, settings.alignment))
        if stamp_of(item.case) != item.stamp:
            raise UserError(f"{item.case.path}: changed after it was checked. Run again.")
        for finding, sample in zip(item.findings, samples, strict=True):
            slot(item, finding).write(sample, plan, item.subset)

    missing = [
        item
        for item in inventory.items
        if not all(slot(item, finding).placement.exists() for finding in item.findings)
    ]
    if missing:
        in_parallel(preprocess, missing, f"Preprocessing {settings.name}")
    return {
        subset: [slot(item, finding) for item in inventory.of(subset) for finding in item.findings]
        for subset in SUBSETS
    }


def purge(inventory: Inventory, folder: SiteFolder) -> None:
    """Delete every copy of a sample that the site no longer has."""
    names = {_name(item, finding) for item in inventory.items for finding in item.findings}
    # A sample's placement goes first, since it says that the sample is whole.
    for path in sorted(folder.cache.glob("samples-*/*/*"), key=lambda file: file.suffix != ".json"):
        if path.name.partition(".")[0] not in names:
            path.unlink()


def _write(path: Path, array: Array) -> None:
    """Writes an array like `np.save`, whose error on a full disk has no errno to know it by."""
    with path.open("wb") as file:
        npy.write_array_header_1_0(file, npy.header_data_from_array_1_0(array))
        file.write(array.reshape(-1).data)


def _name(item: Item, finding: Finding) -> str:
    return digest_of([item.subset, finding.measured.content])[:32]


def _landmarks(labels: Array, coding: Coding) -> Array:
    """Picks voxels evenly over each label, so that a small organ is drawn as often as any."""
    where = np.flatnonzero(labels)
    values = labels.ravel()[where]
    landmarks = []
    for label in coding.present(values):
        voxels = where[coding.inside(values, label)]
        chosen = voxels[np.linspace(0, len(voxels) - 1, LANDMARKS_PER_LABEL).astype(int)]
        landmarks.append(np.column_stack(np.unravel_index(chosen, labels.shape)))
    return np.array(landmarks, np.int32).reshape(-1, LANDMARKS_PER_LABEL, labels.ndim)


def _box(bounds: list[tuple[int, int]]) -> Box:
    return tuple(slice(*pair) for pair in bounds)
