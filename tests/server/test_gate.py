import pytest

from locum.audit.facts import RolledBack
from locum.views.status import status_of
from tests.records import add_version, started


@pytest.mark.parametrize(
    ("scores", "served"),
    [
        ([0.49, 0.5], [None, 2]),
        ([0.8, 0.79, 0.78], [1, 2, 2]),  # Small drops do not add up.
        ([0.8, 0.6, 0.85], [1, 1, 3]),
        ([None], [None]),
    ],
)
def test_a_version_must_reach_the_minimum_and_stay_near_the_best(tmp_path, scores, served):
    ledger = started(tmp_path, {"a": "x"})
    for dice, expected in zip(scores, served, strict=True):
        add_version(ledger, "a", {"a": {"x": dice}})
        assert ledger.state.sites["a"].version == expected


def test_one_label_cannot_pay_for_another_and_test_scores_are_not_seen(tmp_path):
    ledger = started(tmp_path, {"a": "xy"})
    add_version(ledger, "a", {"a": {"x": 0.6, "y": 0.8}}, test={"x": 0, "y": 0})
    (decision,) = add_version(ledger, "a", {"a": {"x": 0.9, "y": 0.7}}, test={"x": 1, "y": 1})
    assert (decision.serves, decision.reason) == (
        False,
        "y fell to a validation Dice of 0.700, from 0.800 in version 1",
    )


def test_a_label_counts_only_once_it_was_taught(tmp_path):
    ledger = started(tmp_path, {"a": "x", "b": "y", "c": "xy"})
    assert add_version(ledger, "a", {"c": {"x": 0.8, "y": 0.0}})[0].serves
    assert not add_version(ledger, "b", {"c": {"x": 0.8, "y": 0.3}})[0].serves


def test_a_pin_holds_even_with_the_gate_off(tmp_path):
    ledger = started(tmp_path, {"a": "x"}, gate=False)
    assert add_version(ledger, "a", {"a": {"x": 0.1}})[0].serves
    ledger.append(RolledBack(site="a", version=1, reason="r", user="u"))
    assert not add_version(ledger, "a", {"a": {"x": 1.0}})[0].serves


def test_a_label_is_withheld_until_a_gate_has_passed_it(tmp_path):
    ledger = started(tmp_path, {"a": "x", "b": "yz"})
    steps = [
        ("a", {"y": 0.0, "z": 0.0}, []),  # Neither was taught.
        ("b", {"y": 0.1, "z": 0.9}, ["y"]),  # One passes, although the version is refused there.
        ("a", None, ["y"]),  # With no one to judge, the parent's verdicts stand.
        ("b", {"y": 0.9, "z": 0.9}, []),
        ("a", {"y": 0.9, "z": 0.6}, ["z"]),
    ]
    for version, (site, at_b, withheld) in enumerate(steps, start=1):
        add_version(ledger, site, {"a": {"x": 0.9}} | ({"b": at_b} if at_b else {}))
        status = status_of(ledger.state).sites["a"]
        assert (status.version, status.withheld_labels) == (version, withheld)
