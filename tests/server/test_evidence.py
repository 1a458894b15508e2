"""The gate on patients' scores, which each test makes up."""

import numpy as np
import pytest
from scipy import stats

from locum.audit import facts
from locum.audit.scores import Evidence
from locum.clients.evidence import CaseScore, LabelScore, label_evidence, paired
from locum.metrics.gate import detectable_drop
from locum.metrics.intervals import holm, paired_test
from locum.scenario.schema import Gate
from locum.server import interventions
from locum.server.gate import decide_waiting, weigh
from locum.support.files import digest_of
from locum.views.status import status_of
from tests.records import TRAFFIC, add_version, started


def cases(hd95=3, **dice):
    return [
        CaseScore(
            name=str(index),
            patient=str(index),
            subset="validation",
            labels={
                label: LabelScore(dice=score, hd95=hd95, size=60)
                for label, score in zip(dice, scores, strict=True)
            },
        )
        for index, scores in enumerate(zip(*dice.values(), strict=True))
    ]


def judged(new, old=None):
    labels = label_evidence(new)
    return weigh(Gate(), labels, {1: paired(new, old, list(labels), ["validation"])} if old else {})


SERVED = np.array([0.6, 0.9, 0.7, 0.8, 0.95])


@pytest.mark.parametrize(
    ("change", "outcome"),
    [
        (0, "pass"),
        ([0.03, -0.01, 0.02, 0.01, 0], "pass"),
        (-0.05, "refuse"),
        ([0.2, -0.25, 0.15, -0.1, 0], "undecided"),
    ],
)
def test_patients_are_compared_with_themselves(change, outcome):
    assert judged(cases(x=SERVED + change), cases(x=SERVED)).outcome == outcome


def test_too_little_evidence_says_how_many_patients_would_do():
    reason = judged(cases(x=[0.8]), cases(x=[0.8])).reason
    assert "in 1 patient outside the test set. About 1 more patient like these" in reason
    assert judged(cases(x=[0.8] * 2), cases(x=[0.8] * 2)).outcome == "pass"


def test_distances_count_and_one_label_cannot_pay_for_another():
    assert "HD95 of x is 8.1 times" in judged(cases(60, x=SERVED), cases(x=SERVED)).reason
    assert "validation HD95 of 182" in judged(cases(182, x=SERVED)).reason
    traded = judged(cases(x=SERVED + 0.3, y=SERVED - 0.1), cases(x=SERVED, y=SERVED))
    assert (traded.outcome, traded.labels) == ("refuse", {"x": True, "y": False})


def test_one_odd_patient_passes_no_useless_version():
    assert judged(cases(x=[0.99, 0, 0])).outcome != "pass"


@pytest.mark.parametrize("patients", [3, 10])
def test_the_drop_that_check_names_is_stopped_as_often_as_it_says(patients):
    random, drop = np.random.default_rng(0), detectable_drop(patients, 0.01)
    served = cases(x=[0.8] * patients)
    draws = random.normal(0.8 - drop, 0.02, (1000, patients))
    assert (
        0.02 < np.mean([judged(cases(x=draw), served).outcome == "pass" for draw in draws]) < 0.08
    )


def offer(ledger, site, trained_at="a", **dice):
    add_version(ledger, trained_at, {})
    score(ledger, site, len(ledger.state.versions), **dice)
    return decide_waiting(ledger)


def score(ledger, site, version, **dice):
    evidence = Evidence(key=digest_of(version), labels=label_evidence(cases(**dice)), against={})
    means = {label: np.mean(scores) for label, scores in dice.items()}
    fields = {"validation": means, "test": means, "evidence": evidence, "traffic": TRAFFIC}
    ledger.append(facts.VersionScored(version=version, site=site, **fields))


def test_a_weak_label_is_withheld_and_the_rest_is_served(tmp_path):
    ledger = started(tmp_path, {"a": "xy"})
    (decision,) = offer(ledger, "a", x=SERVED, y=SERVED / 4)
    assert decision.serves and status_of(ledger.state).sites["a"].withheld_labels == ["y"]
    offer(ledger, "a", x=SERVED + 0.02, y=SERVED / 3)
    assert status_of(ledger.state).sites["a"].withheld_labels == ["y"]
    offer(ledger, "a", x=SERVED + 0.02, y=SERVED)
    site = status_of(ledger.state).sites["a"]
    assert (site.version, site.withheld_labels) == (3, [])


def test_a_person_can_settle_what_the_gate_could_not(tmp_path):
    ledger = started(tmp_path, {"a": "x"})
    offer(ledger, "a", x=[0.8])
    (decision,) = offer(ledger, "a", x=[0.8])
    assert decision.is_undecided and ledger.state.sites["a"].version == 1
    ledger.append(interventions.approve(ledger, site="a", version=2, reason="Seen"))
    assert (ledger.state.sites["a"].version, ledger.state.withheld_labels(2)) == (2, [])


def test_a_late_site_that_does_not_train_gets_the_version_that_suits_it(tmp_path):
    ledger = started(tmp_path, {"a": "x", "b": "x", "late": "x"}, judges=["late"])
    add_version(ledger, "a", {})
    add_version(ledger, "b", {})
    score(ledger, "late", 1, x=SERVED)
    score(ledger, "late", 2, x=0 * SERVED)
    assert [(decision.version, decision.serves) for decision in decide_waiting(ledger)] == [
        (1, True),
        (2, False),
    ]


def test_a_paired_test_and_holms_method_agree_with_the_textbook():
    leads = np.array([0.02, 0.05, -0.01, 0.03, 0.04])
    expected, found = stats.ttest_1samp(leads, 0), paired_test([leads], [0.0] * 3)
    assert (found.p, *found.interval) == pytest.approx(
        (expected.pvalue, *expected.confidence_interval())
    )
    assert paired_test([leads], [0.0, 0.03, 0.06]).p > found.p
    assert holm([0.04, 0.01, 0.03]) == pytest.approx([0.06, 0.03, 0.06])
