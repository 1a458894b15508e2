from pydantic import Field, PositiveFloat

from locum.learning.checkpoint import Checkpoint
from locum.methods.adapters import Adapters
from locum.methods.base import Arrival
from locum.scenario.schema import MethodChoice


class Refit(Adapters):
    """As `adapters`, and then the earlier sites that are online refit their own. It costs steps."""

    extra_steps: float = Field(default=0.25, gt=0)
    """As a share of a visit's. The earlier sites divide them equally."""
    refit_rate: PositiveFloat = 0.3
    """Takes the place of `rate` while they do."""

    def conduct(self, arrival: Arrival, model: Checkpoint | None) -> Checkpoint:
        model = super().conduct(arrival, model)
        sites = [it for it in arrival.earlier if it in arrival.online and it != arrival.site]
        shape = self.model_dump(include={"mixers", "mixing"})
        adapter_only = MethodChoice(name="adapters", rate=self.refit_rate, body_rate=0, **shape)
        if sites and (steps := round(self.extra_steps * arrival.steps / len(sites))):
            for site in sites:
                weights = arrival.train(
                    model, at=site, method=adapter_only, steps=steps, span=range(steps)
                ).weights
                model = Checkpoint(weights)
        return model

    def bare(self, sites: int) -> MethodChoice | None:
        """A first visit has no earlier site."""
        return Adapters.bare(self, sites)
