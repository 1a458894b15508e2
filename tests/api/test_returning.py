"""What a site serves after it goes back to an earlier version, among three that improve."""

import csv
import shutil

import pytest

from locum.audit.ledger import Ledger
from tests.making import paired_site, read, scenario_file


@pytest.fixture(scope="module")
def trained(tmp_path_factory, locum):
    folder = tmp_path_factory.mktemp("returning")
    sites = [
        {"name": name, "data": paired_site(folder / name, 16, seed=seed, suffix=".png")}
        for seed, name in enumerate("abc")
    ]
    training = {"steps": 2, "learning_rate": 0.012}
    scenario = scenario_file(
        folder, sites, method="sequential", training=training, gate={"min_dice": 0}
    )
    locum("run", scenario, "--out", folder / "run")
    site = Ledger(folder / "run").state.sites["a"]
    first, second, third = (site.scores[number].validation["lesion"] for number in (1, 2, 3))
    assert site.has_served == {1, 2, 3} and first + 0.05 < second < third - 0.05
    return folder / "run"


@pytest.fixture
def run(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "run")


def test_a_release_takes_no_label_from_a_version_that_was_served(run, trained, locum):
    order = ("--site", "a", "--reason", "doubt")
    locum("rollback", run, "--to", 1, *order)
    locum("release", run, *order)
    assert Ledger(run).state.sites["a"].version == 3
    locum("rollback", run, *order)
    locum("predict", run, trained.parent / "a/images/case1.png", "--site", "a", "--out", run / "m")
    assert Ledger(run).state.sites["a"].version == 2 and read(run / "m/case1.png").any()


def test_a_recalled_version_lends_no_calibration_to_a_worse_one(run, trained, locum):
    locum("recall", run, "--version", 3, "--reason", "doubt")
    locum("predict", run, trained.parent / "a/images", "--site", "a", "--out", run / "m")
    rows = list(csv.DictReader((run / "m/predictions.csv").read_text("utf-8-sig").splitlines()))
    assert len(rows) == 16 and not any(row["expected_dice"] for row in rows)
