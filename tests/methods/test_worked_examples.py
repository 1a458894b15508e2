"""Each method's term, on numbers that can be checked with a pencil."""

from itertools import islice
from math import log

import numpy as np
import pytest
import torch
from torch import nn, tensor

from locum.learning.checkpoint import Checkpoint
from locum.learning.schedules import Plateau
from locum.methods import rw
from locum.methods.aclseg import ACLSeg, Discriminator, difference_loss
from locum.methods.ewc import EWC
from locum.methods.lwf import LwF
from locum.methods.mib import MiB, unbiased_distillation
from locum.methods.sequential import Sequential
from locum.networks.aclseg import Shape, Shared, TaskHead
from locum.networks.heads import Branched
from locum.networks.logits import NEVER
from locum.scenario.training import Task
from tests.making import small_plan
from tests.visits import GROWING, SAME, same, travel, visitor


def logits(*odds):
    """Of one voxel."""
    return tensor(odds).log().view(1, -1, 1)


@pytest.mark.parametrize("kind", [EWC, rw.RiemannianWalk])
def test_the_pull_is_strength_times_importance_times_the_shift(kind):
    (first,) = travel(Sequential(), SAME[:1])
    memory = {name: torch.zeros_like(tensor) for name, tensor in first.weights.items()}
    name = next(iter(memory))
    memory[name][1, 0, 2, 1], memory[name][2, 0, 0, 1] = 3, 5
    guest = visitor(kind(strength=10), Checkpoint(first.weights, memory), SAME[:2])
    weight = guest.network.get_parameter(name)
    with torch.no_grad():
        weight[1] += 0.1
        weight[2] -= 0.2
    for parameter in guest.network.parameters():
        parameter.grad = torch.zeros_like(parameter)
    guest.stages[0].before_update(1)
    assert weight.grad[weight.grad != 0].tolist() == pytest.approx([3, -10], rel=1e-4)


def test_fisher_is_the_mean_of_per_sample_squares_and_every_site_counts():
    method = EWC(samples=3)
    guest = visitor(method, None, SAME[:1])
    visit, (name, parameter) = guest.visit, next(guest.network.named_parameters())
    state = visit.random.bit_generator.state
    fisher = method.measure(guest.network, visit)
    visit.random.bit_generator.state = state
    squares = [
        torch.autograd.grad(visit.task_loss(guest.network, sample), parameter)[0] ** 2
        for sample in islice(visit.patches.batches(visit.random, size=1), 3)
    ]
    assert torch.allclose(fisher[name], sum(squares) / 3)
    assert method.fold(method.fold({"w": 1}, {"w": 2}), {"w": 4}) == {"w": 7}


def test_the_path_score_is_the_fall_in_loss_per_divergence(monkeypatch):
    monkeypatch.setattr(rw, "STEPS_PER_SCORE", 2)
    weight = nn.Parameter(tensor([1.0]))
    path = rw.Path({"w": weight}, decay=0.5, damping=0.25)
    for step, (value, gradient) in enumerate([(1.0, 4.0), (0.5, 2.0), (0.25, 1.0)]):
        weight.data, weight.grad = tensor([value]), tensor([gradient])
        path.follow(step)
    # The loss fell by 4 * 0.5 + 2 * 0.25 over a way of 0.75, while F came to 16 / 4 + 4 / 2.
    assert path.state["score/w"].item() == pytest.approx(2.5 / (1.25 * 6 * 0.75**2 / 2))
    assert path.state["fisher/w"].item() == 6 / 2 + 1 / 2


def test_a_walk_weighs_fisher_and_score_alike_and_averages_with_its_memory():
    method = rw.RiemannianWalk()
    guest = visitor(method, None, SAME[:1])
    guest.visit.notes.clear()
    guest.visit.notes.update({"fisher/w": tensor([1.0, 3.0]), "score/w": tensor([700.0, -5.0])})
    measured = method.measure(guest.network, guest.visit)
    assert measured["w"].tolist() == [0.5 + 2, 1.5 + 0]
    assert method.fold({"w": tensor([0.5, 0.5])}, measured)["w"].tolist() == [1.5, 1]


def test_lwf_distils_for_a_new_site_and_regresses_logits_for_a_new_label():
    method, one, two = LwF(temperature=2, regression=0.5), *GROWING[:2]
    student, teacher = logits(1, 1, 7), logits(1, 9, 2)
    softened = 0.25 * log(0.25 / 0.5) + 0.75 * log(0.75 / 0.5)
    assert method.drift(student, teacher, one, one) == pytest.approx(4 * softened)
    assert method.drift(student, teacher, one, two) == pytest.approx(0.5 * log(9) ** 2)


def test_lwf_warms_the_new_head_up_alone_and_its_teacher_sees_the_same_batch():
    method = LwF(warm_up=0.3)
    (first,) = travel(method, SAME[:1])
    guest = visitor(method, first, SAME[:2], augment=5)
    warm, whole = guest.stages
    assert (warm.share, set(warm.parameters)) == (0.3, set(guest.network.head("b").parameters()))
    batch = next(guest.visit.patches.batches(guest.visit.random))
    assert whole.loss(batch).item() == pytest.approx(warm.loss(batch).item(), abs=1e-5)


def test_mib_lets_the_teachers_background_be_a_new_label():
    student, teacher = logits(0.2, 0.3, 0.5), logits(0.6, 0.4, 1e-9)
    expected = 0.6 * log(0.6 / 0.7) + 0.4 * log(0.4 / 0.3)
    assert unbiased_distillation(student, teacher, [1], [2]) == pytest.approx(expected, rel=1e-4)


def test_mib_starts_a_new_label_with_half_of_the_background_and_keeps_the_old_one():
    guest = visitor(MiB(), travel(MiB(), GROWING[:1])[0], GROWING[:2])
    images = torch.randn(1, 1, 16, 16)
    before, after = (network(images)[0].exp() for network in (guest.visit.arrived, guest.network))
    assert torch.allclose(after[[0, 2]], before[0] / 2, rtol=1e-4)
    assert torch.allclose(after[1], before[1])


def test_the_difference_loss_is_the_mean_squared_cosine():
    shared, private = tensor([[2.0, 0], [0, 5]]), tensor([[3.0, 4], [7, 0]])
    assert difference_loss(shared, private) == pytest.approx((0.36 + 1 + 0.64 + 0) / 4)


def test_the_discriminator_learns_task_from_noise_and_its_gradient_is_reversed():
    adversary = Discriminator(2, visitor(ACLSeg(), None, SAME[:1]).visit)
    code = torch.full((2, 64), 0.5, requires_grad=True)
    plain = nn.functional.cross_entropy(adversary.network(code), torch.full([2], 2))
    ours = adversary.loss(code, 2)
    assert ours.item() == pytest.approx(plain.item())
    assert torch.allclose(torch.autograd.grad(ours, code)[0], -torch.autograd.grad(plain, code)[0])
    bias, updates = adversary.network[-1].bias, 0
    for step in range(150):
        before = bias.clone()
        adversary.prepare(step)
        adversary.learn(step)
        updates += not torch.equal(bias, before)
    assert updates == 30
    assert adversary.network(torch.cat([code[:1], torch.randn(1, 64)])).argmax(1).tolist() == [2, 0]


@pytest.mark.parametrize("ablation", ["none", "concatenation", "basic"])
def test_at_the_papers_size_a_code_has_256_numbers_and_two_shuffles_of_4(ablation):
    shape = Shape.of(small_plan(patch=[1, 256, 256]))
    shared, head = Shared(shape, ablation), TaskHead(shape, [1], ablation)
    images, code = shared(torch.randn(2, 1, 256, 256))
    private, seen = head.private(images), []
    head.decoder.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].flatten(2)))
    assert head.decode(code, private).shape == (2, 2, 256, 256)
    fused = [code * private, code + private] if ablation == "none" else [code, private]
    assert code.shape == (2, 256) and torch.equal(seen[0], torch.stack(fused, dim=1))
    shuffles = [
        module.upscale_factor for module in head.modules() if isinstance(module, nn.PixelShuffle)
    ]
    assert (shuffles, bool(shared.pyramid)) == (
        ([], False) if ablation == "basic" else ([4, 4], True)
    )


@pytest.mark.parametrize(("site", "expected"), [("a", [1, 3]), ("new", [2, 3])])
def test_a_label_comes_from_the_sites_own_head_or_else_the_newest(site, expected):
    class Constant(nn.Module):
        def __init__(self, task):
            super().__init__()
            self.logits = torch.full((1, 4, 1), -99.0)
            self.logits[:, 0], self.logits[:, task.labels] = 5, 5 + " abc".index(task.site)

        def forward(self, features):
            return self.logits

    tasks = [Task(site=s, labels=labels) for s, labels in zip("abc", [[1], [1], [2]], strict=True)]
    combined = Branched(nn.Identity(), Constant, tasks, site)(torch.zeros(1))
    assert combined.flatten().tolist() == pytest.approx([0, *expected, NEVER])


def test_a_new_head_copies_the_newest_and_a_returning_site_keeps_its_own():
    method = Sequential(heads="per_site", split=2)
    _, model = travel(method, SAME[:2])
    new = visitor(method, model, SAME).network
    assert same(new.head("c").state_dict(), new.head("b").state_dict())
    back = visitor(method, model, [*SAME[:2], SAME[0]]).network
    assert same(back.head("a").state_dict(), new.head("a").state_dict())
    assert not same(new.head("a").state_dict(), new.head("b").state_dict())


def test_a_plateau_cuts_the_rate_then_stops_with_the_best_weights():
    network, losses = nn.Linear(1, 1), [5, 4, *[4.5] * 20]
    patches = visitor(Sequential(), None, SAME[:1]).visit.patches
    schedule, rates = Plateau(network, lambda _: losses[step - 1], patches, range(20)), []
    for step in range(12):
        nn.init.constant_(network.bias, step)
        rates.append(schedule.rate(step))
    schedule.finish()
    assert rates[:-1] == pytest.approx(np.repeat([1, 1 / 3, 1 / 9], [5, 3, 3]))
    assert (rates[-1], network.bias.item()) == (None, 2)


def test_a_longer_visit_moves_aclsegs_shared_module_no_further():
    (first,) = travel(ACLSeg(), GROWING[:1])

    def reach(steps):
        guest = visitor(ACLSeg(), first, GROWING[:2], steps=steps)
        return steps * guest.stages[0].rates[next(guest.network.body.parameters())]

    assert reach(100) == pytest.approx(2) == reach(3000)
