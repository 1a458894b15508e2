"""The verdict on a scan and its mask."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import TYPE_CHECKING, Literal

from locum.audit.profile import LabelProfile
from locum.serving.reference import Reference, doubt, expected_dice
from locum.serving.screening import ODD_DEVIATIONS, Objection

if TYPE_CHECKING:
    from locum.serving.evidence import Evidence

Verdict = Literal["ok", "review", "refused"]

# Distances from the site's profile.
UNFAMILIAR, FOREIGN = 2.4, 6.0
# How far the expected Dice may fall below the usual: of the mask, and of any one label.
MOST_DROP, MOST_DROP_OF_A_LABEL = 0.08, 0.2
ODD_VOLUME = 2.5
LEAST_SOFT_DICE = 0.6
"""This is all that can be asked of a label that no profile has."""


@dataclass(frozen=True)
class Assessment:
    objections: Sequence[Objection]
    is_profiled: bool = True
    expected_dice: float | None = None
    volumes: dict[str, float] = field(default_factory=dict)
    misfit: float = math.inf
    """The lower it is, the better the adapter suits the scan."""

    @property
    def verdict(self) -> Verdict:
        verdicts = {objection.verdict for objection in self.objections}
        return "refused" if "refused" in verdicts else "review" if verdicts else "ok"

    @property
    def reason(self) -> str:
        gravest = sorted(self.objections, key=lambda objection: objection.verdict != "refused")
        if gravest or self.is_profiled:
            return " ".join(objection.reason for objection in gravest[:2])
        return "This site has no profile of its own scans, so only gross faults would show."


def assess(
    screened: Sequence[Objection],
    evidence: "Evidence",
    distance: float,
    reference: Reference,
    labels: dict[str, int],
) -> Assessment:
    """Adds what the network showed. `labels` has the index of each that the mask may have."""
    volumes = {label: float(evidence.volumes[index]) for label, index in labels.items()}
    soft_dice = {label: float(evidence.soft_dice[index]) for label, index in labels.items()}
    # A label that many patients lack says nothing by being absent.
    judged = {
        label: usual
        for label, usual in reference.labels.items()
        if label in labels and (volumes[label] or usual.is_always_there)
    }
    expected = {
        label: expected_dice(soft_dice[label], usual) if volumes[label] else 0.0
        for label, usual in judged.items()
    }
    annotated = reference.profile.labels if reference.profile and reference.is_own else judged
    own = [label for label in judged if label in annotated]
    mean = fmean(expected[label] for label in own) if own else None
    doubts = list(_doubts_about_labels(judged, expected, volumes))
    if (
        mean is not None
        and (usual := fmean(judged[label].dice for label in own)) > mean + MOST_DROP
    ):
        reason = (
            f"The model is unsure of this outline: expect a Dice of {mean:.2f}, not {usual:.2f}."
        )
        doubts.insert(0, Objection("review", "mask", reason))
    if not reference.labels:
        doubts += _doubts_without_a_profile(soft_dice, volumes)
    unfamiliar = _unfamiliar(distance, reference, is_doubtful=bool(doubts))
    doubt_factor = fmean(doubt(soft_dice[label], judged[label]) for label in own) if own else 1
    misfit = math.log(max(distance, 0.5) * doubt_factor) + reference.breadth
    return Assessment([*screened, *unfamiliar, *doubts], reference.is_own, mean, volumes, misfit)


def _unfamiliar(distance: float, reference: Reference, *, is_doubtful: bool) -> Iterator[Objection]:
    if distance > FOREIGN and is_doubtful and reference.is_own:
        reason = f"It looks nothing like the scans at {reference.source}."
        yield Objection("refused", "scan", f"{reason} Is it another sequence, or body part?")
    elif distance > (UNFAMILIAR if reference.is_own else FOREIGN):
        reason = f"Its contrast or noise is unlike that of the scans at {reference.source}."
        yield Objection("review", "scan", f"{reason} Has the scanner or the protocol changed?")


def _doubts_about_labels(
    judged: dict[str, LabelProfile], expected: dict[str, float], volumes: dict[str, float]
) -> Iterator[Objection]:
    for label, usual in judged.items():
        excess = math.log(volumes[label] or 1) - usual.volume.mean
        if not volumes[label]:
            reason = f"No {label} was found, though every usual scan has it."
        elif abs(excess) > max(math.log(ODD_VOLUME), ODD_DEVIATIONS * usual.volume.deviation):
            reason = f"The {label} has {math.exp(excess):.2g} times its usual size."
        elif expected[label] < usual.dice - MOST_DROP_OF_A_LABEL and len(judged) > 1:
            reason = f"The outline of the {label} is doubtful."
        else:
            continue
        yield Objection("review", "mask", reason)


def _doubts_without_a_profile(
    soft_dice: dict[str, float], volumes: dict[str, float]
) -> Iterator[Objection]:
    if not any(volumes.values()):
        yield Objection("review", "mask", "Nothing was found in it.")
    for label, volume in volumes.items():
        if volume and soft_dice[label] < LEAST_SOFT_DICE:
            yield Objection("review", "mask", f"The outline of the {label} is doubtful.")
