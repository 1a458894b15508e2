"""The one path from a case's files to a verdict and a mask, through the adapter that fits best."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from locum.audit.card import Card
from locum.audit.facts import Channels
from locum.imaging.case import Case
from locum.imaging.geometry import Array, Grid
from locum.imaging.samples import read_image
from locum.imaging.scan import too_large
from locum.learning.device import is_out_of_memory
from locum.serving.intake import Intake
from locum.serving.segmenter import Segmenter
from locum.serving.verdict import Assessment
from locum.support.errors import Problems

MOST_TRIED = 3
"""Only the adapters whose sites' scans look most like this one are run."""
MILLILITRES = 1000


@dataclass(frozen=True)
class Segmented:
    card: Card
    site: str
    assessment: Assessment
    masks: Array | None
    """A mask per time frame. A scan that is refused has none, unless that is forced."""
    grid: Grid
    unit: str

    @property
    def volumes(self) -> dict[str, float]:
        """Each label's volume, in `volume_unit`."""
        scale = MILLILITRES if self.volume_unit == "ml" else 1
        found = self.assessment.volumes if self.masks is not None else {}
        return {label: round(volume / scale, 3) for label, volume in found.items()}

    @property
    def volume_unit(self) -> str:
        if self.unit == "pixels":
            return self.unit
        return "mm2" if 1 in self.grid.shape else "ml"


def segment_case(case: Case, segmenters: Sequence[Segmenter], *, force: bool = False) -> Segmented:
    try:
        return _routed(_intakes(case, segmenters), force)
    except (MemoryError, RuntimeError) as error:
        if is_out_of_memory(error):
            raise too_large(case.path) from None
        raise


def _intakes(case: Case, segmenters: Sequence[Segmenter]) -> dict[Segmenter, Intake]:
    """Reads the case as each site would. It is an error only if none can."""
    scan = read_image(case)

    @cache
    def intake(channels: Channels) -> Intake:
        return Intake(case, scan, channels, segmenters[0].card.plan)

    intakes, problems = {}, Problems()
    for segmenter in segmenters:
        with problems.gathering():
            intakes[segmenter] = intake(segmenter.card.channels[segmenter.site])
    if not intakes:
        problems.raise_if_any()
    return intakes


def _routed(intakes: dict[Segmenter, Intake], force: bool) -> Segmented:
    def outcome(segmenter: Segmenter, masks: Array | None, assessment: Assessment) -> Segmented:
        intake = intakes[segmenter]
        kept = masks if force or assessment.verdict != "refused" else None
        card, site = segmenter.card, segmenter.site
        return Segmented(card, site, assessment, kept, intake.grid, intake.traits.unit)

    screened = {
        segmenter: Assessment(segmenter.screen(intakes[segmenter])) for segmenter in intakes
    }
    accepting = [segmenter for segmenter in intakes if screened[segmenter].verdict != "refused"]
    # A site that can check little must not take in what those that can have refused.
    informed = [segmenter for segmenter in intakes if segmenter.reference.is_own]
    if informed and set(informed).isdisjoint(accepting):
        accepting = []
    if not (accepting or force):
        first = (informed or list(intakes))[0]
        return outcome(first, None, screened[first])

    def strangeness(segmenter: Segmenter) -> float:
        return segmenter.reference.distance(intakes[segmenter].appearance)

    nearest = sorted(accepting or informed or intakes, key=strangeness)[:MOST_TRIED]
    tried = [outcome(segmenter, *segmenter.segment(intakes[segmenter])) for segmenter in nearest]
    return min(tried, key=_rank)


def _rank(segmented: Segmented) -> tuple[bool, bool, int, float]:
    """Of the adapters that know such scans, one that outlines more labels goes first."""
    assessment = segmented.assessment
    is_strange = any(objection.about == "scan" for objection in assessment.objections)
    return assessment.verdict == "refused", is_strange, -len(assessment.volumes), assessment.misfit
