"""Runs in processes of their own, which are killed, interrupted and starved of disk."""

import errno
import os
import random
import signal
import time

import pytest

from locum.audit.ledger import Ledger
from tests.children import started
from tests.making import models, scenario_file, sites_in


@pytest.fixture
def scenario(tmp_path):
    sites = sites_in(tmp_path, count=6, shares=["rehearsal", "pooling"])
    sites[1]["joins"], sites[2]["joins"] = "2024-02-01", "2024-04-01"
    events = [
        {"date": f"2024-0{month}-01", "site": site, "do": do}
        for month, site, do in [
            (3, "a", "rollback"),
            (3, "b", "offline"),
            (5, "a", "new_data"),
            (6, "b", "online"),
        ]
    ]
    keys = {"method": "rw", "baselines": ["joint"], "training": {"steps": 12}, "plan": {"width": 4}}
    return scenario_file(
        tmp_path, sites, events=events, gate={"min_dice": 0, "max_dice_drop": 1}, **keys
    )


def story(run):
    """All that was decided and measured, without what a repeated attempt adds."""
    repeats = ("torn_line_set_aside", "cases_delivered")
    facts = (entry.fact for entry in Ledger(run).entries if entry.fact.kind not in repeats)
    return [fact.model_dump(exclude={"seconds", "traffic"}) for fact in facts]


def wait_for_entries(run, count, child):
    path = run / "ledger.jsonl"
    while child.is_alive() and (path.read_bytes().count(b"\n") if path.exists() else 0) < count:
        time.sleep(0.002)


@pytest.mark.slow
@pytest.mark.parametrize("kills", [3, 50])
def test_a_run_killed_at_random_moments_ends_like_an_unbroken_one(scenario, tmp_path, locum, kills):
    locum("run", scenario, "--out", tmp_path / "unbroken")
    expected, draw, killed = story(tmp_path / "unbroken"), random.Random(kills), 0
    while killed < kills:
        run = tmp_path / f"run-{killed}"
        # Several kills per run, each a random time after a random entry.
        for entry in sorted(draw.sample(range(len(expected) - 4), min(5, kills - killed))):
            options = {"errors": tmp_path / "errors", "mlflow": killed % 10 == 9}
            child = started("run", scenario, "--out", run, **options)
            wait_for_entries(run, entry, child)
            time.sleep(draw.expovariate(15))
            child.kill()
            child.join()
            assert child.exitcode in (0, -signal.SIGKILL)
            killed += child.exitcode == -signal.SIGKILL
        locum("run", scenario, "--out", run)
        assert story(run) == expected
        assert {path.stem for path in run.glob("models/*.*")} == set(Ledger(run).state.models)
        locum("audit", "verify", run)


def test_ctrl_c_and_a_second_run_say_so_and_lose_nothing(scenario, tmp_path, locum):
    run = tmp_path / "run"
    child = started("run", scenario, "--out", run, errors=tmp_path / "errors")
    wait_for_entries(run, 8, child)
    os.kill(child.pid, signal.SIGSTOP)
    second = locum("run", scenario, "--out", run, expect=2)
    for number in (signal.SIGINT, signal.SIGCONT):
        os.kill(child.pid, number)
    child.join()
    errors = (tmp_path / "errors").read_text()
    assert "is in use by another Locum" in second.err
    assert child.exitcode == 130 and "same command resumes" in errors and "Traceback" not in errors
    for folder in (run, tmp_path / "unbroken"):
        locum("run", scenario, "--out", folder)
    assert models(run) == models(tmp_path / "unbroken")


def test_a_disk_that_fills_at_any_write_says_so_and_loses_nothing(
    scenario, tmp_path, locum, monkeypatch
):
    locum("run", scenario, "--out", tmp_path / "unbroken")
    run, draw, room = tmp_path / "run", random.Random(0), 0

    def full(descriptor):
        nonlocal room
        if (room := room - 1) < 0:
            os.ftruncate(descriptor, os.fstat(descriptor).st_size - 7)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        for _ in range(8):
            room = draw.randint(8, 22)
            errors = locum("run", scenario, "--out", run, expect=1).err
            assert "Free some" in errors and "same command resumes" in errors
    locum("run", scenario, "--out", run)
    assert story(run) == story(tmp_path / "unbroken")
    assert list(run.glob("ledger.torn-*"))
    locum("audit", "verify", run)
