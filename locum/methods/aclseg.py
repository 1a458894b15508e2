import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from locum.imaging.fingerprint import Fingerprint
from locum.learning.device import channels_last
from locum.learning.optimiser import Optimiser
from locum.learning.patches import Batch
from locum.learning.training import Stage
from locum.methods.base import Method, Visit
from locum.networks.aclseg import Ablation, Shape, Shared, TaskHead, halvings_for
from locum.networks.heads import Branched
from locum.networks.tensors import Tensors, prefixed, tensors_of
from locum.networks.unet_architecture import unet_of
from locum.scenario.schema import MethodChoice, Scenario
from locum.scenario.training import Plan, Recipe, Task, divisors_of
from locum.support.errors import UserError

LARGEST_SLICE = 256
MOST_SLICES = 16
CODE_BATCHES = 4
CODE_DIRECTIONS = 16
DISCRIMINATOR_WIDTH = 175
DISCRIMINATOR_RATE = 1e-3
STEPS_PER_DISCRIMINATOR_STEP = 5
# A later visit moves the shared module as far as this many steps at the full rate would.
SHARED_STEPS = 2
MIXING_RATE = {"muon": 0.003, "adam": 1.0}
RECIPES: dict[str, dict[str, Any]] = {
    "fast": {"learning_rate": 0.01},
    "paper": {
        "loss": "cross_entropy",
        "augment": 0,
        "schedule": "plateau",
        "optimiser": "adam",
        "learning_rate": 1e-3,
        "weight_decay": 0,
    },
}


class ACLSeg(Method):
    """Adversarial continual learning: a shared module, and a private one and a head per site.

    Adds `adversarial` times the loss of a discriminator that tells tasks from the shared code,
    with its gradient reversed, and `difference` times the mean squared cosine between shared and
    private codes (Elskhawy et al., 2020). A site's own parts are frozen after its visit.
    """

    own_network: ClassVar[str | None] = "ACLSeg"

    adversarial: float = Field(default=0.05, ge=0)
    difference: float = Field(default=0.3, ge=0)
    shared_rate: float | None = Field(default=None, ge=0)
    """A factor on the shared module's learning rate after the first site. By default it falls
    with a visit's steps, so that a longer visit does not move the module further."""
    recipe: Literal["fast", "paper"] = "fast"
    ablation: Ablation = "none"

    def plan(self, fingerprint: Fingerprint, scenario: Scenario) -> tuple[Plan, Recipe]:
        """Keeps the U-Net's spacing, steps and voxels per step, but trains on whole slices."""
        plan, recipe = super().plan(fingerprint, scenario)
        patch = scenario.plan.patch or _slice(fingerprint, plan)
        step = 2 ** halvings_for(math.prod(patch))
        if patch.count(1) != 1 or any(size % step for size in patch if size > 1):
            raise UserError(
                f"plan.patch: is {list(patch)}, and aclseg trains on slices whose sides are "
                f"multiples of {step}. Give two such sizes, or leave it out."
            )
        slices = recipe.batch_size * math.prod(plan.patch) // math.prod(patch)
        defaults = {"batch_size": min(max(slices, 2), MOST_SLICES), **RECIPES[self.recipe]}
        given = scenario.training.model_dump(exclude_none=True, exclude={"preset"})
        reasons = (
            *(reason for reason in plan.reasons if "spacing" in reason),
            f"ACLSeg is 2D, and sees up to {LARGEST_SLICE} pixels a side of a slice.",
        )
        # The `fedavg` baseline trains the U-Net, which must therefore fit this patch too.
        unet = unet_of(plan).for_patch(patch)
        changes = {
            "patch": patch,
            "network": unet.described_as(plan.network.name),
            "divisors": divisors_of(unet.stages.strides),
            "stretch": 1.0,
            "reasons": reasons,
        }
        return plan.model_copy(update=changes), recipe.model_copy(update=defaults | given)

    def network(self, plan: Plan, tasks: Sequence[Task], site: str) -> nn.Module:
        shape = Shape.of(plan)
        shared = Shared(shape, self.ablation)
        return Branched(
            shared, lambda task: TaskHead(shape, task.labels, self.ablation), tasks, site
        )

    def stages(self, network: nn.Module, visit: Visit) -> Sequence[Stage]:
        assert isinstance(network, Branched)
        sites = [task.site for task in visit.patches.examples]
        known = list(dict.fromkeys([*(task.site for task in visit.earlier), *sites]))
        adversary = Discriminator(len(known), visit)

        def loss(batch: Batch) -> Tensor:
            head = network.head(batch.task.site)
            assert isinstance(head, TaskHead)
            with visit.patches.device.autocast():
                images, shared = network.body(channels_last(batch.images))
                private = head.private(images)
                logits = head.decode(shared, private)
            shared, private = shared.float(), private.float()
            return (
                visit.loss(logits, batch)
                + self.adversarial * adversary.loss(shared, known.index(batch.task.site) + 1)
                + self.difference * difference_loss(shared, private)
            )

        shared = list(network.body.parameters())
        own = [parameter for site in sites for parameter in network.head(site).parameters()]
        rates = dict.fromkeys(shared, self._shared_rate(visit))
        # Adam moves all of this layer's many weights at once, and would bury the code in noise.
        mixing = network.body.get_parameter("mix.weight")
        rates[mixing] *= MIXING_RATE[visit.patches.recipe.optimiser]
        stage = Stage([*shared, *own], loss, 1, adversary.learn, adversary.state, rates)
        return [replace(stage, before_step=adversary.prepare)]

    @torch.no_grad()
    def measure(self, network: nn.Module, visit: Visit) -> Tensors:
        """Measures, for the report, the mean and covariance of each site's projected codes."""
        assert isinstance(network, Branched)
        codes: dict[str, list[Tensor]] = {}
        batches = visit.patches.batches(visit.random, size=MOST_SLICES)
        for batch in islice(batches, CODE_BATCHES * len(visit.patches.examples)):
            head = network.head(batch.task.site)
            assert isinstance(head, TaskHead)
            images, shared = network.body(channels_last(batch.images))
            for part, code in (("shared", shared), ("private", head.private(images))):
                codes.setdefault(f"codes/{batch.task.site}/{part}", []).append(code.cpu())
        measured: Tensors = {}
        for name, parts in codes.items():
            whole = torch.cat(parts)
            same_everywhere = torch.Generator().manual_seed(0)
            directions = torch.randn(whole.shape[1], CODE_DIRECTIONS, generator=same_everywhere)
            projected = whole @ directions
            measured |= {f"{name}/mean": projected.mean(0), f"{name}/covariance": projected.T.cov()}
        return measured

    def bare(self, sites: int) -> MethodChoice | None:
        return MethodChoice(name="aclseg", **self.model_dump(exclude={"shared_rate"}))

    def _shared_rate(self, visit: Visit) -> float:
        if not visit.earlier:
            return 1.0
        if self.shared_rate is None:
            return min(SHARED_STEPS / visit.patches.recipe.steps, 1.0)
        return self.shared_rate


def difference_loss(shared: Tensor, private: Tensor) -> Tensor:
    return (functional.normalize(shared) @ functional.normalize(private).T).square().mean()


class Discriminator:
    """The discriminator. It tells tasks' shared codes apart, and from noise, which is class 0."""

    def __init__(self, tasks: int, visit: Visit) -> None:
        size = math.prod(Shape.of(visit.patches.plan).code)
        width = DISCRIMINATOR_WIDTH
        self.network = nn.Sequential(
            nn.Linear(size, width),
            nn.LeakyReLU(),
            nn.Linear(width, width),
            nn.LeakyReLU(),
            nn.Linear(width, tasks + 1),
        ).to(visit.patches.device.where)
        recipe = visit.patches.recipe.model_copy(update={"optimiser": "adam", "weight_decay": 0})
        self._optimiser = Optimiser(list(self.network.parameters()), recipe)
        self._random, self._device = visit.random, visit.patches.device
        shape = STEPS_PER_DISCRIMINATOR_STEP, recipe.batch_size
        self._codes = torch.zeros((*shape, size), device=visit.patches.device.where)
        self._tasks = self._codes.new_zeros(shape, dtype=torch.int64)
        self._noise = torch.zeros_like(self._codes)
        self.state = prefixed(
            network=tensors_of(self.network),
            optimiser=self._optimiser.state,
            seen={"codes": self._codes, "tasks": self._tasks},
        )

    def prepare(self, step: int) -> None:
        """Draws the noise where it is due."""
        slot = step % STEPS_PER_DISCRIMINATOR_STEP
        if slot == STEPS_PER_DISCRIMINATOR_STEP - 1:
            noise = self._random.standard_normal(self._noise.shape, np.float32)
            self._noise.copy_(self._device.receive(torch.from_numpy(noise)))

    def loss(self, shared: Tensor, task: int) -> Tensor:
        """Returns a loss with a reversed gradient, so the shared module learns to hide the task."""
        self._seen = shared.detach(), task
        logits: Tensor = self.network(2 * shared.detach() - shared)
        return -logits.log_softmax(dim=1)[:, task].mean()

    def learn(self, step: int) -> None:
        """Learns every few steps from all their codes, since in joint training tasks take turns."""
        self.network.zero_grad()
        slot = step % STEPS_PER_DISCRIMINATOR_STEP
        self._codes[slot], self._tasks[slot] = self._seen
        if slot == STEPS_PER_DISCRIMINATOR_STEP - 1:
            codes = torch.cat([self._codes, self._noise]).flatten(0, 1)
            tasks = torch.cat([self._tasks, 0 * self._tasks]).flatten()
            functional.cross_entropy(self.network(codes), tasks).backward()
            self._optimiser.step(DISCRIMINATOR_RATE)


def _slice(fingerprint: Fingerprint, plan: Plan) -> tuple[int, ...]:
    """Returns a patch that is one slice, as the scanner took them.

    Unless the plan is 2D already, it lies across the axis whose spacing is least like the others'.
    """
    steps = [new or old for new, old in zip(plan.spacing, fingerprint.spacing, strict=True)]
    oddness = np.abs(np.log(steps) - np.log(np.median(steps))).round(1)
    across = int(oddness.argmax()) if plan.flat_axis is None else plan.flat_axis
    sizes = np.divide(fingerprint.extent if plan.crop else fingerprint.whole_extent, steps)
    # Multiples of 16 suit any number of halvings.
    sizes = (np.ceil(sizes / 16) * 16).clip(32, LARGEST_SLICE)
    return tuple(1 if axis == across else int(size) for axis, size in enumerate(sizes))
