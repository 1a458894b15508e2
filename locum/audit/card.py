"""All besides the weights that shapes a version's masks."""

from locum.audit.facts import Channels, Digest
from locum.audit.state import State
from locum.audit.stored import Stored
from locum.scenario.fields import Identifier
from locum.scenario.schema import MethodChoice
from locum.scenario.training import Plan, Precision, Task

FILE_NAME = "card.json"


class Card(Stored):
    format: int = 2
    name: Identifier
    version: int
    model: Digest
    plan: Plan
    precision: Precision
    method: MethodChoice
    tasks: tuple[Task, ...]
    channels: dict[str, Channels]
    """For every site of the scenario. One that has yet to join reads images as the trainer did."""

    @classmethod
    def of(cls, state: State, number: int) -> "Card":
        version = state.versions[number]
        trainer = state.sites[version.site]
        return cls(
            name=state.scenario.name,
            version=number,
            model=version.model,
            plan=state.plan,
            precision=state.recipe.precision,
            method=state.scenario.method,
            tasks=tuple(map(state.task, version.visited)),
            channels={
                site.name: state.sites.get(site.name, trainer).holdings.channels
                for site in state.scenario.sites
            },
        )

    def for_site(self, site: str) -> "Card":
        return self.model_copy(update={"channels": {site: self.channels[site]}})
