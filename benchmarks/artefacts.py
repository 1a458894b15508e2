"""The hippocampus at four simulated sites, with faults that no augmentation of Locum's imitates."""

import csv
import json
import os
from collections.abc import Callable
from pathlib import Path

import nibabel
import numpy as np
from numpy.random import Generator
from scipy import ndimage

from benchmarks.harness import WORK
from locum.imaging.geometry import Array
from locum.scenario.loading import shipped_scenarios


def ghosts(image: Array, random: Generator) -> Array:
    """From motion: every third line of k-space is weaker, and out of phase."""
    spectrum = np.fft.fft(image, axis=1)
    spectrum[:, 1::3] *= 0.5 * np.exp(1j * random.uniform(-1, 1))
    return np.abs(np.fft.ifft(spectrum, axis=1))


def stripes(image: Array, random: Generator) -> Array:
    """From a spike in k-space: a plane wave."""
    phase = np.tensordot(random.uniform(0.5, 1.5, 3), np.indices(image.shape), 1)
    return image + image.std() * np.sin(phase + random.uniform(0, 2 * np.pi))


def halos(image: Array, random: Generator) -> Array:
    """From a reconstruction that sharpens edges and removes most contrast between regions."""
    return image - random.uniform(0.8, 0.95) * (ndimage.gaussian_filter(image, 1.5) - image.mean())


def plain(image: Array, random: Generator) -> Array:
    return image


EFFECTS: tuple[Callable[[Array, Generator], Array], ...] = (plain, ghosts, stripes, halos)


def scenario_with_artefacts() -> Path:
    folder, source = WORK / "data" / "artefacts", Path(os.environ["LOCUM_DATA"], "hippocampus")
    if (scenario := folder / "scenario.yaml").exists():
        return scenario
    table = shipped_scenarios()["hippocampus"].with_name("hippocampus-patients.csv")
    patients = {it["case"]: it["patient"] for it in csv.DictReader(table.read_text().splitlines())}
    everyone, random = sorted(set(patients.values())), np.random.default_rng(0)
    rows = {effect.__name__: ["image,mask,patient"] for effect in EFFECTS}
    folder.mkdir(parents=True, exist_ok=True)
    for path in sorted(source.glob("imagesTr/[!.]*.nii.gz")):
        patient, scan = patients[path.name.partition(".")[0]], nibabel.load(path)
        effect = EFFECTS[everyone.index(patient) % len(EFFECTS)]
        changed = effect(scan.get_fdata(), random).astype(np.float32)
        nibabel.save(nibabel.Nifti1Image(changed, scan.affine), folder / path.name)
        rows[effect.__name__].append(f"{path.name},{source / 'labelsTr' / path.name},{patient}")
    for name, lines in rows.items():
        (folder / f"{name}.csv").write_text("\n".join(lines))
    sites = [{"name": it, "data": f"{it}.csv", "labels": {"hippocampus": [1, 2]}} for it in rows]
    scenario.write_text(json.dumps({"name": "artefacts", "labels": "hippocampus", "sites": sites}))
    return scenario
