from dataclasses import asdict

import pytest

from locum.views.results import results_of
from locum.views.text.results import results_csv, results_text
from tests.records import add_baseline, add_version, started


def results(tmp_path, matrix, label="x", alone=()):
    ledger = started(tmp_path, {name: [label] for name in "abce"})
    for site, row in zip("abc", matrix, strict=False):
        add_version(ledger, site, {name: {label: dice} for name, dice in row.items()})
    for site, dice in zip("abc", alone, strict=False):
        add_baseline(ledger, "independent", site, {site: {label: dice}})
    return results_of(ledger.state)


def test_transfer_metrics_on_a_worked_example(tmp_path):
    matrix = [{"a": 0.8, "b": 0.99}, {"a": 0.9, "b": 0.7}, {"a": 0.5, "b": 0.8, "c": 0.5, "e": 0.1}]
    found = results(tmp_path, matrix, alone=[0.1, 0.5, 0.625])
    summary = asdict(found.summary)
    assert summary.pop("partial") == {}
    assert summary == pytest.approx(
        {
            "visit_dice": 2 / 3,
            "final_dice": 0.6,
            "validation_dice": 0.6,
            "forgetting": 0.15,
            "bwt": (-0.3 + 0.1) / 2,
            "relative_bwt": (-0.3 / 0.8 + 0.1 / 0.7) / 2,
            "fwt": (0.2 - 0.125) / 2,
            "relative_fwt": (0.4 - 0.2) / 2,
            "served_dice": (0.9 + 0.99 + 0.5) / 3,
        }
    )
    stages = [stage.bwt for stage in found.stages if (stage.site, stage.label) == ("a", "x")]
    assert stages == [None, pytest.approx(0.1), pytest.approx(-0.3)]


def test_the_omega_scores_come_from_the_site_that_only_evaluates(tmp_path):
    ledger = started(tmp_path, {"a": "x", "b": "y", "c": "z", "e": "xyz"}, judges="e")
    for site, row in zip("abc", [(0.8, 0, 0), (0.6, 0.5, 0), (0.4, 0.3, 0.2)], strict=True):
        add_version(ledger, site, {"a": {"x": 0.99}, "e": dict(zip("xyz", row, strict=True))})
    add_baseline(ledger, "joint", "a", {"e": {"x": 0.8, "y": 0.5, "z": 0.4}})
    omega = results_of(ledger.state).omega
    assert (omega.base, omega.new) == pytest.approx(((0.75 + 0.5) / 2, (1 + 0.5) / 2))
    assert omega.all == pytest.approx((1.1 / 1.3 + 0.9 / 1.7) / 2)
    assert omega.labels["y"] == pytest.approx({"new": 1, "final": 0.6})


def test_a_summary_that_misses_a_site_is_null_with_a_partial_figure(tmp_path):
    found = results(tmp_path, [{"a": 0.8}, {"a": 0.7, "b": 0.9}, {"b": 0.6, "c": 0.8}])
    assert (found.summary.final_dice, found.summary.bwt) == (None, None)
    assert found.summary.partial["bwt"] == pytest.approx(-0.3)
    assert found.versions[2].dice["a"] is None
    assert "partial: 0.700" in results_text(found)


def test_a_label_stays_text_in_a_spreadsheet(tmp_path):
    assert "1,,a,a,'=1+1,0.5" in results_csv(results(tmp_path, [{"a": 0.5}], label="=1+1"))
