import pytest
import torch

from locum.learning.balance import balanced
from locum.methods.ewc import EWC
from locum.methods.rw import RiemannianWalk
from tests.visits import SAME, travel, visitor


@pytest.mark.parametrize("scale", [1e-4, 1, 1e4])
def test_a_penalty_on_logits_pulls_by_its_share_whatever_its_scale(scale):
    logits = torch.tensor([1.0, 1.0], requires_grad=True)
    balanced(0.5, 6 * logits[0], scale * logits[1] ** 2, [logits]).backward()
    assert logits.grad.tolist() == pytest.approx([6, 3])


@pytest.mark.parametrize("kind", [EWC, RiemannianWalk])
def test_a_penalty_on_weights_pulls_back_by_its_share(kind):
    method = kind(balance=0.25)
    guest = visitor(method, travel(method, SAME[:1])[0], SAME[:2])
    pull, weights = method.pull(guest.network, guest.visit), list(guest.network.parameters())
    for weight in weights:
        weight.data += 0.01
        weight.grad = torch.ones_like(weight)
    pull(0)
    added = torch.cat([weight.grad.flatten() - 1 for weight in weights])
    assert added.min() >= 0
    assert added.norm().item() == pytest.approx(0.25 * len(added) ** 0.5, rel=1e-3)
