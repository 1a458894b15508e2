import numpy as np
import pytest
import torch

from locum.imaging.presets import PRESETS
from locum.learning.checkpoint import Checkpoint
from locum.learning.loss import drift
from locum.methods.adapters import Adapters
from locum.methods.visiting import served_network
from locum.networks.adapters import Adapted, Mixers, adapted_weights
from locum.networks.heads import by_head
from locum.networks.registry import build_network
from locum.networks.tensors import load_weights, weights_of
from tests.making import small_plan
from tests.visits import CPU, GROWING, PLAN, SAME, patches_for, same, travel, visitor

both_label_sets = pytest.mark.parametrize("tasks", [SAME, GROWING], ids=["same", "growing"])
IMAGES = torch.randn(2, 1, 16, 16, generator=torch.Generator().manual_seed(0))


def answer(version, tasks, site):
    network = served_network(Adapters(), version.weights, PLAN, CPU, tasks, site)
    return CPU.run(network, IMAGES, site)


@pytest.mark.parametrize("slim", [True, False])
def test_an_adopted_unet_gives_the_same_logits_at_every_site(slim):
    plan = small_plan(slim=slim, labels=["x", "y", "z"], features=[16, 32, 32])
    plain, adapted, images = (
        build_network(plan),
        Adapted(build_network(plan), Mixers(), SAME, "a"),
        torch.randn(1, 1, 8, 16, 16),
    )
    load_weights(adapted, adapted_weights(weights_of(plain), Mixers(), "abc"))
    assert adapted.adapter("c").mixers
    assert torch.allclose(adapted(images, "c"), plain(images), atol=1e-5)


def test_a_kernel_is_mixed_along_its_three_modes():
    reaches = {"outputs": 0.5, "inputs": 0.3, "taps": 0.1}
    network = Adapted(
        build_network(small_plan(features=[16, 32, 64])), Mixers(**reaches), SAME[:1], "a"
    )
    adapter, name = network.adapter("a"), "downsamples.0.conv1.conv.weight"
    kernel = network.body.kernels[name]
    with torch.no_grad():
        mix = {}
        for mode, reach in reaches.items():
            mixer = adapter.mixers[name, mode]
            mix[mode] = torch.eye(len(mixer)) + reach * mixer.normal_()[:, 0]
        expected = torch.einsum(
            "po,st,oit,ij->pjs", mix["outputs"], mix["taps"], kernel.flatten(2), mix["inputs"]
        )
        assert torch.allclose(adapter._remixed(name, kernel).flatten(2), expected, atol=1e-4)


@pytest.mark.parametrize("preset", PRESETS.values(), ids=PRESETS)
@pytest.mark.parametrize("flat", [True, False])
def test_a_site_adds_at_most_a_tenth_of_the_network_in_numbers_and_in_bytes(preset, flat):
    stages, kernel = min(preset.most_stages, 5) - (not flat), [1 if flat else 3, 3, 3]
    plan = small_plan(
        patch=[1 if flat else 32, 32, 32],
        features=[
            min(preset.width << stage, preset.most_features[not flat]) for stage in range(stages)
        ],
        kernels=[kernel] * stages,
        strides=[[1, 1, 1]] + [[1 if flat else 2, 2, 2]] * (stages - 1),
        slim=preset.slim,
    )
    plain = weights_of(build_network(plan))
    models = [plain, *(adapted_weights(plain, Mixers(), sites) for sites in ("a", "ab"))]
    for size in (
        lambda weights: sum(tensor.numel() for tensor in weights.values()),
        lambda weights: len(Checkpoint(weights).to_bytes()),
    ):
        whole, one, two = map(size, models)
        assert one - whole <= 0.1 * whole and 0.02 * whole < two - one <= 0.1 * whole


@both_label_sets
def test_a_visit_changes_the_body_and_no_other_sites_adapter(tasks):
    _, second, third = (
        by_head(model.weights) for model in travel(Adapters(), tasks, weight_decay=0.1)
    )
    assert [key for key in second if not same(second[key], third[key])] == [None]


@both_label_sets
def test_with_a_still_body_nothing_is_forgotten(tasks):
    first, _, third = travel(Adapters(body_rate=0), tasks, weight_decay=0.1)
    assert torch.equal(answer(first, tasks[:1], "a"), answer(third, tasks, "a"))
    assert not torch.equal(answer(third, tasks, "a"), answer(third, tasks, "b"))


@both_label_sets
def test_replay_keeps_an_earlier_sites_answers(tasks):
    def moved(strength):
        first, second = travel(Adapters(distillation=strength, body_rate=0.3), tasks[:2], steps=40)
        images = next(patches_for(tasks[1]).batches(np.random.default_rng(0), size=8)).images
        before, after = (
            CPU.run(served_network(Adapters(), model.weights, PLAN, CPU, known, "a"), images, "a")
            for model, known in ((first, tasks[:1]), (second, tasks[:2]))
        )
        return drift(after, before, tasks[0].labels, tasks[1].labels)

    assert moved(100) < 0.7 * moved(0)


def test_a_new_adapter_starts_from_the_nearest_and_new_labels_from_a_fresh_output_layer():
    *_, model = travel(Adapters(), GROWING)
    heads = by_head(model.weights)

    def start(labels):
        task = GROWING[0].model_copy(update={"site": "new", "labels": labels})
        network = visitor(Adapters(), model, [*GROWING, task]).network
        return weights_of(network.adapter("new"))

    def changed(weights, site):
        theirs = {name.split(".")[-1]: tensor for name, tensor in heads[f"at_{site}"].items()}
        return {name for name, tensor in weights.items() if not torch.equal(tensor, theirs[name])}

    assert not changed(start((1,)), "a") and not changed(start((2,)), "train")
    assert changed(start((1, 2, 3)), "train") == {"output_block_weight", "output_block_bias"}
