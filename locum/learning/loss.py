"""The segmentation loss."""

import torch
from torch import Tensor

SMOOTHING = 1.0


def dice_and_cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy, plus 1 - 2|PY| / (|P| + |Y|) over the batch, averaged over the labels."""
    return likelihood_loss(logits.log_softmax(dim=1), labels)


def likelihood_loss(log_odds: Tensor, labels: Tensor) -> Tensor:
    """The same from log-probabilities. Both terms share one softmax and one one-hot mask."""
    log_odds = log_odds.flatten(2)
    classes = torch.arange(log_odds.shape[1], device=labels.device, dtype=labels.dtype)
    truth = (labels.flatten(1)[:, None] == classes[:, None]).to(log_odds.dtype)
    cross_entropy = -(log_odds * truth).sum() / labels.numel()
    odds, truth = log_odds[:, 1:].exp(), truth[:, 1:]
    overlap = (odds * truth).sum(dim=(0, 2))
    dice = (2 * overlap + SMOOTHING) / (odds.sum(dim=(0, 2)) + truth.sum(dim=(0, 2)) + SMOOTHING)
    return cross_entropy + 1 - dice.mean()
