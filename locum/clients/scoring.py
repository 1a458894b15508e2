"""From masks to the aggregate scores that may leave a site."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from locum.audit.scores import Details, DiceByLabel, Group, Interval, mean_of_measured
from locum.imaging.case import Case
from locum.imaging.geometry import Array
from locum.metrics.intervals import bootstrap_interval
from locum.metrics.masks import Outline, dice, outline
from locum.scenario.fields import plain


@dataclass(frozen=True)
class Scored:
    case: Case
    dice: DiceByLabel
    outlines: dict[str, Outline | None]


def score_case(
    case: Case,
    mask: Array,
    truth: Array,
    values: Mapping[str, int],
    spacing: Sequence[float],
    tolerance: float | None,
) -> Scored:
    """Without a tolerance, only Dice."""
    scored = Scored(case, {}, {})
    for label, value in values.items():
        ours, theirs = mask == value, truth == value
        scored.dice[label] = dice(ours, theirs)
        if tolerance:
            scored.outlines[label] = outline(ours, theirs, spacing, tolerance)
    return scored


def mean_dice(scores: Sequence[Scored]) -> DiceByLabel:
    labels = scores[0].dice if scores else {}
    return {label: mean_of_measured(it.dice[label] for it in scores) for label in labels}


def details(scores: Sequence[Scored]) -> dict[str, Details]:
    found = {}
    for label in mean_dice(scores):
        if outlines := [outline for it in scores if (outline := it.outlines[label])]:
            found[label] = Details(
                cases=len(outlines),
                interval=interval(scores, [label]),
                worst_dice=min(dice for it in scores if (dice := it.dice[label]) is not None),
                **dict(zip(Outline._fields, np.mean(outlines, axis=0).round(4), strict=True)),
            )
    return found


def interval(scores: Sequence[Scored], labels: Sequence[str]) -> Interval | None:
    if not scores:
        return None
    values = np.array([[scored.dice[label] for label in labels] for scored in scores], float)
    return bootstrap_interval(values, [str(scored.case.patient) for scored in scores])


def groups(scores: Sequence[Scored], column: str, smallest: int) -> dict[str, Group]:
    """Small groups are left out, names and all, and so are more until no few can be inferred."""
    members: dict[str, list[Scored]] = {}
    for scored in scores:
        value = scored.case.attributes.get(plain(column), "").casefold()
        members.setdefault(value, []).append(scored)

    def patients(*values: str) -> int:
        return len({it.case.patient for value in values for it in members[value]})

    shown = sorted((it for it in members if it and patients(it) >= smallest), key=patients)
    while shown and 0 < patients(*members.keys() - shown) < smallest:
        shown.pop(0)
    return {
        value: Group(
            patients=patients(value), dice=mean_of_measured(mean_dice(members[value]).values())
        )
        for value in sorted(shown)
    }
