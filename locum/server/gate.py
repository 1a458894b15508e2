"""The gate decides whether a site serves a version. No test score has a part in that."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from locum.audit.facts import GateDecided
from locum.audit.ledger import Ledger
from locum.audit.scores import Estimate, Evidence, LabelEvidence, Paired
from locum.audit.state import State
from locum.metrics.gate import MOST_HARM, USUAL_DICE, Outcome, Test
from locum.scenario.schema import Gate
from locum.support.errors import counted, listing

# In millimetres. A small label's HD95 easily exceeds its own size.
LEAST_HD95_LIMIT = 50


class Finding(NamedTuple):
    """What keeps a version, or one label of it, from passing."""

    outcome: Outcome
    label: str | None
    words: str


class Judgement(NamedTuple):
    outcome: Outcome
    reason: str
    labels: dict[str, bool] | None = None


def decide_waiting(ledger: Ledger) -> list[GateDecided]:
    """Decides the undecided versions under the lock, so that a rollback is never overruled."""
    decisions = []
    with ledger.writing():
        for name, site in ledger.state.sites.items():
            while site.undecided and site.online and not site.stale:
                version = _better_earlier(ledger.state, name) or site.undecided[0]
                decisions.append(decide(ledger.state, name, version))
                ledger.append(decisions[-1])
    return decisions


def decide(state: State, name: str, version: int) -> GateDecided:
    outcome, reason, labels = judge(state, name, version)
    if state.sites[name].pinned:
        outcome, reason = "refuse", f"pinned to version {state.sites[name].version}"
    waits = outcome == "pass" and state.scenario.gate.approval == "manual"
    return GateDecided(
        version=version,
        site=name,
        serves=outcome == "pass" and not waits,
        waits=waits,
        is_undecided=outcome == "undecided",
        reason=f"{reason}, and waits for approval" if waits else reason,
        labels=labels,
    )


def judge(state: State, name: str, version: int) -> Judgement:
    gate, site = state.scenario.gate, state.sites[name]
    if not gate.enabled:
        return Judgement("pass", "the gate is off")
    if not (validated := state.validated(name, version)):
        return Judgement("undecided", "too little evidence: none of its labels could be validated")
    if not (evidence := site.scores[version].evidence):
        failed = list(state.failed_labels(name, version).values())
        return (
            Judgement("refuse", _first_of(failed))
            if failed
            else Judgement("pass", "passed the gate")
        )
    references = {
        number: pair
        for number in state.references(name)
        if number != version and (pair := _paired(state, name, evidence, version, number))
    }
    return weigh(
        gate,
        {label: evidence.labels[label] for label in validated if label in evidence.labels},
        references,
    )


def weigh(
    gate: Gate, labels: Mapping[str, LabelEvidence], references: Mapping[int, Paired]
) -> Judgement:
    """A label that the site has served must not fall. A new one that is weak is only withheld."""
    known = {label for pair in references.values() for label in pair.labels}
    weak = {
        label: finding
        for label, found in labels.items()
        if label not in known and (finding := _weakness(gate, label, found))
    }
    falls = [
        finding for number, pair in references.items() for finding in _falls(gate, pair, number)
    ]
    findings = falls or (list(weak.values()) if len(weak) == len(labels) else [])
    refusals = [finding for finding in findings if finding.outcome == "refuse"]
    passed = dict.fromkeys(labels, True) | dict.fromkeys(weak, False)
    for finding in findings:
        for label in [finding.label] if finding.label else known:
            if finding.outcome == "refuse":
                passed[label] = False
            elif not any(label == other.label for other in refusals):
                passed.pop(label, None)
    if refusals:
        return Judgement("refuse", _first_of([finding.words for finding in refusals]), passed)
    if findings:
        return Judgement("undecided", f"too little evidence: {findings[0].words}", passed)
    without = f" without {listing(weak)}, since {next(iter(weak.values())).words}" if weak else ""
    return Judgement("pass", f"passed the gate{without}", passed)


def _weakness(gate: Gate, label: str, found: LabelEvidence) -> Finding | None:
    test, dice = Test.of_dice(found.dice, gate.min_dice), found.dice
    if test.outcome != "pass":
        words = (
            f"{label} has a validation Dice of {dice.mean:.3f} in "
            f"{counted(dice.patients, 'patient')}, against a minimum of {gate.min_dice:g}"
        )
        return _finding(test, label, words)
    automatic = max(found.size, LEAST_HD95_LIMIT) if gate.min_dice else math.inf
    if found.hd95 > (limit := gate.max_hd95 or automatic):
        words = f"{label} has a validation HD95 of {found.hd95:.0f}, above the limit of {limit:.0f}"
        return Finding("refuse", label, words)
    return None


def _falls(gate: Gate, pair: Paired, version: int) -> Iterator[Finding]:
    """The mean over labels must pass. A single label need only not be shown, or seem, to fall."""

    def change(what: str, gain: Estimate) -> str:
        patients = f"{counted(gain.patients, 'patient')} outside the test set"
        return f"{what} changed by {gain.mean:+.3f} from version {version}, in {patients}"

    for label, gain in pair.labels.items() if len(pair.labels) > 1 else ():
        test = Test.of_gain(gain, gate.max_dice_drop)
        if test.outcome == "refuse" or gain.mean < test.least - MOST_HARM:
            yield _finding(test, label, change(f"the Dice of {label}", gain))
    if (test := Test.of_gain(pair.dice, gate.max_dice_drop)).outcome != "pass":
        yield _finding(test, None, change("Dice", pair.dice))
    for label, growth in pair.hd95.items() if gate.max_dice_drop < 1 else ():
        if (test := Test.of_growth(growth, gate.max_hd95_growth)).outcome != "pass":
            factor = f"{math.exp(growth.mean):.1f} times that of version {version}"
            yield _finding(test, label, f"the HD95 of {label} is {factor}")


def _finding(test: Test, label: str | None, words: str) -> Finding:
    if test.outcome == "undecided":
        lacking = test.patients_lacking
        more = (
            f"About {counted(lacking, 'more patient')}"
            if lacking
            else "Only very many more patients"
        )
        words += f". {more} like these would settle it"
    return Finding(test.outcome, label, words)


def _first_of(reasons: list[str]) -> str:
    first, *more = reasons
    return first + (f", and {counted(len(more), 'more check')} failed" if more else "")


def _paired(
    state: State, name: str, evidence: Evidence, version: int, earlier: int
) -> Paired | None:
    """Returns the site's own comparison, or else one from the means with a wide spread."""
    theirs = state.sites[name].scores[earlier].evidence
    pair = evidence.against.get(theirs.key) if theirs else None
    # After a release, a version meets a newer one, which was compared with it.
    if theirs and not pair and (reverse := theirs.against.get(evidence.key)):
        pair = reverse.negated()
    weak = state.weak_labels(name, earlier)
    if pair and not weak:
        return pair
    new, old = state.validated(name, version), state.validated(name, earlier)
    gains = (
        pair.labels
        if pair
        else {
            label: Estimate(
                patients=found.dice.patients, mean=new[label] - old[label], deviation=USUAL_DICE
            )
            for label, found in evidence.labels.items()
            if label in new and label in old
        }
    )
    # A label that was withheld has not been served, and has yet to reach the minimum.
    if not (gains := {label: gain for label, gain in gains.items() if label not in weak}):
        return None
    overall = Estimate(
        patients=min(gain.patients for gain in gains.values()),
        mean=sum(gain.mean for gain in gains.values()) / len(gains),
        deviation=sum(gain.deviation for gain in gains.values()) / len(gains),
    )
    growth = {
        label: found for label, found in (pair.hd95 if pair else {}).items() if label in gains
    }
    return Paired(dice=overall, labels=gains, hd95=growth)


def _better_earlier(state: State, name: str) -> int | None:
    """A late site that does not train is first offered the version that suits it best."""
    site = state.sites[name]
    if site.trains or site.decisions or not state.scenario.gate.enabled:
        return None
    return state.best_of(name, site.scores.keys() - state.recalled.keys())
