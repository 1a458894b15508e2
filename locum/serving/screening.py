"""Objections to a scan as it is given: its content, modality, units and geometry."""

import math
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from locum.audit.profile import Spread
from locum.imaging.geometry import Array
from locum.imaging.traits import LOWEST_WITHOUT_INTERCEPT, Traits
from locum.scenario.training import Plan, Window
from locum.serving.reference import Reference, deviations

# A size is odd only if it differs from the site's both by so many deviations and by such a factor.
ODD_DEVIATIONS = 4
ODD_EXTENT, ODD_SPACING = 1.5, 2.0
WRONG_EXTENT, WRONG_ALONG_ONE_AXIS = 2.5, 6.0
# Without a profile there is only the plan's spacing, which may be coarser than the scans'.
FINEST_AGAINST_PLAN, COARSEST_AGAINST_PLAN = 1 / 5, 3


class Objection(NamedTuple):
    verdict: Literal["review", "refused"]
    about: Literal["file", "scan", "mask"]
    """What is wrong: the file is no scan, the scan is unfamiliar, or the mask is doubtful."""
    reason: str


def screen(traits: Traits, plan: Plan, reference: Reference) -> Iterator[Objection]:
    profile = reference.profile
    if traits.is_blank:
        yield Objection("refused", "file", "The image is blank: every voxel has the same value.")
    elif traits.has_few_values and not (profile and profile.has_few_values):
        yield Objection("refused", "file", "It has only a few values, like a mask and not a scan.")
    else:
        yield from _modality(traits, plan, reference)
        yield from _geometry(traits, reference) if profile else _against_the_plan(traits, plan)


def _modality(traits: Traits, plan: Plan, reference: Reference) -> Iterator[Objection]:
    profile = reference.profile
    for channel, scheme in enumerate(plan.normalisation):
        lowest, _, highest = traits.levels[channel]
        takes_ct = isinstance(scheme, Window) or bool(profile and profile.is_ct[channel])
        if traits.is_ct[channel] and not takes_ct:
            reason = "It looks like CT, and the model learnt from another modality."
        elif (
            isinstance(scheme, Window)
            and lowest > LOWEST_WITHOUT_INTERCEPT
            and (not profile or profile.has_air[channel])
        ):
            reason = (
                f"The model takes CT in Hounsfield units, and this runs from {lowest:.4g} to "
                f"{highest:.4g}. Is it another modality, windowed, or without its intercept?"
            )
        else:
            continue
        yield Objection("refused" if profile else "review", "scan", reason)
        return


def _geometry(traits: Traits, reference: Reference) -> Iterator[Objection]:
    assert reference.profile
    extents = _odd_factors(traits.extent, reference.profile.extent)
    is_wrong = (extents > WRONG_EXTENT).sum() > 1 or extents.max() > WRONG_ALONG_ONE_AXIS
    # Another site's profile can show only a gross difference.
    if is_wrong or (reference.is_own and extents.max() > ODD_EXTENT):
        usual = _sizes(np.exp([spread.mean for spread in reference.profile.extent]), traits)
        question = "Is its spacing wrong, or is it another part of the body?"
        yield Objection(
            "refused" if is_wrong and reference.is_own else "review",
            "scan",
            f"It covers {_sizes(traits.extent, traits)}, and scans at {reference.source} about "
            f"{usual}. {question if traits.unit == 'mm' else 'Is it at another resolution?'}",
        )
    elif (
        reference.is_own
        and _odd_factors(traits.spacing, reference.profile.spacing).max() > ODD_SPACING
    ):
        usual = _sizes(np.exp([spread.mean for spread in reference.profile.spacing]), traits)
        reason = f"Its voxels are {_sizes(traits.spacing, traits)}, and this site's about {usual}."
        yield Objection("review", "scan", reason)


def _against_the_plan(traits: Traits, plan: Plan) -> Iterator[Objection]:
    ratios = [own / step for own, step in zip(traits.spacing, plan.spacing, strict=True) if step]
    if not FINEST_AGAINST_PLAN < math.prod(ratios) ** (1 / len(ratios)) < COARSEST_AGAINST_PLAN:
        reason = f"Its voxels are {_sizes(traits.spacing, traits)}, far from the model's."
        yield Objection("review", "scan", f"{reason} Is the spacing in its header wrong?")


def _odd_factors(sizes: Sequence[float], spreads: Sequence[Spread]) -> Array:
    """Returns the factor by which each size differs from the usual, or 1 where it is not odd."""
    distances = np.abs(deviations(np.log(sizes), spreads))
    factors = np.exp(distances * [spread.deviation for spread in spreads])
    return np.where(distances > ODD_DEVIATIONS, factors, 1)


def _sizes(sizes: Sequence[float] | Array, traits: Traits) -> str:
    """Writes x, y and z, without z for a picture."""
    is_flat = traits.extent[0] == traits.spacing[0]
    shown = (f"{size:.0f}" if size >= 100 else f"{size:.2g}" for size in sizes[int(is_flat) :])
    return f"{' x '.join(reversed(list(shown)))} {traits.unit}"
