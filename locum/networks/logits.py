"""Logits have the axes (batch, class, *image), and class 0 is the background."""

from collections.abc import Sequence

import torch
from torch import Tensor

# An untrained output layer gives each label odds of about 2%, so no steps go on learning that.
BACKGROUND_LEAD = 4.0
# The logit of a label that nothing predicts. It is finite, since windows are blended.
NEVER = -30.0


def regrouped(
    scores: Tensor, kept: Sequence[int], *, into_background: Sequence[int] = ()
) -> Tensor:
    """Keeps the background and the `kept` classes of logits or log-probabilities.

    The probability of the classes in `into_background` is added to the background's.
    """
    if len(kept) + 1 == scores.shape[1]:
        return scores
    classes = scores.unbind(1)
    background = classes[0]
    if into_background:
        background = torch.stack([classes[label] for label in (0, *into_background)]).logsumexp(0)
    return torch.stack([background, *(classes[label] for label in kept)], dim=1)
