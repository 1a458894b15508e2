"""The one training loop. Methods shape it through stages, and never edit it."""

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from locum.learning.optimiser import Optimiser
from locum.learning.patches import Batch, Stream
from locum.learning.resuming import ResumeFile
from locum.learning.schedules import Linear, Plateau
from locum.networks.network import set_learning
from locum.networks.tensors import Tensors, copy_into, prefixed, tensors_of, weights_of
from locum.support.progress import track

LOSS_SMOOTHING = 0.05


@dataclass(frozen=True)
class Stage:
    """A part of a visit, in which `parameters` learn to lower `loss` and all else is frozen."""

    parameters: Sequence[nn.Parameter]
    loss: Callable[[Batch], Tensor]
    share: float = 1.0
    """The stage's share of the visit's steps."""
    before_update: Callable[[int], None] | None = None
    """A hook that gets the step's number once the gradients are known, and may add to them."""
    state: Tensors = field(default_factory=dict)
    """Tensors outside the network that change in place. An interrupted visit restores them."""
    rates: dict[nn.Parameter, float] = field(default_factory=dict)
    """Factors on the learning rate, by parameter."""
    undecayed: Sequence[nn.Parameter] = ()
    """Parameters without weight decay, which would wear away what they have learnt elsewhere."""
    before_step: Callable[[int], None] | None = None
    """A hook that gets the step's number before the loss, and makes that step's choices."""


@dataclass(frozen=True)
class Outcome:
    loss: float
    """A moving average of the last steps' losses."""
    steps: int
    seconds: float
    snapshots: dict[int, Tensors]


def train(
    network: nn.Module,
    stages: Sequence[Stage],
    stream: Stream,
    *,
    title: str,
    span: range | None = None,
    snapshots_at: Collection[int] = (),
    resume_file: ResumeFile | None = None,
) -> Outcome:
    """Train in place. `span` picks some steps, each at the rate that it has in a whole visit."""
    recipe, device = stream.patches.recipe, stream.patches.device
    span = span or range(recipe.steps)
    recent_loss = torch.zeros((), device=device.where)
    learning_rate = torch.zeros_like(recent_loss)  # On the device, like all else in a step.
    taken = torch.zeros((), dtype=torch.int64)
    seconds = torch.zeros((), dtype=torch.float64)
    snapshots = {step: weights_of(network) for step in snapshots_at}
    resumed = resume_file.step if resume_file else 0
    start = 0
    share_done = 0.0
    for stage in stages:
        share_done += stage.share
        stage_steps = range(start, round(recipe.steps * share_done))
        start = stage_steps.stop
        steps = range(max(stage_steps.start, span.start, resumed), min(stage_steps.stop, span.stop))
        if not steps:
            continue
        network.requires_grad_(False)
        for parameter in stage.parameters:
            parameter.requires_grad_(True)
        set_learning(network, set(stage.parameters))
        optimiser = Optimiser(stage.parameters, recipe, stage.rates, stage.undecayed)
        schedule = (
            Plateau(network, stage.loss, stream.patches, stage_steps)
            if recipe.schedule == "plateau"
            else Linear(stage_steps)
        )
        resumable = {
            "recent_loss": recent_loss,
            "taken": taken,
            "seconds": seconds,
            **prefixed(network=tensors_of(network), stage=stage.state),
            **prefixed(optimiser=optimiser.state, schedule=schedule.state),
            **prefixed(**{f"snapshot{step}": weights for step, weights in snapshots.items()}),
        }
        if resume_file and resumed in stage_steps:
            resume_file.restore(resumable, stream)
        for step in track(steps, title, len(steps)):
            if resume_file:
                resume_file.save_if_due(step, resumable, stream)
            began = time.perf_counter()
            if (rate := schedule.rate(step)) is None:
                break
            learning_rate.fill_(recipe.learning_rate * rate)
            loss = _learn(stage, optimiser, learning_rate, next(stream), step)
            taken += 1
            # The loss stays on the device, since reading it would make the host wait at every step.
            recent_loss.lerp_(loss, max(1 / int(taken), LOSS_SMOOTHING))
            seconds += time.perf_counter() - began
            if int(taken) in snapshots:
                copy_into(snapshots[int(taken)], tensors_of(network))
        schedule.finish()
    began = time.perf_counter()
    final_loss = float(recent_loss)  # This waits for the steps that a GPU has yet to finish.
    seconds += time.perf_counter() - began
    network.requires_grad_(True)
    reached = {step: weights for step, weights in snapshots.items() if step <= taken}
    return Outcome(final_loss, int(taken), float(seconds), reached)


def _learn(stage: Stage, optimiser: Optimiser, rate: Tensor, batch: Batch, step: int) -> Tensor:
    if stage.before_step:
        stage.before_step(step)
    loss = stage.loss(batch)
    loss.backward()
    if stage.before_update:
        stage.before_update(step)
    optimiser.step(rate)
    return loss.detach()
