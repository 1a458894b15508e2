from collections.abc import Sequence
from typing import ClassVar

from torch import nn

from locum.learning.training import Stage
from locum.methods.base import Visit
from locum.methods.headed import Headed
from locum.scenario.fields import Fraction
from locum.scenario.schema import MethodChoice
from locum.scenario.source import Lending


class Rehearsal(Headed):
    """Trains on a seeded share of every earlier site's cases too. It moves patient data."""

    consent: ClassVar[Lending | None] = "rehearsal"

    share: Fraction = 0.25
    """The share of each site's training cases that is lent, rounded up."""

    @property
    def borrowed_share(self) -> float:
        """With a frozen body and separate heads, nothing could learn from borrowed cases."""
        return 0.0 if (self.heads, self.body) == ("per_site", "frozen") else self.share

    def stages(self, network: nn.Module, visit: Visit) -> Sequence[Stage]:
        """An earlier label stays unknown even if its site's cases are no longer there."""
        unknown = visit.learnt if self.share else []
        learners = self.learners(network, visit)
        return [Stage(learners, lambda batch: visit.task_loss(network, batch, unknown=unknown))]

    def bare(self, sites: int) -> MethodChoice | None:
        """A first visit has no earlier cases."""
        return Headed.bare(self, sites)
