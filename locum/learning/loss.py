"""The segmentation loss, for sites that may annotate only some of the labels."""

from collections.abc import Sequence
from functools import cache

import torch
from torch import Tensor

from locum.networks.logits import regrouped

SMOOTHING = 1.0
TEMPERATURE = 2.0
REGRESSION = 0.03


def segmentation_loss(
    logits: Tensor,
    labels: Tensor,
    annotated: Sequence[int],
    *,
    unknown: Sequence[int] = (),
    with_dice: bool = True,
) -> Tensor:
    """Returns cross-entropy plus the batch's Dice loss, 1 - 2|PY| / (|P| + |Y|).

    The Dice loss is averaged over `annotated`. A label that the batch lacks adds 0 to it, since
    its term would only teach never to predict that label.
    What the mask calls background may be any of `unknown`. All other labels are wrong there.
    """
    log_odds = regrouped(logits.log_softmax(dim=1).flatten(2), annotated, into_background=unknown)
    classes = _classes(tuple(annotated), labels.device)
    truth = (labels.flatten(1)[:, None] == classes[:, None]).to(log_odds.dtype)
    cross_entropy = -(log_odds * truth).sum() / labels.numel()
    if not with_dice:
        return cross_entropy
    odds, truth = log_odds[:, 1:].exp(), truth[:, 1:]
    overlap, sizes = (odds * truth).sum(dim=(0, 2)), truth.sum(dim=(0, 2))
    dice = (2 * overlap + SMOOTHING) / (odds.sum(dim=(0, 2)) + sizes + SMOOTHING)
    return cross_entropy + ((1 - dice) * (sizes > 0)).mean()


@cache
def _classes(annotated: tuple[int, ...], where: torch.device) -> Tensor:
    """Caches the class values on the device, so that a step copies only its batch there."""
    return torch.tensor([0, *annotated], dtype=torch.uint8, device=where)


def distillation(log_odds: Tensor, teacher_logits: Tensor) -> Tensor:
    """The Kullback-Leibler divergence from the teacher, as a mean over voxels."""
    target = teacher_logits.log_softmax(dim=1)
    return (target.exp() * (target - log_odds)).sum() / target[:, 0].numel()


def drift(
    logits: Tensor,
    target: Tensor,
    earlier: Sequence[int],
    annotated: Sequence[int],
    *,
    temperature: float = TEMPERATURE,
    regression: float = REGRESSION,
) -> Tensor:
    """Measures how far a head for the `earlier` labels has moved from its teacher's `target`.

    If this site annotates them all, this is distillation as in Lifelong nnU-Net. Otherwise it is
    ACLSeg's regression on the logits.
    """
    logits, target = regrouped(logits, earlier), regrouped(target, earlier)
    if set(earlier) <= set(annotated):
        softened = (logits / temperature).log_softmax(dim=1)
        return temperature**2 * distillation(softened, target / temperature)
    error = logits - target
    return regression * (error[:, 1:] - error[:, :1]).square().mean()
