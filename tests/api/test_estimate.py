"""The estimate's sums, on a machine whose every step and window takes a known time."""

import pytest

from locum.api.check import check
from locum.methods.registry import METHODS
from locum.sim.dry_run import Bench
from tests.making import scenario_file, sites_in

STEPS = 40


def estimate(folder, monkeypatch, *, step=0.0, window=0.0, **keys):
    monkeypatch.setattr(Bench, "seconds_per_step", lambda bench, visitor: step)
    monkeypatch.setattr(Bench, "seconds_per_window", lambda bench, method, tasks: window)
    sites = sites_in(folder, shares=["rehearsal", "pooling"])
    return check(scenario_file(folder, sites, training={"steps": STEPS}, **keys)).seconds


@pytest.mark.parametrize("method", METHODS.installed)
def test_every_step_of_every_method_counts(method, tmp_path, monkeypatch):
    visits = 3.5 if method == "refit" else 3
    assert estimate(tmp_path, monkeypatch, step=1.0, method=method) == visits * STEPS


def test_baselines_count(tmp_path, monkeypatch):
    assert estimate(tmp_path, monkeypatch, step=1.0, baselines=["joint", "fedavg"]) == 9 * STEPS


def test_every_version_is_scored_at_every_site_that_has_come(tmp_path, monkeypatch):
    on_arrival, after_visits, cases = 2, 1 + 2 + 3, 2
    assert estimate(tmp_path, monkeypatch, window=1.0) == (on_arrival + after_visits) * cases


def test_check_says_why_it_planned_so(locum, tmp_path):
    said = locum("check", scenario_file(tmp_path, sites_in(tmp_path))).out
    assert "It is 2D, since the images have under 4 slices.\n  A patch shows a whole slice." in said
