"""The segmentation loss, for sites that may annotate only some of the labels."""

from collections.abc import Sequence
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional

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
    known: Tensor | None = None,
    with_dice: bool = True,
) -> Tensor:
    """Returns cross-entropy plus the batch's Dice loss, over the `annotated` labels.

    What the mask calls background may be any of `unknown`, or a label that `known` rules out for
    that patch (Shi et al., 2021). All other labels are wrong there. A voxel of no class is ignored.
    """
    log_odds = regrouped(logits.log_softmax(dim=1).flatten(2), annotated, into_background=unknown)
    classes = _classes(tuple(annotated), labels.device)
    truth = (labels.flatten(1)[:, None] == classes[:, None]).to(log_odds.dtype)
    if known is not None:
        is_known = known[:, classes.long(), None]
        is_background = (classes == 0)[:, None] | ~is_known
        background = log_odds.masked_fill(~is_background, -torch.inf).logsumexp(1, keepdim=True)
        log_odds = torch.cat([background, log_odds[:, 1:]], dim=1)
    cross_entropy = -(log_odds * truth).sum() / labels.numel()
    if not with_dice:
        return cross_entropy
    odds = log_odds[:, 1:].exp()
    if known is not None:
        odds = odds * is_known[:, 1:] * truth.sum(1, keepdim=True)
    return cross_entropy + _dice_loss(odds, truth[:, 1:])


def overlap_loss(
    logits: Tensor,
    labels: Tensor,
    annotated: Sequence[int],
    *,
    unknown: Sequence[int] = (),
    known: Tensor | None = None,
    with_dice: bool = True,
) -> Tensor:
    """As `segmentation_loss`, where `labels` has a bit per label, and each has its own sigmoid."""
    count = logits.shape[1] - 1
    judged = _classes(tuple(sorted({*range(1, count + 1)} - {*unknown})), labels.device)[1:].long()
    logits, bits = logits.flatten(2), labels.flatten(1)[:, None]
    leads = logits[:, judged] - logits[:, :1]
    truth = (bits >> (judged[:, None] - 1) & 1).to(leads.dtype)
    counts = torch.ones_like(leads[:, :, :1])
    if known is not None:
        counts = counts * known[:, judged, None] * (bits >> count == 0)
    errors = functional.binary_cross_entropy_with_logits(leads, truth, counts, reduction="sum")
    if not with_dice:
        return errors / labels.numel()
    dice = _dice_loss(leads.sigmoid() * counts, truth) * len(judged) / len(annotated)
    return errors / labels.numel() + dice


def _dice_loss(odds: Tensor, truth: Tensor) -> Tensor:
    """Returns the mean over labels of 1 - 2|PY| / (|P| + |Y|).

    A label that the batch lacks adds 0, since its term would only teach never to predict it.
    """
    overlap, sizes = (odds * truth).sum(dim=(0, 2)), truth.sum(dim=(0, 2))
    dice = (2 * overlap + SMOOTHING) / (odds.sum(dim=(0, 2)) + sizes + SMOOTHING)
    return ((1 - dice) * (sizes > 0)).mean()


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
    overlapping: bool = False,
) -> Tensor:
    """Measures how far a head for the `earlier` labels has moved from its teacher's `target`.

    If this site annotates them all, this is distillation as in Lifelong nnU-Net. Otherwise it is
    ACLSeg's regression on the logits.
    """
    logits, target = regrouped(logits, earlier), regrouped(target, earlier)
    if set(earlier) <= set(annotated):
        if overlapping:  # Each label against the background is a choice of its own.
            logits, target = _in_pairs(logits), _in_pairs(target)
        softened = (logits / temperature).log_softmax(dim=1)
        return temperature**2 * distillation(softened, target / temperature)
    error = logits - target
    return regression * (error[:, 1:] - error[:, :1]).square().mean()


def _in_pairs(logits: Tensor) -> Tensor:
    leads = logits[:, 1:] - logits[:, :1]
    return torch.stack([torch.zeros_like(leads), leads], dim=1)
