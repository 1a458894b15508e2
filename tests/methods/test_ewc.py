from itertools import islice

import numpy as np
import pytest
import torch

from locum.learning.checkpoint import Checkpoint
from locum.learning.device import Device
from locum.learning.network import unet, weights_of
from locum.learning.patches import Patches
from locum.methods.base import Visit
from locum.methods.ewc import EWC
from locum.methods.sequential import Sequential
from locum.methods.visiting import visit_site
from tests.making import InMemory, blob, small_plan, small_recipe


@pytest.fixture
def patches():
    examples = [InMemory(*blob(seed)) for seed in range(3)]
    return Patches(examples, small_plan(), small_recipe(), Device.choose("cpu", "float32"))


@pytest.fixture
def network(patches):
    torch.manual_seed(0)
    network = unet(patches.plan)
    patches.device.place(network)
    return network


def arriving(network, patches, memory=None):
    return Visit("b", ("a",), weights_of(network), memory or {}, patches, np.random.default_rng(0))


def test_the_penalty_is_half_the_strength_times_fisher_times_the_squared_shift(network, patches):
    fisher = {name: torch.zeros_like(it) for name, it in weights_of(network).items()}
    name = next(iter(fisher))
    fisher[name][1, 0, 2, 0, 1], fisher[name][2, 0, 0, 1, 1] = 3, 5
    visit = arriving(network, patches, fisher)
    (stage,) = EWC(strength=10).stages(network, visit)
    with torch.no_grad():
        network.get_parameter(name)[1] += 0.1
        network.get_parameter(name)[2] -= 0.2
    batch = next(patches.batches(visit.random))
    penalty = stage.loss(batch) - visit.task_loss(network, batch)
    assert penalty.item() == pytest.approx(10 / 2 * (3 * 0.1**2 + 5 * 0.2**2), rel=1e-4)
    (gradient,) = torch.autograd.grad(penalty, network.get_parameter(name))
    assert gradient[2, 0, 0, 1, 1].item() == pytest.approx(10 * 5 * -0.2, rel=1e-3)


def test_fisher_is_the_mean_of_per_sample_squares_and_leaves_the_model_alone(network, patches):
    visit = arriving(network, patches)
    fisher = EWC(samples=3).measure(network, visit)
    assert all(torch.equal(it, visit.weights[name]) for name, it in weights_of(network).items())
    name, parameter = next(network.named_parameters())
    squares = [
        torch.autograd.grad(visit.task_loss(network, sample), parameter)[0] ** 2
        for sample in islice(patches.batches(np.random.default_rng(0), size=1), 3)
    ]
    assert torch.allclose(fisher[name], sum(squares) / 3)
    assert fisher.keys() == visit.weights.keys()


def test_every_earlier_site_counts():
    memory = {}
    for value in (1.0, 2.0, 4.0):
        memory = EWC().fold(memory, {"w": torch.tensor(value)})
    assert memory == {"w": 7}


def test_strength_holds_important_weights_and_zero_is_fine_tuning(patches):
    first, _ = visit_site(EWC(samples=4), None, patches, site="a", visited=(), seed=0)
    first = Checkpoint.from_bytes(first.to_bytes())

    def drift(method):
        second, _ = visit_site(method, first, patches, site="b", visited=("a",), seed=1)
        shifts = (
            first.memory[k] * (it - first.weights[k]) ** 2 for k, it in second.weights.items()
        )
        return sum(shift.sum().item() for shift in shifts)

    assert drift(EWC(strength=0, samples=1)) == drift(Sequential())
    assert drift(EWC(strength=1e4, samples=1)) < drift(Sequential()) / 2
