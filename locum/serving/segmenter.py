"""A version as one site serves it: from a scan to a verdict and a mask."""

import threading
from collections.abc import Callable
from functools import cached_property

import numpy as np
from torch import nn

from locum.audit.card import Card
from locum.imaging.coding import Coding
from locum.imaging.geometry import Array
from locum.learning.checkpoint import Checkpoint
from locum.learning.device import Device
from locum.methods.registry import make_method
from locum.methods.visiting import served_network
from locum.serving.evidence import Evidence, observe
from locum.serving.intake import Intake
from locum.serving.reference import Reference
from locum.serving.screening import Objection, screen
from locum.serving.verdict import Assessment, assess


class Segmenter:
    def __init__(
        self, card: Card, site: str, model: Callable[[str], bytes], device: str = "auto"
    ) -> None:
        """`model` fetches a model by its hash. That waits until a scan needs it."""
        self.site, self._model = site, model
        self.follow(card)
        self._device = Device.choose(device, card.precision)
        # An adapter swaps its weights into the shared body, and model servers use threads.
        self._lock = threading.Lock()

    @cached_property
    def network(self) -> nn.Module:
        card = self.card
        weights = Checkpoint.from_bytes(self._model(card.model)).weights
        method = make_method(card.method)
        return served_network(method, weights, card.plan, self._device, card.tasks, self.site)

    def follow(self, card: Card) -> None:
        """Takes a newer card of the same version, which may have other profiles and labels."""
        self.card, self.reference = card, Reference.at(self.site, card)

    def screen(self, intake: Intake) -> list[Objection]:
        return list(screen(intake.traits, self.card.plan, self.reference))

    def segment(self, intake: Intake) -> tuple[Array, Assessment]:
        """Returns a mask per time frame on the image's grid, without the withheld labels."""
        card, plan = self.card, self.card.plan
        pruned = card.pruned_at(self.site)
        with self._lock:
            passes = [
                observe(self.network, frame, intake.spacing, plan, self._device, pruned)
                for frame in intake.frames
            ]
        masks = np.stack([mask for mask, _ in passes])
        evidence = _pooled([found for _, found in passes])
        withheld = card.withheld_at(self.site)
        for label in withheld:
            Coding.of(plan).erase(masks, plan.labels.index(label) + 1)
        learnt = sorted({value - 1 for task in card.tasks for value in task.labels})
        labels = {plan.labels[index]: index for index in learnt}
        served = {label: index for label, index in labels.items() if label not in withheld}
        distance = self.reference.distance(intake.appearance, evidence.features)
        assessment = assess(self.screen(intake), evidence, distance, self.reference, served)
        return intake.reorientation.undo(masks), assessment


def _pooled(frames: list[Evidence]) -> Evidence:
    """Returns the mean over time frames, without those that are blank."""
    shown = [frame for frame in frames if len(frame.features)] or frames
    return Evidence(*(np.mean(values, axis=0) for values in zip(*shown, strict=True)))
