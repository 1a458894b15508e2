"""Runs as earlier releases wrote them. Add a folder for each new format, and never edit one."""

import json
import shutil
from pathlib import Path

import pytest

from locum.learning.scores import dice
from tests.making import blob, read, write

RELEASED = sorted((Path(__file__).parent / "released").iterdir())


@pytest.mark.parametrize("released", RELEASED, ids=lambda folder: folder.name)
def test_it_verifies_rolls_back_and_predicts(released, locum, tmp_path):
    run = shutil.copytree(released, tmp_path / "run")
    locum("audit", "verify", run)
    assert len(json.loads(locum("results", run, "--json").out)["versions"]) == 2
    locum("rollback", run, "--site", "east", "--reason", "To try it")
    assert json.loads(locum("status", run, "--json").out)["sites"]["east"]["version"] == 1

    image, truth = blob(12345, (32, 36))
    write(tmp_path / "new.png", image)
    locum("predict", run, tmp_path / "new.png", "--site", "east", "--out", tmp_path / "masks")
    assert dice(read(tmp_path / "masks/new.png") > 0, truth > 0) > 0.8
