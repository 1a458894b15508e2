"""The papers' scenarios, on small generated folders that are laid out like the real data sets."""

import json

import numpy as np
import pytest

from locum.methods.scenario import load
from locum.sim.preflight import preflight
from tests.making import blob, paired_site, radiotherapy_site, slow_except, write

ORGANS = ["SpinalCord", "Lung_R", "Lung_L", "Heart", "Esophagus"]
ORDERS = {
    "paper-prostate": "ucl i2cvb isbi decathlon",
    "paper-prostate-b": "isbi ucl decathlon i2cvb",
    "paper-hippocampus": "harp dryad decathlon",
    "paper-cardiac": "siemens philips",
    "paper-cardiac-b": "philips siemens",
    "paper-thorax-a": "spinal-cord right-lung left-lung heart oesophagus",
    "paper-thorax-b": "oesophagus heart left-lung right-lung spinal-cord",
    "paper-thorax-c": "left-lung right-lung spinal-cord heart oesophagus",
}
QUICK = ["paper-prostate", "paper-hippocampus", "paper-cardiac"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("papers")
    seeds = iter(range(50_000, 60_000))
    for index in range(1, 7):
        for site, values in (("UCL", [1]), ("I2CVB", [1]), ("RUNMC", [1, 2])):
            image, mask = blob(next(seeds), values=values)
            write(root / f"prostate/{site}/Case0{index}.nii.gz", image)
            write(root / f"prostate/{site}/Case0{index}_segmentation.nii.gz", mask)
        for task, name in (
            ("Task05_Prostate", "prostate_0"),
            ("Task04_Hippocampus", "hippocampus_00"),
        ):
            image, mask = blob(next(seeds), values=[1, 2])
            channels = np.stack([image, image // 2]) if "Prostate" in task else image
            write(root / task / f"imagesTr/{name}{index}.nii.gz", channels)
            write(root / task / f"labelsTr/{name}{index}.nii.gz", mask)
        image, mask = blob(next(seeds), values=[1, 2, 3])
        stem = f"mnms/Training/Labeled/X{index}/X{index}_sa"
        write(root / f"{stem}.nii.gz", np.stack([image, image // 2, image[::-1]]))
        write(root / f"{stem}_gt.nii.gz", np.stack([mask, 0 * mask, mask[::-1]]))
    (root / "Task05_Prostate/dataset.json").write_text('{"modality": {"0": "T2", "1": "ADC"}}')
    vendors = "".join(f"{i},X{i},{'AB'[i % 2]}\n" for i in range(1, 7))
    (root / "mnms/information.csv").write_text(f",External code,Vendor\n{vendors}")
    paired_site(root / "harp", 3, seed=1)
    paired_site(root / "dryad", 3, seed=2, values=[1, 2, 3])
    radiotherapy_site(root / "lctsc/train", ORGANS, count=15, seed=3, Modality="CT")
    radiotherapy_site(root / "lctsc/test", ORGANS, count=3, seed=4, Modality="CT")
    return root


@pytest.mark.parametrize("name", slow_except(QUICK, ORDERS))
def test_a_papers_scenario_runs_in_its_order(name, data, locum, tmp_path, monkeypatch):
    monkeypatch.setenv("LOCUM_DATA", str(data))
    assert preflight(load(name), tmp_path / "survey").recipe.steps == 250 * 250
    short = ["training.steps=2", "plan.width=4", "training.batch_size=1"]
    short.append("plan.patch=[32, 32]" if "thorax" in name else "method=sequential")
    locum("run", name, "--out", tmp_path / "run", *(f"--set={override}" for override in short))
    versions = json.loads(locum("results", tmp_path / "run", "--json").out)["versions"]
    assert [version["trained_at"] for version in versions] == ORDERS[name].split()
    if "thorax" in name:
        assert [len(scores) for scores in versions[-1]["labels"].values()] == [1, 1, 1, 1, 1, 5]
