"""What the methods that add a penalty share."""

from collections.abc import Sequence

from pydantic import Field
from torch import Tensor

from locum.learning.balance import balanced
from locum.methods.headed import Headed


class Penalised(Headed):
    strength: float | None = Field(default=None, ge=0)
    """A fixed weight for the penalty, as in the papers. Without one, `balance` sets it."""
    balance: float = Field(gt=0)
    """The length of the penalty's gradient, as a share of that of the site's own loss."""

    @property
    def has_penalty(self) -> bool:
        return self.strength != 0

    def total(self, own: Tensor, penalty: Tensor, logits: Sequence[Tensor]) -> Tensor:
        """Adds a penalty to the site's own loss. Both must be functions of `logits`."""
        if self.strength is not None:
            return own + self.strength * penalty
        # A validation loss has no gradients, and must have one scale from check to check.
        return balanced(self.balance, own, penalty, logits) if own.requires_grad else own
