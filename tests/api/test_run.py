import json
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from filelock import FileLock

from locum.audit.ledger import Ledger
from locum.clients.client import SiteClient
from locum.sim import grid
from tests.making import (
    blob,
    facts,
    models,
    radiotherapy_site,
    read,
    scenario_file,
    sites_in,
    write,
)


def test_the_model_learns_forgets_and_is_refused(finished, locum):
    results = json.loads(locum("results", finished / "run", "--json").out)
    status = json.loads(locum("status", finished / "run", "--json").out)["sites"]
    lineage = [
        (version["version"], version["parent"], version["trained_at"])
        for version in results["versions"]
    ]
    assert lineage == [(1, None, "north"), (2, 1, "south"), (3, 2, "west")]
    assert results["summary"]["visit_dice"] > 0.85
    assert results["summary"]["bwt"] < -0.3
    serving = [(site["version"], site["pinned"]) for site in status.values()]
    assert serving == [(2, 0), (2, 0), (3, 0)]
    refusal = (
        r"north refused version 3: Dice changed by -0\.[3-9]\d\d from version 2, in 8 patients"
    )
    assert re.search(refusal, locum("audit", "log", finished / "run").out)


def test_reported_dice_is_that_of_predicts_masks(tmp_path, locum):
    for index in range(10):
        image, mask = blob(index, (9, 20 + index, 30), values=[3, 8])
        image[:, :1] = 0
        geometry = {"spacing": (1, 1 + index / 10, 2), "direction": (0, 1, 0, -1, 0, 0, 0, 0, 1)}
        write(tmp_path / f"a/images/c{index}.nii.gz", image, **geometry)
        mask.flat[np.flatnonzero(mask)[:: 5 + index]] = 0  # So that no mask can be matched exactly.
        write(tmp_path / f"a/labels/c{index}.nii.gz", mask, **geometry)
    site = {"name": "a", "data": "a", "labels": {"x": 8, "z": 3}}
    scenario = scenario_file(tmp_path, [site], labels=["x", "y", "z"], gate=False)
    locum("run", scenario, "--out", tmp_path / "run")
    locum(
        "predict", tmp_path / "run", tmp_path / "a/images", "--site", "a", "--out", tmp_path / "m"
    )

    tested = json.loads((tmp_path / "run/sites/a/split.json").read_text())["cases"]["test"]
    expected = {"x": 0, "z": 0}
    for name in tested:
        predicted, true = (
            read(tmp_path / folder / f"{name}.nii.gz") for folder in ("m", "a/labels")
        )
        for label, ours, theirs in (
            ("x", predicted == 1, true == 8),
            ("z", predicted == 3, true == 3),
        ):
            expected[label] += 2 * (ours & theirs).sum() / (ours.sum() + theirs.sum()) / len(tested)
    (version,) = json.loads(locum("results", tmp_path / "run", "--json").out)["versions"]
    assert version["labels"]["a"] == pytest.approx(expected, abs=1e-12)
    assert 0.3 < version["dice"]["a"] < 1


@pytest.mark.slow
def test_a_failed_then_extended_run_ends_with_the_same_models(tmp_path, locum, monkeypatch):
    sites = sites_in(tmp_path, "abc")
    locum("run", scenario_file(tmp_path, sites), "--out", tmp_path / "unbroken")

    def exhausted(site, request, model):
        raise torch.OutOfMemoryError("CUDA out of memory")

    command = ("run", scenario_file(tmp_path, sites[:2]), "--out", tmp_path / "broken")
    with monkeypatch.context() as patch:
        patch.setattr(SiteClient, "score", exhausted)
        assert "Site 'a' ran out of memory" in locum(*command, expect=1).err
    locum(*command)
    scenario_file(tmp_path, sites)
    locum(*command)
    assert models(tmp_path / "broken") == models(tmp_path / "unbroken")
    assert len(set(models(tmp_path / "broken"))) == 3
    entries = len(Ledger(tmp_path / "broken").entries)
    locum(*command)
    assert len(Ledger(tmp_path / "broken").entries) == entries


def test_a_site_may_leave_or_only_evaluate(tmp_path, locum):
    a, b, c = sites_in(tmp_path, "abc")
    a |= {"joins": "2024-01-01", "leaves": "2024-03-01"}
    sites = [c | {"joins": "2024-04-01"}, a, b | {"joins": "2024-02-01", "trains": False}]
    locum("run", scenario_file(tmp_path, sites), "--out", tmp_path / "run")
    results = json.loads(locum("results", tmp_path / "run", "--json").out)
    last = results["versions"][-1]
    assert [version["trained_at"] for version in results["versions"]] == ["a", "c"]
    assert last["dice"]["a"] is None and last["dice"]["b"] > 0.5
    assert results["summary"]["partial"]["final_dice"] == last["dice"]["c"]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("training.steps=31", "training.steps was 30 and is now 31"),
        ("sites.south.joins=2023-01-01", "sites.south.joins was 2024-02-01"),
        ("sites.west.name=east", "site 'west' was removed"),
    ],
)
def test_the_past_cannot_be_changed(finished, run, locum, override, message):
    outcome = locum("run", finished / "scenario.yaml", "--out", run, "--set", override, expect=2)
    assert message in outcome.err
    assert (run / "ledger.jsonl").read_bytes() == (finished / "run/ledger.jsonl").read_bytes()


def test_a_lost_split_is_refused(finished, run, locum):
    (run / "sites/west/split.json").unlink()
    outcome = locum("run", finished / "scenario.yaml", "--out", run, expect=2)
    assert "split.json: is missing" in outcome.err


def test_every_site_is_checked_before_any_trains(tmp_path, locum):
    sites = sites_in(tmp_path, "abcd")
    for path in (tmp_path / "b/images").iterdir():
        write(path, np.stack([read(path), read(path) // 2, read(path) // 3], axis=-1))
    (tmp_path / "c/labels/case1.png").unlink()
    for index in range(5):
        write(
            tmp_path / f"d/images/case{index}.png",
            read(tmp_path / f"a/images/case{(index + 1) % 5}.png"),
        )
    errors = locum("run", scenario_file(tmp_path, sites), "--out", tmp_path / "run", expect=2).err
    assert "site 'b' has 3 channels, and the model takes 1" in errors
    assert "case1.png: has no mask" in errors
    assert "in training at 'a'" in errors
    assert not (tmp_path / "run/ledger.jsonl").exists()


def test_a_diverged_model_is_never_served_and_never_travels_on(tmp_path, locum, monkeypatch):
    train = SiteClient.train

    def diverging_at_b(site, request, model):
        recipe = request.recipe.model_copy(update={"learning_rate": 1e30})
        wild = request.model_copy(update={"recipe": recipe})
        return train(site, wild if site.settings.name == "b" else request, model)

    run = tmp_path / "run"
    command = ("run", scenario_file(tmp_path, sites_in(tmp_path)), "--out", run)
    with monkeypatch.context() as patch:
        patch.setattr(SiteClient, "train", diverging_at_b)
        assert "diverged at 'b'" in locum(*command, expect=1).err
    parents = [(fact.site, fact.parent) for fact in facts(run, "version_trained")]
    assert parents == [("a", None), ("c", 1)]
    assert len(list(run.glob("models/*.*"))) == 2
    assert "Lost visits: b (training diverged)" in locum(*command).out
    assert "Lost visits" not in locum(*command, "--repeat", "b").out


def test_a_folder_in_use_or_with_other_files_is_left_alone(finished, run, locum):
    with FileLock(run / ".run.lock"):
        assert "in use" in locum("run", finished / "scenario.yaml", "--out", run, expect=2).err
    outcome = locum("run", finished / "scenario.yaml", "--out", finished / "north", expect=2)
    assert "holds other files" in outcome.err


def test_no_name_in_a_path_a_header_or_a_failing_file_leaves_a_site(tmp_path, locum, monkeypatch):
    root = tmp_path / "Kowalski"
    radiotherapy_site(root, ["Kowalski lesion"], count=6, PatientName="Kowalski^Jan")
    site = {
        "name": "a",
        "data": root,
        "labels": {"lesion": "Kowalski lesion"},
        "shares": "rehearsal",
    }
    more = {"date": "2024-01-01", "site": "a", "do": "new_data", "data": tmp_path / "Kowalski 2"}
    radiotherapy_site(
        more["data"], ["Kowalski lesion"], count=2, seed=1, PatientName="Kowalski^Ewa"
    )
    run, keys = (
        tmp_path / "run",
        {"events": [more], "method": "rehearsal", "training": {"steps": 3}},
    )
    command = ("run", scenario_file(tmp_path, [site], **keys), "--out", run)
    wire, send = [], grid._sent

    def tapped(message):
        wire.append(grid.message_to_proto(message).SerializeToString())
        return send(message)

    monkeypatch.setattr(grid, "_sent", tapped)
    with monkeypatch.context() as patch:
        patch.setattr(SiteClient, "score", lambda *_: (root / "Kowalski.dcm").read_bytes())
        locum(*command, expect=1)
    locum(*command)
    shutil.rmtree(min(root.iterdir()))
    locum(*command, mlflow=True)
    assert facts(run, "data_amended") and "Kowalski" in (run / "sites/a/site.log").read_text()
    locum("audit", "export", run, "--out", tmp_path / "bundle")
    outside = [
        path for path in run.rglob("*") if path.is_file() and run / "sites" not in path.parents
    ]
    files = [*outside, *tmp_path.glob("bundle/*.*")]
    views = [locum(*words, run).out.encode() for words in (["status"], ["results", "--json"])]
    assert len(wire) > 20 and run / "mlflow.db" in files
    assert not any(
        b"owalski" in content for content in [*wire, *views, *(path.read_bytes() for path in files)]
    )


def test_a_run_opens_no_connection(tmp_path):
    """The hook is loaded by every Python process that the run starts."""
    (tmp_path / "sitecustomize.py").write_text(
        "import sys\n"
        f"log = open({str(tmp_path / 'calls')!r}, 'a', buffering=1)\n"
        "log.write('watching\\n')\n"
        "def watch(event, arguments):\n"
        "    if event in ('socket.connect', 'socket.getaddrinfo', 'socket.sendto'):\n"
        "        log.write(f'{event} {arguments}\\n')\n"
        "        raise OSError('blocked')\n"
        "sys.addaudithook(watch)\n"
    )
    kept = {key: os.environ[key] for key in ("PATH", "HOME", "LOCUM_CONFIG", "OMP_NUM_THREADS")}
    command = [
        sys.executable,
        "-m",
        "locum",
        "run",
        scenario_file(tmp_path, sites_in(tmp_path, "a")),
    ]
    subprocess.run(command, cwd=tmp_path, env=kept | {"PYTHONPATH": str(tmp_path)}, check=True)
    calls = (tmp_path / "calls").read_text().splitlines()
    assert len(calls) >= 2 and set(calls) == {"watching"}
