from pydantic import Field, PositiveFloat

from locum.learning.checkpoint import Checkpoint
from locum.methods.adapters import Adapters
from locum.methods.base import Arrival
from locum.scenario.schema import MethodChoice


class Refit(Adapters):
    """As `adapters`, and then the earlier sites that are online refit their own. It costs steps."""

    extra_steps: float = Field(default=0.25, gt=0)
    """The steps for refitting, as a share of a visit's. The earlier sites divide them equally."""
    refit_rate: PositiveFloat = 0.3
    """The factor that replaces `rate` while they refit."""

    def conduct(self, arrival: Arrival, model: Checkpoint | None) -> Checkpoint:
        model = super().conduct(arrival, model)
        sites = [
            site for site in arrival.earlier if site in arrival.online and site != arrival.site
        ]
        shape = self.model_dump(include={"mixers", "mixing"})
        adapter_only = MethodChoice(name="adapters", rate=self.refit_rate, body_rate=0, **shape)
        steps = round(self.extra_steps * arrival.steps / len(sites)) if sites else 0
        if steps:
            for site in sites:
                weights = arrival.train(
                    model, at=site, method=adapter_only, steps=steps, span=range(steps)
                ).weights
                model = Checkpoint(weights)
        return model

    def bare(self, sites: int) -> MethodChoice | None:
        """A first visit has no earlier site."""
        return Adapters.bare(self, sites)
