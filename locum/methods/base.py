"""What a continual-learning method may decide."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from inspect import isfunction
from typing import Any, ClassVar, Protocol, final

from numpy.random import Generator
from torch import Tensor, nn

from locum.imaging.fingerprint import Fingerprint
from locum.learning.checkpoint import Checkpoint
from locum.learning.loss import overlap_loss, segmentation_loss
from locum.learning.patches import Batch, Patches
from locum.learning.planning import make_plan
from locum.learning.training import Stage
from locum.networks.heads import Branched
from locum.networks.registry import build_network
from locum.networks.tensors import Tensors, load_weights, tensors_of
from locum.scenario.fields import Settings
from locum.scenario.schema import MethodChoice, Scenario
from locum.scenario.source import Lending
from locum.scenario.training import NetworkChoice, Plan, Recipe, Task
from locum.support.errors import UserError

FINE_TUNING = MethodChoice(name="sequential")


@dataclass(frozen=True)
class Visit:
    """What a method can see at a site."""

    task: Task
    earlier: tuple[Task, ...]
    """The sites at which the model has trained, the latest last."""
    arrived: nn.Module | None
    """The network as it arrived, frozen. None on the first visit."""
    memory: Tensors
    patches: Patches
    random: Generator
    notes: Tensors = field(default_factory=dict)
    """A place for what a stage finds out and `measure` sends on."""

    @property
    def learnt(self) -> list[int]:
        """The labels of the earlier sites."""
        return sorted({label for task in self.earlier for label in task.labels})

    def logits(self, network: nn.Module, batch: Batch, *sites: str) -> Sequence[Tensor]:
        """Returns the logits of each site's head, at the cost of one pass through the body."""
        if isinstance(network, Branched):
            return self.patches.device.run(network, batch.images, *sites).chunk(len(sites))
        return [self.patches.device.run(network, batch.images)] * len(sites)

    def loss(self, logits: Tensor, batch: Batch, *, unknown: Sequence[int] = ()) -> Tensor:
        """Treats labels that the batch's site does not annotate as background, unless `unknown`."""
        return (overlap_loss if self.patches.plan.overlapping else segmentation_loss)(
            logits,
            batch.labels,
            batch.task.labels,
            unknown=[label for label in unknown if label not in batch.task.labels],
            known=batch.known,
            with_dice=self.patches.recipe.loss != "cross_entropy",
        )

    def task_loss(self, network: nn.Module, batch: Batch, *, unknown: Sequence[int] = ()) -> Tensor:
        """Returns the loss of the batch's own head.

        With several sites' cases at hand, a label that only the others annotate is unknown.
        """
        (logits,) = self.logits(network, batch, batch.task.site)
        taught = {label for task in self.patches.examples for label in task.labels}
        return self.loss(logits, batch, unknown=sorted({*taught, *unknown}))


class Arrival(Protocol):
    """What a method can do at the coordinator when a site's turn comes."""

    site: str
    earlier: tuple[str, ...]
    """The sites at which the model has trained."""
    steps: int
    """The number of steps that the turn may spend."""
    online: Mapping[str, int]
    """The sites that could train now, with their numbers of training cases."""

    def train(
        self,
        model: Checkpoint | None,
        *,
        at: str | None = None,
        method: MethodChoice | None = None,
        steps: int | None = None,
        span: range | None = None,
    ) -> Checkpoint:
        """Trains at a site, and returns the weights with what it measured.

        `span` picks a part of `steps`.
        """

    def observe(self, weights: Tensors) -> None:
        """Add a point to the validation trajectory, if one is due."""


class Method(Settings):
    """Fields are a method's settings. It keeps nothing between visits but what `fold` returns."""

    consent: ClassVar[Lending | None] = None
    """What every site must share. With 'pooling' the method trains once, when all have arrived."""

    own_network: ClassVar[str | None] = None
    """The name of the method's own network, if it uses one in place of the scenario's."""

    learns_overlap: ClassVar[bool] = False
    """Whether it can learn overlapping labels. It can if its only loss on masks is the visit's."""
    starts_afresh: ClassVar[bool] = False
    """Whether each site's model owes nothing to another's."""

    @final
    @property
    def pools(self) -> bool:
        return self.consent == "pooling"

    @property
    def borrowed_share(self) -> float:
        """The share of each other site's training cases that trains beside a site's own."""
        return 0.0

    def plan(self, fingerprint: Fingerprint, scenario: Scenario) -> tuple[Plan, Recipe]:
        return make_plan(fingerprint, scenario)

    @final
    def checked_plan(self, fingerprint: Fingerprint, scenario: Scenario) -> tuple[Plan, Recipe]:
        self.check_scenario(scenario)
        plan, recipe = self.plan(fingerprint, scenario)
        self.check(plan)
        return plan, recipe

    @final
    def check_scenario(self, scenario: Scenario) -> None:
        if scenario.overlapping and not self.learns_overlap:
            raise UserError(
                f"overlapping: {scenario.method.name} cannot learn labels that overlap. Choose "
                f"another method, such as {MethodChoice().name}."
            )
        if self.own_network and scenario.network.name != NetworkChoice().name:
            raise UserError(
                f"network: is {scenario.network.name}, and {scenario.method.name} has a network "
                "of its own. Remove 'network', or choose another method."
            )

    def check(self, plan: Plan) -> None:
        """Raise a `UserError`, before any training, if the settings do not suit the plan."""

    def network(self, plan: Plan, tasks: Sequence[Task], site: str) -> nn.Module:
        """Builds the network for a model that has trained on `tasks`, set to segment for `site`."""
        return build_network(plan)

    def needs(self, tasks: Sequence[Task], site: str) -> Sequence[Task]:
        """Returns the tasks whose heads `site` needs to segment. It is sent no others to score."""
        return tasks

    def adopt(self, weights: Tensors, sites: Sequence[str]) -> Tensors:
        """Converts weights that another method trained at `sites` to this one's form, if any."""
        return weights

    def reads_like(self, other: "Method") -> bool:
        """Whether weights of the same names give the same answers as in `other`'s network."""
        return True

    def inherit(self, network: nn.Module, arrived: nn.Module, visit: Visit) -> None:
        """Fill the network, which already has this site's parts, from the one that arrived."""
        load_weights(network, tensors_of(network) | tensors_of(arrived))

    def stages(self, network: nn.Module, visit: Visit) -> Sequence[Stage]:
        """Says what learns, from which loss, for which share of the visit."""
        return [Stage(list(network.parameters()), lambda batch: visit.task_loss(network, batch))]

    def measure(self, network: nn.Module, visit: Visit) -> Tensors:
        """Runs at the site after training. The result leaves the site, so it must be aggregate."""
        return {}

    def fold(self, memory: Tensors, measured: Tensors) -> Tensors:
        """Runs at the coordinator, and returns the new version's memory."""
        return memory | measured

    def conduct(self, arrival: Arrival, model: Checkpoint | None) -> Checkpoint:
        """Runs a site's turn from the coordinator, and returns the new version."""
        trained = arrival.train(model)
        return Checkpoint(trained.weights, self.fold(model.memory if model else {}, trained.memory))

    def bare(self, sites: int) -> MethodChoice | None:
        """Returns a plainer method that trains from scratch just as this one does, or None.

        Baselines use it, and methods that name the same one share their first visit. A subclass
        that overrides any hook inherits no such promise, and must make its own.
        """
        return None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "bare" not in vars(cls) and _changes_hooks(cls):
            cls.bare = Method.bare  # type: ignore[method-assign]


def _changes_hooks(kind: type[Method]) -> bool:
    """Whether `kind` or a mixin adds a function to the class that it inherits `bare` from."""
    promising = next(base for base in kind.__mro__ if "bare" in vars(base))
    added = (base for base in kind.__mro__ if base not in promising.__mro__)
    return any(isfunction(member) for base in added for member in vars(base).values())
