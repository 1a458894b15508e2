"""Turns masks into the aggregate scores that may leave a site."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from locum.audit.scores import Details, DiceByLabel, Group, Interval, mean_of_measured
from locum.clients.evidence import CaseScore, LabelScore
from locum.imaging.case import Case, Subset
from locum.imaging.geometry import Array
from locum.metrics.intervals import bootstrap_interval
from locum.metrics.masks import Outline, diagonal, dice, outline
from locum.scenario.fields import plain


@dataclass(frozen=True)
class Scored:
    case: Case
    dice: DiceByLabel
    outlines: dict[str, Outline | None]
    sizes: dict[str, float]

    def as_kept(self, name: str, subset: Subset) -> CaseScore:
        labels = {
            label: LabelScore(dice=self.dice[label] or 0, hd95=found.hd95, size=self.sizes[label])
            for label, found in self.outlines.items()
            if found
        }
        return CaseScore(name=name, patient=str(self.case.patient), subset=subset, labels=labels)


def score_case(
    case: Case,
    pairs: Iterable[tuple[str, tuple[Array, Array] | None]],
    spacing: Sequence[float],
    tolerance: float | None,
) -> Scored:
    """Scores each label by Dice and, if a tolerance is given, by surface distances too."""
    scored = Scored(case, {}, {}, {})
    for label, pair in pairs:
        scored.dice[label] = dice(*pair) if pair else None
        if tolerance:
            scored.outlines[label] = outline(*pair, spacing, tolerance) if pair else None
            scored.sizes[label] = diagonal(pair[1], spacing) if pair else 0
    return scored


def mean_dice(scores: Sequence[Scored]) -> DiceByLabel:
    labels = scores[0].dice if scores else {}
    return {label: mean_of_measured(scored.dice[label] for scored in scores) for label in labels}


def details(scores: Sequence[Scored]) -> dict[str, Details]:
    found = {}
    for label in mean_dice(scores):
        outlines = [measured for scored in scores if (measured := scored.outlines[label])]
        if outlines:
            dice_values = [scored.dice[label] for scored in scores]
            means = np.mean(outlines, axis=0).round(4)
            found[label] = Details(
                cases=len(outlines),
                interval=interval(scores, [label]),
                worst_dice=min(value for value in dice_values if value is not None),
                **dict(zip(Outline._fields, means, strict=True)),
            )
    return found


def interval(scores: Sequence[Scored], labels: Sequence[str]) -> Interval | None:
    if not scores:
        return None
    values = np.array([[scored.dice[label] for label in labels] for scored in scores], float)
    return bootstrap_interval(values, [str(scored.case.patient) for scored in scores])


def groups(scores: Sequence[Scored], column: str, smallest: int) -> dict[str, Group]:
    """Returns the mean Dice of each group of cases that share a value in `column`."""
    found = {}
    for value, patients in group_sizes(
        [scored.case for scored in scores], column, smallest
    ).items():
        members = [scored for scored in scores if _group_of(scored.case, column) == value]
        found[value] = Group(patients=patients, dice=mean_of_measured(mean_dice(members).values()))
    return found


def group_sizes(cases: Sequence[Case], column: str, smallest: int) -> dict[str, int]:
    """Counts the patients who share each value in `column`.

    A group of fewer than `smallest` patients is left out, name and all. So are the next smallest,
    until the patients who are left out are too many for their scores to be inferred.
    """
    members: dict[str, set[str | None]] = {}
    for case in cases:
        members.setdefault(_group_of(case, column), set()).add(case.patient)

    def patients(*values: str) -> int:
        return len({patient for value in values for patient in members[value]})

    shown = sorted(
        (value for value in members if value and patients(value) >= smallest), key=patients
    )
    while shown and 0 < patients(*(members.keys() - shown)) < smallest:
        shown.pop(0)
    return {value: patients(value) for value in sorted(shown)}


def _group_of(case: Case, column: str) -> str:
    return case.attributes.get(plain(column), "").casefold()
