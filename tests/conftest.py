import io
import os
import shutil
from contextlib import nullcontext, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import pytest
import torch
from hypothesis import settings

from locum.cli.app import main
from tests.making import paired_site, scenario_file

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")
# The tests run side by side, and threads that wait for each other's core are very slow.
torch.set_num_threads(1)
os.environ["OMP_NUM_THREADS"] = "1"


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


def _locum(*arguments, expect=0, mlflow=False):
    """MLflow takes seconds to start, so it follows only the commands of tests that look at it."""
    with (
        nullcontext() if mlflow else patch("locum.views.mlflow.follower._start", nullcontext),
        redirect_stdout(io.StringIO()) as out,
        redirect_stderr(io.StringIO()) as err,
        pytest.raises(SystemExit) as stop,
    ):
        main([str(argument) for argument in arguments])
    outcome = Outcome(stop.value.code, out.getvalue(), err.getvalue())
    assert outcome.code == expect, outcome.err
    return outcome


@pytest.fixture(scope="session", autouse=True)
def _own_configuration(tmp_path_factory):
    os.environ["LOCUM_CONFIG"] = str(tmp_path_factory.mktemp("configuration"))
    os.environ.pop("MLFLOW_TRACKING_URI", None)


@pytest.fixture
def another_machine(tmp_path, monkeypatch):
    """Call it to lose the key and the heads."""
    return lambda: monkeypatch.setenv("LOCUM_CONFIG", str(tmp_path / "another machine"))


@pytest.fixture(scope="session")
def locum():
    """Runs a command, and checks its exit code."""
    return _locum


@pytest.fixture(scope="session")
def real_data():
    if not (folder := os.environ.get("LOCUM_DATA")):
        pytest.skip("LOCUM_DATA does not name the folder with the real scans")
    return Path(folder)


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """A run that tests only read. The third site's contrast is inverted, so others refuse it."""
    folder = tmp_path_factory.mktemp("finished")
    sites = [
        {
            "name": name,
            "joins": f"2024-0{seed + 1}-01",
            "data": paired_site(folder / name, 10, seed=seed, suffix=".png", invert=name == "west"),
        }
        for seed, name in enumerate(["north", "south", "west"])
    ]
    keys = {"method": "sequential", "gate": {"max_dice_drop": 0.2}}
    _locum("run", scenario_file(folder, sites, **keys), "--out", folder / "run", mlflow=True)
    return folder


@pytest.fixture
def run(finished, tmp_path):
    """A copy of that run, which a test may change."""
    return shutil.copytree(finished / "run", tmp_path / "my run")
