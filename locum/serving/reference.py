"""What a scan is compared with at a site, and how far it lies from that."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from locum.audit.card import Card
from locum.audit.profile import LabelProfile, Profile, Spread
from locum.imaging.geometry import Array

LEAST_ERROR = 1e-3


@dataclass(frozen=True)
class Reference:
    profile: Profile | None
    source: str | None
    """The site whose profile it is."""
    is_own: bool
    labels: dict[str, LabelProfile]
    """Those that the site does not annotate are calibrated where they were taught."""

    @classmethod
    def at(cls, site: str, card: Card) -> "Reference":
        source = card.profile_source(site)
        labels = {
            label: card.profiles[teacher].labels[label]
            for label in card.plan.labels
            if (teacher := card.profile_source(site, label)) and label not in card.withheld_at(site)
        }
        return cls(card.profiles[source] if source else None, source, source == site, labels)

    @property
    def breadth(self) -> float:
        """Half the profile's mean log deviation. A broad one would otherwise claim every scan."""
        spreads = self.profile.appearance if self.profile else ()
        return fmean(math.log(spread.deviation) for spread in spreads) / 2 if spreads else 0.0

    def distance(self, appearance: Array, features: Sequence[float] | Array = ()) -> float:
        """Returns how many deviations a scan lies from the profile. An ordinary one has about 1.

        It is the geometric mean of the two parts' root mean squares.
        """
        if not self.profile:
            return 1.0
        parts = [(appearance, self.profile.appearance)]
        if self.is_own:
            parts.append((np.asarray(features), self.profile.features))
        distances = [
            math.sqrt(np.mean(deviations(values, spreads) ** 2))
            for values, spreads in parts
            if len(values) == len(spreads) > 0
        ]
        return float(np.prod(distances) ** (1 / len(distances))) if distances else 1.0


def deviations(values: Sequence[float] | Array, spreads: Sequence[Spread]) -> Array:
    means, widths = np.transpose(spreads)
    return np.asarray((np.asarray(values) - means) / widths)


def doubt(soft_dice: float, usual: LabelProfile) -> float:
    """Returns how many times more the network doubts this label than it usually does."""
    return max(1 - soft_dice, LEAST_ERROR) / max(1 - usual.soft_dice, LEAST_ERROR)


def expected_dice(soft_dice: float, usual: LabelProfile) -> float:
    """Scales the odds of an error on validation cases, (1 - Dice) / Dice, by the doubt."""
    odds = max(1 - usual.dice, LEAST_ERROR) / max(usual.dice, LEAST_ERROR)
    return float(1 / (1 + odds * doubt(soft_dice, usual) ** usual.exponent))
