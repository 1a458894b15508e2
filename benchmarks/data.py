"""The benchmarks' one-site scenarios, and the generated scans among them."""

import json
import os
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from benchmarks.harness import WORK
from locum.clients.inventory import Inventory
from locum.methods.scenario import load
from locum.scenario.loading import shipped_scenarios
from locum.sim.preflight import preflight
from locum.support.files import replacing

CT_SHAPE = (150, 512, 512)
CT_COUNT = 10
HEAD_AND_NECK = ["Brainstem", "SpinalCord", "LeftParotid", "RightParotid", "Mandible"]
HEART = {"cavity": 1, "myocardium": 2}


def scenario(name: str) -> Path:
    labels, site = _site(name)
    path = WORK / f"{name}.yaml"
    with replacing(path) as draft:
        draft.write_text(
            json.dumps(
                {
                    "name": name,
                    "labels": labels,
                    "sites": [{"name": "site", "fewest_validation": 0, **site}],
                }
            )
        )
    return path


@cache
def inventory(name: str) -> Inventory:
    """The cases and their split, which nnU-Net gets too."""
    return preflight(load(scenario(name)), WORK / "surveys" / name).inventories["site"]


def _site(name: str) -> tuple[list[str], dict[str, Any]]:
    if name == "ct":
        return ["liver", "spine"], {"data": _cts(), "labels": {"liver": 1, "spine": 2}}
    if name.startswith("small"):
        return ["lesion"], {"data": _small_cases(int(name.removeprefix("small")))}
    root = os.environ["LOCUM_DATA"]
    if name == "hippocampus":
        patients = shipped_scenarios()["hippocampus"].with_name("hippocampus-patients.csv")
        return ["anterior", "posterior"], {"data": f"{root}/hippocampus", "patient": str(patients)}
    if name == "headneck":
        return HEAD_AND_NECK, {"data": f"{root}/headneck"}
    assert name == "acdc"
    return ["cavity", "myocardium"], {"data": f"{root}/heart/acdc", "labels": HEART}


def _cts() -> str:
    """Torsos of ellipses on a table, with a CT's size, spacing, noise and share of air."""
    folder = WORK / "data" / "ct"
    for index in range(CT_COUNT):
        if (folder / "labels" / f"case{index}.nii.gz").exists():
            continue
        random = np.random.default_rng(index)
        pixel, thickness = random.uniform(0.7, 0.95), random.uniform(2, 3)
        z, y, x = (
            ((np.arange(size) - size / 2) * step).astype(np.float32).reshape(-1, *[1] * (2 - axis))
            for axis, (size, step) in enumerate(
                zip(CT_SHAPE, (thickness, pixel, pixel), strict=True)
            )
        )
        wide, deep, liver = (
            random.uniform(150, 175),
            random.uniform(100, 125),
            random.uniform(55, 75),
        )
        image, mask = np.full(CT_SHAPE, -1000, np.int16), np.zeros(CT_SHAPE, np.uint8)
        for inside, density, label in (
            ((np.abs(y - deep - 12) < 5) & (np.abs(x) < 170), 200, 0),
            ((x / wide) ** 2 + (y / deep) ** 2 < 1, -90, 0),
            ((x / wide) ** 2 + (y / deep) ** 2 < 0.8, 30, 0),
            (((np.abs(x) - 70) / 50) ** 2 + (y / 70) ** 2 + ((z - 120) / 90) ** 2 < 1, -820, 0),
            ((x + 50) ** 2 + (y + 5) ** 2 + (z + 40) ** 2 < liver**2, 100, 1),
            (x**2 + (y - 0.65 * deep) ** 2 < 18**2, 450, 2),
        ):
            where = np.broadcast_to(inside, CT_SHAPE)
            image[where], mask[where] = density, label
        image += (15 * random.standard_normal(CT_SHAPE, np.float32)).astype(np.int16)
        _write(folder, index, image, mask, (pixel, pixel, thickness))
    return str(folder)


def _small_cases(count: int) -> str:
    folder = WORK / "data" / f"small{count}"
    for index in range(count):
        if not (folder / "labels" / f"case{index}.nii.gz").exists():
            random = np.random.default_rng(index)
            offsets = np.indices((48, 64, 64)).T - random.uniform(16, 32, 3)
            mask = (random.uniform(6, 12) > np.linalg.norm(offsets, axis=-1).T).astype(np.uint8)
            image = random.normal(300 + 200.0 * mask, 60).astype(np.int16)
            _write(folder, index, image, mask, (1, 1, 1))
    return str(folder)


def _write(folder: Path, index: int, image: Any, mask: Any, spacing: tuple[float, ...]) -> None:
    for part, array in (("images", image), ("labels", mask)):
        volume = sitk.GetImageFromArray(array)
        volume.SetSpacing(spacing)
        with replacing(folder / part / f"case{index}.nii.gz") as draft:
            sitk.WriteImage(volume, draft)
