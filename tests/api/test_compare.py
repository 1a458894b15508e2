import csv
import json

import psutil
import pytest

from locum.audit.ledger import Ledger
from locum.methods.visiting import Visitor
from locum.reporting.tracking import tracking_uri
from mlflow import MlflowClient
from tests.making import models, paired_site, scenario_file


@pytest.fixture
def scenario(tmp_path):
    sites = [
        {"name": name, "data": paired_site(tmp_path / name, seed=seed, suffix=".png", shape=shape)}
        for seed, (name, shape) in enumerate([("a", (32, 36)), ("b", (50, 60))])
    ]
    return scenario_file(tmp_path, sites, training={"steps": 6}, plan={"width": 4})


def test_a_study_shares_work_resumes_and_equals_single_runs(scenario, tmp_path, locum, monkeypatch):
    visits, train = [], Visitor.train

    def counted(visitor, **options):
        visits.append(visitor)
        if len(visits) == 5:
            raise KeyboardInterrupt
        return train(visitor, **options)

    monkeypatch.setattr(Visitor, "train", counted)
    study = tmp_path / "study"
    command = ("compare", scenario, "--methods", "sequential,ewc,independent", "--out", study)
    command += ("--grid", "ewc.strength=1,1e9", "--orders", "all", "--seeds", 2)
    locum(*command, expect=130)
    assert "runs are unfinished" in locum("results", study).out
    table = locum(*command, mlflow=True).out
    # Per seed, each site from scratch once, and three second visits in each order.
    assert len(visits) - 1 == 2 * (2 + 3 * 2)
    assert table.count("ewc strength=") == 2 and table.count(" * ") == 3

    runs = list(csv.DictReader((study / "runs.csv").read_text().splitlines()))
    assert len(runs) == 16 and all(row["fwt"] for row in runs)
    assert len({Ledger(study / "runs" / row["run"]).state.plan for row in runs}) == 1
    client = MlflowClient(tracking_uri(study))
    tracked = client.search_runs([client.get_experiment_by_name("trial-study").experiment_id])
    assert sorted(it.data.metrics["final_dice"] for it in tracked) == sorted(
        float(it["final_dice"]) for it in runs
    )

    (row,) = (
        it
        for it in runs
        if (it["method"], it["order"], it["seed"]) == ("ewc strength=1", "a b", "1")
    )
    settings = ("--set", "method={name: ewc, strength: 1}", "--set", "seed=1")
    locum("run", scenario, "--out", tmp_path / "run", *settings)
    assert models(tmp_path / "run") == models(study / "runs" / row["run"])
    locum("audit", "verify", study / "runs" / row["run"])


def test_a_setting_that_diverges_spares_the_others(scenario, tmp_path, locum):
    options = ("--methods", "sequential", "--grid", "training.learning_rate=1e30,0.01")
    assert (
        "1 of 2 runs failed"
        in locum("compare", scenario, *options, "--out", tmp_path / "s", expect=1).err
    )
    (row,) = json.loads(locum("results", tmp_path / "s", "--json").out)["rows"]
    assert row["entrant"] == "sequential training.learning_rate=0.01"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--methods", "ewk"), "Did you mean 'ewc'?"),
        (("--methods", "ewc,rehearsal"), "is missing from the 'shares' of a, b"),
        (("--methods", "ewc", "--grid", "ewc.strenght=1,2"), "Did you mean 'strength'?"),
        (("--methods", "ewc", "--grid", "method.hedas=shared"), "Did you mean 'method.heads'?"),
        (("--methods", "ewc", "--grid", "rw.strength=1"), "The section is one of"),
        (("--methods", "ewc", "--grid", "ewc.split=0,9"), "method.split: is 9"),
        (("--orders", "a,a"), "does not name each training site once"),
        (("--seeds", 99_999), "over 10000 runs"),
    ],
)
def test_mistakes_are_refused_before_any_run(scenario, tmp_path, locum, options, message):
    assert message in locum("compare", scenario, *options, "--out", tmp_path / "s", expect=2).err
    assert not (tmp_path / "s/runs").exists()


@pytest.mark.slow
def test_ray_gives_the_same_models_and_leaves_no_process(scenario, tmp_path, locum):
    before = set(psutil.Process().children(recursive=True))
    for runtime in ("local", "ray"):
        locum(
            "compare",
            scenario,
            "--methods",
            "mib,rw",
            "--runtime",
            runtime,
            "--out",
            tmp_path / runtime,
        )
    local, ray = (
        {it.name: models(it) for it in tmp_path.glob(f"{it}/runs/*")} for it in ("local", "ray")
    )
    assert local == ray and len(ray) == 2
    assert not psutil.wait_procs(set(psutil.Process().children(recursive=True)) - before, 10)[1]
