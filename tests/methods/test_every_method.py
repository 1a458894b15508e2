"""What must hold for every method, with the same labels at each site and with growing ones."""

import pytest
import torch

from locum.learning import resuming as resume_file
from locum.learning.optimiser import Optimiser
from locum.learning.resuming import ResumeFile
from locum.methods.aclseg import ACLSeg
from locum.methods.adapters import Adapters
from locum.methods.ewc import EWC
from locum.methods.lwf import LwF
from locum.methods.mib import MiB
from locum.methods.rw import RiemannianWalk
from locum.methods.sequential import Sequential
from locum.networks.tensors import weights_of
from tests.visits import GROWING, SAME, same, travel, visitor

OFF = {"strength": 0}
# Each term alone, and the settings that remove it.
TERMS = {
    "ewc": (EWC(samples=2), OFF),
    "ewc with heads": (EWC(samples=2, heads="per_site", split=1), OFF),
    "rw": (RiemannianWalk(), OFF),
    "rw with heads": (RiemannianWalk(heads="per_site"), OFF),
    "lwf": (LwF(warm_up=0), OFF),
    "lwf with one head": (LwF(heads="shared"), OFF),
    "mib": (MiB(), OFF),
    "mib with heads": (MiB(heads="per_site"), OFF),
    "adversarial": (ACLSeg(difference=0), {"adversarial": 0}),
    "difference": (ACLSeg(adversarial=0), {"difference": 0}),
}
METHODS = [EWC(samples=2), RiemannianWalk(), LwF(), MiB(), ACLSeg(), Adapters()]
HEADED = [Sequential, EWC, RiemannianWalk, LwF, MiB]

each_method = pytest.mark.parametrize("method", METHODS, ids=lambda method: type(method).__name__)
both_label_sets = pytest.mark.parametrize(
    "tasks", [pytest.param(SAME, marks=pytest.mark.slow), GROWING], ids=["same", "growing"]
)


def second_gradient(method, model, tasks, moved):
    """Of the first layer, once the weights have taken a step to `moved`."""
    guest = visitor(method, model, tasks)
    stage = guest.stages[-1]
    with torch.no_grad():
        for name, parameter in guest.network.named_parameters():
            parameter.copy_(moved[name])
    batch = next(guest.visit.patches.batches(guest.visit.random))
    stage.loss(batch).backward()
    if stage.before_update:
        stage.before_update(1)
    return next(guest.network.parameters()).grad


@both_label_sets
@pytest.mark.parametrize(("method", "off"), TERMS.values(), ids=TERMS)
def test_its_term_acts_at_the_second_step_of_the_second_and_third_site(method, off, tasks):
    for count, model in enumerate(travel(method, tasks[:2]), start=2):
        moved = visitor(method, model, tasks[:count]).train(span=range(1))[0].weights
        with_it, without = (
            second_gradient(variant, model, tasks[:count], moved)
            for variant in (method, method.model_copy(update=off))
        )
        assert (with_it - without).norm() > 1e-4 * without.norm()


@pytest.mark.parametrize("kind", [EWC, RiemannianWalk, LwF, MiB])
@pytest.mark.parametrize("heads", ["shared", "per_site"])
def test_with_no_strength_it_is_fine_tuning(kind, heads):
    ours, plain = (
        travel(method, SAME)[-1]
        for method in (kind(strength=0, heads=heads), Sequential(heads=heads))
    )
    assert same(ours.weights, plain.weights)


@pytest.mark.parametrize("kind", HEADED)
def test_a_first_visit_is_the_plain_one_that_runs_share(kind):
    method = kind(heads="per_site", split=1, body="frozen")
    assert method.bare(1) == Sequential().bare(1)
    assert same(
        travel(method, GROWING[:1])[0].weights, travel(Sequential(), GROWING[:1])[0].weights
    )


@each_method
def test_measuring_leaves_the_model_unchanged(method):
    guest = visitor(method, travel(method, SAME[:1])[0], SAME[:2])
    weights = guest.train()[0].weights
    guest.measure(weights)
    assert same(weights_of(guest.network), weights)


@both_label_sets
@each_method
def test_its_state_survives_a_save_and_load_and_does_not_grow(method, tasks):
    *_, second, third = travel(method, tasks)
    assert third.to_bytes() == travel(method, tasks, through_bytes=False)[-1].to_bytes()
    assert all(name.startswith("codes/") for name in second.memory.keys() ^ third.memory.keys())
    assert all(name.startswith("heads.") for name in third.weights.keys() - second.weights.keys())


@pytest.mark.parametrize("schedule", [pytest.param("linear", marks=pytest.mark.slow), "plateau"])
@each_method
def test_an_interrupted_visit_resumes_to_the_same_bits(method, schedule, tmp_path, monkeypatch):
    recipe = {"steps": 12, "augment": 2, "schedule": schedule}
    monkeypatch.setattr("locum.learning.schedules.VALIDATION_BATCHES", 1)
    (model,) = travel(method, GROWING[:1])

    def finish(**options):
        guest = visitor(method, model, GROWING[:2], **recipe)
        trained, outcome = guest.train(snapshots_at=[2, 11], **options)
        return trained.to_bytes(), outcome.loss, guest.measure(trained.weights)

    unbroken, update, steps = finish(), Optimiser.step, []

    def failing(optimiser, rate):
        steps.append(rate)
        if len(steps) == 8:
            raise KeyboardInterrupt
        update(optimiser, rate)

    monkeypatch.setattr(resume_file, "SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(Optimiser, "step", failing)
    with pytest.raises(KeyboardInterrupt):
        finish(resume_file=ResumeFile(tmp_path / "mark"))
    assert ResumeFile(tmp_path / "mark").step >= 5
    resumed = finish(resume_file=ResumeFile(tmp_path / "mark"))
    assert resumed[:2] == unbroken[:2] and same(resumed[2], unbroken[2])


@pytest.mark.parametrize("kind", HEADED)
@pytest.mark.parametrize("heads", ["shared", "per_site"])
@pytest.mark.parametrize("body", ["plastic", "frozen"])
def test_only_the_parts_that_the_setting_frees_change(kind, heads, body):
    _, second, third = travel(kind(heads=heads, body=body, split=1), GROWING, weight_decay=0.1)
    changed = {
        name
        for name, tensor in second.weights.items()
        if not torch.equal(tensor, third.weights[name])
    }
    if heads == "shared":
        head = {
            name for name in second.weights if name.startswith(("upsamples.1.", "output_block."))
        }
        assert changed == (head if body == "frozen" else set(second.weights))
    elif body == "frozen":
        assert not changed
    else:  # Only LwF trains earlier heads.
        assert changed == {
            name for name in second.weights if kind is LwF or name.startswith("body.")
        }


def test_aclseg_freezes_private_modules_and_heads_with_their_norm_statistics():
    _, second, third = travel(ACLSeg(), GROWING, weight_decay=0.1)
    kept = {
        name for name, tensor in second.weights.items() if torch.equal(tensor, third.weights[name])
    }
    assert kept == {name for name in second.weights if name.startswith("heads.")}
    assert any("private" in name and "running_mean" in name for name in kept)
