"""The head and body settings of the Lifelong nnU-Net paper's figure 5, for any network."""

from collections.abc import Sequence
from typing import ClassVar, Literal

from pydantic import Field
from torch import nn

from locum.learning.training import Stage
from locum.methods.base import FINE_TUNING, Method, Visit
from locum.networks.heads import Branched, branched, head_key
from locum.networks.network import Network
from locum.networks.registry import NETWORKS, build_network
from locum.networks.tensors import load_weights, tensors_of
from locum.scenario.schema import MethodChoice
from locum.scenario.training import Plan, Task
from locum.support.errors import UserError


class Headed(Method):
    """A method whose network has a body, and either one shared head or a head per site."""

    learns_overlap: ClassVar[bool] = True

    heads: Literal["shared", "per_site"] = "shared"
    split: int = Field(default=0, ge=0)
    """How many decoder stages belong to a head, besides the output layer."""
    body: Literal["plastic", "frozen"] = "plastic"
    """A frozen body learns at the first site only."""

    def check(self, plan: Plan) -> None:
        most = NETWORKS.make(plan.network).most_split
        if self.split > most:
            raise UserError(
                f"method.split: is {self.split}, and a head can have {most} stages of this "
                "network's decoder. Give at most that."
            )

    def network(self, plan: Plan, tasks: Sequence[Task], site: str) -> nn.Module:
        if not self._branches(len(tasks)):
            return super().network(plan, tasks, site)
        return branched(build_network(plan), self.split, tasks, site)

    def inherit(self, network: nn.Module, arrived: nn.Module, visit: Visit) -> None:
        """A new site's head starts as a copy of the newest."""
        if isinstance(network, Branched):
            if isinstance(arrived, Network):
                arrived = branched(arrived, self.split, visit.earlier, visit.task.site)
            assert isinstance(arrived, Branched)
            if head_key(visit.task.site) not in arrived.heads:
                newest = arrived.head(visit.earlier[-1].site)
                load_weights(network.head(visit.task.site), tensors_of(newest))
        super().inherit(network, arrived, visit)

    def stages(self, network: nn.Module, visit: Visit) -> Sequence[Stage]:
        return [Stage(self.learners(network, visit), lambda batch: visit.task_loss(network, batch))]

    def bare(self, sites: int) -> MethodChoice | None:
        settings = self.model_dump(include={"heads", "split"} if self._branches(sites) else set())
        return MethodChoice(name=FINE_TUNING.name, **settings)

    def head(self, network: nn.Module, site: str) -> nn.Module:
        if isinstance(network, Branched):
            return network.head(site)
        assert isinstance(network, Network)
        return network.parts(self.split).head

    def learners(self, network: nn.Module, visit: Visit) -> list[nn.Parameter]:
        """Returns the parameters that learn in this visit. Other sites' heads stay as they are."""
        if not visit.earlier:
            return list(network.parameters())
        if self.body == "frozen":
            return list(self.head(network, visit.task.site).parameters())
        if isinstance(network, Branched):
            return [*network.body.parameters(), *network.head(visit.task.site).parameters()]
        return list(network.parameters())

    def _branches(self, sites: int) -> bool:
        return self.heads == "per_site" and sites > 1
