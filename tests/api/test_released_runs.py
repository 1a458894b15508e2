"""Folders as earlier releases wrote them, from generated images. Add to them, and never edit one.

Those of 0.2.0 lack only their reports and their sites' cached samples.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from ruamel.yaml import YAML

from locum.audit.facts import PlanFixed
from locum.audit.ledger import Ledger
from locum.metrics.masks import dice
from locum.views.mlflow.expected import expected
from locum.views.mlflow.tracking import tracking_uri
from mlflow import pyfunc
from tests.making import blob, facts, models, paired_site, read, slow_except, write

RELEASED = Path(__file__).parent / "released"
IMAGES = {"adapters": "volumes/new.nii.gz", "lwf": "pictures/new.png", "aclseg": "pictures/new.png"}


@pytest.fixture
def released(tmp_path, another_machine):
    another_machine()
    return shutil.copytree(RELEASED / "0.2.0", tmp_path / "released")


def is_as_released(mask, released, method, site, version):
    """Another processor may round one voxel the other way."""
    (file,) = (released / "masks" / method / f"{site}-{version}").iterdir()
    return np.count_nonzero(mask != read(file)) <= 1


def add_site(scenario, data):
    content = YAML().load(scenario)
    content["sites"].append({"name": "north", "data": str(data), "labels": {"lesion": 1}})
    YAML().dump(content, scenario)


def test_the_first_signed_run_verifies_rolls_back_and_predicts(locum, tmp_path):
    run = shutil.copytree(RELEASED / "format-1", tmp_path / "run")
    locum("audit", "verify", run)
    assert len(json.loads(locum("results", run, "--json").out)["versions"]) == 2
    locum("rollback", run, "--site", "east", "--reason", "To try it")
    assert json.loads(locum("status", run, "--json").out)["sites"]["east"]["version"] == 1

    image, truth = blob(12345, (32, 36))
    write(tmp_path / "new.png", image)
    locum("predict", run, tmp_path / "new.png", "--site", "east", "--out", tmp_path / "masks")
    assert dice(read(tmp_path / "masks/new.png") > 0, truth > 0) > 0.8


@pytest.mark.parametrize("method", slow_except(["adapters", "lwf"], IMAGES))
def test_a_run_verifies_gives_its_masks_rolls_back_and_takes_a_site(
    method, released, locum, tmp_path
):
    run, image = released / method, released / IMAGES[method]

    def serves(site, version):
        locum("predict", run, image, "--site", site, "--out", tmp_path / "masks", "--overwrite")
        mask = read(tmp_path / "masks" / image.name)
        return is_as_released(mask, released, method, site, version)

    assert "trusted key" in locum("audit", "verify", run, "--key", released / "public-key.pem").out
    assert serves("east", 2) and serves("west", 2)
    locum("rollback", run, "--site", "east", "--reason", "To try it")
    assert serves("east", 1)

    options = {"shape": (8, 12, 16)} if method == "adapters" else {"suffix": ".png"}
    add_site(released / f"{method}.yaml", paired_site(tmp_path / "north", seed=7, **options))
    locum("run", released / f"{method}.yaml", "--out", run)
    newest = facts(run, "version_trained")[-1]
    assert (newest.parent, newest.visited) == (2, ("east", "west", "north"))
    assert facts(run, "version_scored")[-1].dice > 0.5
    assert not facts(run, "data_amended") and serves("east", 1)
    key = locum("audit", "key").err.split()[-1]
    locum("audit", "verify", run, "--key", key, "--key", released / "public-key.pem")


def test_its_mlflow_models_load_before_and_after_a_sync(released, locum, monkeypatch):
    run, image = released / "adapters", released / IMAGES["adapters"]
    (stored,) = run.glob(f"artifacts/*/artifacts/model/data/models/{models(run)[1]}*")
    (mask,) = pyfunc.load_model(stored.parents[2]).predict(image, params={"site": "west"})
    assert is_as_released(mask, released, "adapters", "west", 2)
    locum("sync", run)
    assert "MLflow agrees" in locum("audit", "verify", run).out
    monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking_uri(run))
    (mask,) = pyfunc.load_model("models:/adapters@east").predict(image, params={"site": "east"})
    assert is_as_released(mask, released, "adapters", "east", 2)


def test_a_ct_plan_keeps_the_param_that_mlflow_has_for_it(released):
    ledger = Ledger.open(released / "adapters")
    window = {"low": -100.0, "high": 300.0, "mean": 40.0, "deviation": 50.0}
    stored = [json.loads(line)["fact"] for line in ledger.path.read_text().splitlines()]
    (planned,) = (fact for fact in stored if fact["kind"] == "plan_fixed")
    planned["plan"]["normalisation"] = [window]
    ledger.state.planned = PlanFixed.model_validate(planned)
    entry = next(entry for entry in ledger.entries if entry.fact.kind == "version_trained")
    params = expected(ledger.state, entry, "adapters").params
    assert params["plan.normalisation"] == str((window,))


def test_an_export_verifies(released, locum):
    found = locum("audit", "verify", released / "export", "--key", released / "public-key.pem").out
    assert "trusted key" in found and "cut off" not in found


def test_a_study_opens_and_takes_another_method(released, locum):
    study = released / "study"
    assert locum("results", study, "--csv").out == (study / "summary.csv").read_text()
    before = {run: models(run) for run in study.glob("runs/*")}
    locum("compare", released / "study.yaml", "--methods", "adapters,ewc,lwf", "--out", study)
    rows = json.loads(locum("results", study, "--json").out)["rows"]
    earlier = {row["method"] for row in rows if row["setting"]["locum"] == "0.2.0"}
    assert earlier == {"adapters", "ewc"}
    assert "lwf" in {row["method"] for row in rows}
    assert before == {run: models(run) for run in before}
