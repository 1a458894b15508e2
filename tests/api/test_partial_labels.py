"""Labels that some cases lack, voxels that nobody annotated, and labels that overlap."""

import json

import numpy as np
import pytest
import torch
from scipy.ndimage import binary_erosion

from locum.api.record import results
from locum.imaging.formats import read_scan
from locum.learning.loss import overlap_loss, segmentation_loss
from tests.making import blob, drawn, read, scenario_file, write, write_series


@pytest.mark.parametrize(("loss", "ignored"), [(segmentation_loss, 3), (overlap_loss, 4)])
def test_neither_an_unknown_label_nor_an_ignored_voxel_is_taught_as_background(loss, ignored):
    labels = torch.tensor([[0, 1, ignored]], dtype=torch.uint8)

    def pull(known):
        logits = torch.zeros(1, 3, 3, requires_grad=True)
        loss(logits, labels, (1, 2), known=known).backward()
        return logits.grad[0]

    assert pull(torch.tensor([[True, True, True]]))[2, 0] > 0
    partial = pull(torch.tensor([[True, True, False]]))
    assert partial[2, 0] <= 0 < partial[1, 0] and not partial[:, 2].any()


def test_cases_that_lack_a_label_neither_unteach_it_nor_score_it(tmp_path, locum):
    for index in range(16):
        image, mask = blob(index, (32, 36), [1, 2])
        write(tmp_path / f"a/images/c{index}.png", image)
        write(tmp_path / f"a/labels/c{index}.png", mask * ((mask == 1) | (index % 3 == 0)))
    site = {"name": "a", "data": "a", "labels": {"x": 1, "y": 2}, "absent": "unknown"}
    scenario = scenario_file(tmp_path, [site], labels=["x", "y"], training={"steps": 80})
    locum("run", scenario, "--out", tmp_path / "run")
    (version,) = results(tmp_path / "run").versions
    assert version.labels["a"]["y"] > 0.85
    assert version.details["a"]["y"]["cases"] < version.details["a"]["x"]["cases"]


def nested(seed):
    image, mask = blob(seed, (32, 36))
    core = binary_erosion(mask, iterations=2)
    return image + 60 * core.astype(np.uint8), mask + core


def test_regions_train_at_two_sites_and_are_written_overlapping(tmp_path, locum, monkeypatch):
    monkeypatch.chdir(tmp_path)
    regions = {"background": 0, "whole": [1, 2], "core": 2, "ignore": 3}
    for seed in range(12):
        image, mask = nested(seed)
        mask[:, 10:] = np.where(seed % 2, 3, mask[:, 10:])
        folder = tmp_path / "ab"[seed // 6]
        write(folder / f"imagesTr/c{seed}_0000.png", image)
        write(folder / f"labelsTr/c{seed}.png", mask)
        (folder / "dataset.json").write_text(json.dumps({"labels": regions}))
    locum("init", "a", "b")
    refusal = locum("check", "scenario.yaml", "--set", "method=mib", expect=2).err
    assert "mib cannot learn labels that overlap" in refusal
    locum("run", "scenario.yaml", "--out", "run", "--set", "training.steps=80")
    assert min(results(tmp_path / "run").versions[1].labels["a"].values()) > 0.85

    image, truth = nested(99)
    locum("predict", "run", write(tmp_path / "new.png", image), "--site", "b", "--out", "masks")
    whole, core = (read(f"masks/new/{name}.png") > 0 for name in ("whole", "core"))
    assert (whole == (truth > 0)).mean() > 0.98 and (core == (truth == 2)).mean() > 0.98
    assert (whole & core).sum() > 0.8 * (truth == 2).sum()
    series = write_series(tmp_path / "series", image[None])
    locum("predict", "run", tmp_path / "series", "--site", "b", "--out", "seg", "--dicom-seg")
    stored = drawn(read_scan(series), next((tmp_path / "seg").glob("*.dcm")))
    assert np.array_equal(stored["whole"][0], whole) and np.array_equal(stored["core"][0], core)
