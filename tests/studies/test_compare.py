import csv
import json
import sys
from importlib.metadata import EntryPoint

import psutil
import pytest

from locum.audit.ledger import Ledger
from locum.methods.registry import METHODS
from locum.methods.visiting import Visitor
from locum.views.mlflow.tracking import tracking_uri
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
    assert sorted(run.data.metrics["final_dice"] for run in tracked) == sorted(
        float(row["final_dice"]) for row in runs
    )

    (row,) = (
        row
        for row in runs
        if (row["method"], row["order"], row["seed"]) == ("ewc strength=1", "a b", "1")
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
        {run.name: models(run) for run in tmp_path.glob(f"{runtime}/runs/*")}
        for runtime in ("local", "ray")
    )
    assert local == ray and len(ray) == 2
    assert not psutil.wait_procs(set(psutil.Process().children(recursive=True)) - before, 10)[1]


def rows_of(study):
    """Final Dice by name, if the table, its files and MLflow agree."""
    runs = list(csv.DictReader((study / "runs.csv").read_text().splitlines()))
    rows = {row["method"]: float(row["final_dice"]) for row in runs}
    client = MlflowClient(tracking_uri(study))
    tracked = client.search_runs([client.get_experiment_by_name("trial-study").experiment_id])
    named = {run.info.run_name: run.data.metrics["final_dice"] for run in tracked}
    assert named == {f"{name}, seed 0": dice for name, dice in rows.items()}
    assert len(runs) == len(tracked) == (study / "summary.tex").read_text().count(" & 1 & ")
    return rows


def test_a_study_only_grows_and_names_what_tells_its_runs_apart(scenario, tmp_path, locum):
    study = tmp_path / "study"
    command = ("compare", scenario, "--out", study, "--methods")
    locum(*command, "sequential,ewc", mlflow=True)
    first = rows_of(study)
    locum(*command, "ewc", "--set", "training.steps=3")
    locum(*command, "independent,sequential")
    locum(*command, "sequential", mlflow=True)
    rows = rows_of(study)
    assert rows.keys() == {
        *(f"{name} training.steps=6" for name in ("sequential", "ewc", "independent")),
        "ewc training.steps=3",
    }
    assert first == {name: rows[f"{name} training.steps=6"] for name in first}
    assert len((study / "pairs.csv").read_text().splitlines()) == 1 + 3


PLUG_IN = """
from torch import nn
from locum.learning.training import Stage
from locum.methods.sequential import Sequential

class OwnNetwork(Sequential):
    def network(self, plan, tasks, site):
        return nn.Conv2d(1, 2, 3, padding=1)

class OwnLoss(Sequential):
    def stages(self, network, visit):
        def loss(batch):
            return visit.task_loss(network, batch) + 0.1 * next(network.parameters()).sum()
        return [Stage(list(network.parameters()), loss)]
"""


def test_a_subclass_is_never_handed_another_methods_work(scenario, tmp_path, locum, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    for name in ("OwnNetwork", "OwnLoss"):
        entry = EntryPoint(name.lower(), f"plug_in:{name}", "locum.methods")
        monkeypatch.setitem(METHODS.installed, entry.name, entry)
    for source in (PLUG_IN, PLUG_IN.replace("0.1 *", "-0.5 *")):
        (tmp_path / "plug_in.py").write_text(source)
        monkeypatch.delitem(sys.modules, "plug_in", raising=False)
        methods = ("--methods", "sequential,ownnetwork,ownloss")
        locum("compare", scenario, *methods, "--out", tmp_path / "study")
    firsts = [
        models(run)[0] for name in ("seq", "ownloss") for run in tmp_path.glob(f"*/runs/{name}*")
    ]
    assert len(set(firsts)) == len(firsts) == 3


def test_folds_test_every_patient_once_and_compare_methods_by_patient(tmp_path, locum):
    sites = [
        {
            "name": name,
            "data": paired_site(tmp_path / name, 9, seed=seed, suffix=".png", invert=seed),
        }
        for seed, name in enumerate("ab")
    ]
    scenario, study = scenario_file(tmp_path, sites), tmp_path / "study"
    locum("compare", scenario, "--methods", "sequential,independent", "--folds", 3, "--out", study)
    splits = [json.loads(path.read_text()) for path in study.glob("sites/*/sites/a/split.json")]
    assert sorted(name for split in splits for name in split["cases"]["test"]) == [
        f"case{index}" for index in range(9)
    ]
    found = json.loads(locum("results", study, "--json").out)
    (pair,) = found["pairs"]
    assert (pair["first"], pair["verdict"], found["rows"][0]["runs"]) == (
        "independent",
        "better",
        3,
    )
    assert sum(pair["interval"]) / 2 == pytest.approx(pair["difference"]["mean"], abs=1e-6)
    assert json.loads((study / "tests.json").read_text())["tests"][0]["patients"] == 18
