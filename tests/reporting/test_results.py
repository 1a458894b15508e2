from dataclasses import asdict

import pytest

from locum.reporting.results import results_of
from locum.reporting.text import results_csv, results_text
from tests.records import add_version, started


def results(tmp_path, matrix, label="x"):
    ledger = started(tmp_path, {name: [label] for name in "abce"})
    for site, row in zip("abc", matrix, strict=False):
        add_version(ledger, site, {name: {label: dice} for name, dice in row.items()})
    return results_of(ledger.state)


def test_transfer_metrics_on_a_worked_example(tmp_path):
    matrix = [{"a": 0.8, "b": 0.99}, {"a": 0.9, "b": 0.7}, {"a": 0.5, "b": 0.8, "c": 0.5, "e": 0.1}]
    summary = asdict(results(tmp_path, matrix).summary)
    assert (summary.pop("partial"), summary.pop("fwt")) == ({}, None)
    assert summary == pytest.approx(
        {"visit_dice": 2 / 3, "final_dice": 0.6, "bwt": (-0.3 + 0.1) / 2, "forgetting": 0.15}
    )


def test_a_summary_that_misses_a_site_is_null_with_a_partial_figure(tmp_path):
    found = results(tmp_path, [{"a": 0.8}, {"a": 0.7, "b": 0.9}, {"b": 0.6, "c": 0.8}])
    assert (found.summary.final_dice, found.summary.bwt) == (None, None)
    assert found.summary.partial["bwt"] == pytest.approx(-0.3)
    assert found.versions[2].dice["a"] is None
    assert "partial: 0.700" in results_text(found)


def test_a_label_stays_text_in_a_spreadsheet(tmp_path):
    assert "1,,a,a,'=1+1,0.5" in results_csv(results(tmp_path, [{"a": 0.5}], label="=1+1"))
