from itertools import islice

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from monai.losses import DiceCELoss
from monai.networks.nets import DynUNet

from locum.imaging.preprocessing import Prepared
from locum.learning.augmentation import random_pose
from locum.learning.checkpoint import Checkpoint
from locum.learning.device import Device
from locum.learning.loss import segmentation_loss
from locum.learning.optimiser import Optimiser, orthogonalised
from locum.learning.patches import Patches
from locum.metrics.masks import dice
from locum.networks.registry import build_network
from locum.networks.tensors import load_weights, weights_of
from locum.networks.unet import OutputLayer, add_upsampled
from locum.scenario.training import Task
from locum.serving.windows import segment
from tests.making import InMemory, small_plan, small_recipe

CPU = Device.choose("cpu", "float32")
TASK = Task(site="a", labels=[1])


@pytest.mark.parametrize(
    ("predicted", "true", "expected"),
    [([1, 1, 0, 0], [1, 0, 1, 1], 0.4), ([0, 0], [0, 1], 0), ([1], [0], 0), ([0], [0], None)],
)
def test_dice(predicted, true, expected):
    assert dice(np.array(predicted, bool), np.array(true, bool)) == expected


def test_the_loss_is_monais():
    torch.manual_seed(0)
    logits, labels = torch.randn(2, 4, 5, 6, 7), torch.randint(4, (2, 5, 6, 7))
    theirs = DiceCELoss(False, True, softmax=True, batch=True, smooth_nr=1, smooth_dr=1)
    expected = theirs(logits, labels[:, None])
    assert torch.isclose(segmentation_loss(logits, labels.byte(), [1, 2, 3]), expected)


@pytest.mark.parametrize(("unknown", "background"), [([], 0.5), ([1], 0.7)])
def test_a_label_that_a_site_lacks_is_wrong_unless_it_is_unknown(unknown, background):
    odds = torch.tensor([[[0.5, 0.1], [0.2, 0.1], [0.3, 0.8]]])
    loss = segmentation_loss(odds.log(), torch.tensor([[0, 2]]).byte(), [2], unknown=unknown)
    assert loss == pytest.approx(-np.log(background * 0.8) / 2 + 1 - (1.6 + 1) / (1.1 + 1 + 1))


@pytest.mark.parametrize("batch", [1, 3])
def test_the_fast_paths_compute_what_monais_plain_network_does(batch):
    torch.manual_seed(0)
    ours = build_network(small_plan(slim=False))
    theirs = DynUNet(3, 1, 2, [3, 3, 3], [1, 2, 2], [2, 2], filters=[4, 8, 8])
    weights = weights_of(ours)
    weights["output_block.conv.conv.weight"] = weights.pop("output_block.weight").view(
        2, 4, 1, 1, 1
    )
    weights["output_block.conv.conv.bias"] = weights.pop("output_block.bias")
    load_weights(theirs, weights)
    CPU.place(ours)
    images = torch.randn(batch, 1, 8, 16, 16)
    outputs = CPU.run(ours, images), theirs(images)
    assert torch.allclose(*outputs, atol=1e-3)
    for output in outputs:
        output.square().mean().backward()
    for mine, other in zip(ours.parameters(), theirs.parameters(), strict=True):
        assert torch.allclose(mine.grad, other.grad.view_as(mine), atol=1e-3)


@pytest.mark.parametrize("shape", [(8, 60), (30, 9)])
def test_orthogonalising_keeps_directions_and_evens_out_their_sizes(shape):
    torch.manual_seed(0)
    matrix = torch.randn(shape) * torch.linspace(0.05, 1, shape[0])[:, None]
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    core = left.T @ orthogonalised(matrix[None])[0] @ right.T
    assert torch.allclose(core, core.diag().diag(), atol=1e-2)
    assert core.diag().min() > 0.6 and core.diag().max() < 1.25


def test_adam_is_pytorchs():
    torch.manual_seed(0)
    ours = torch.nn.Parameter(torch.randn(3, 4, 3, 3))
    theirs = torch.nn.Parameter(ours.detach().clone())
    mine = Optimiser([ours], small_recipe(optimiser="adam", weight_decay=0.1))
    other = torch.optim.AdamW([theirs], lr=0.01, betas=(0.9, 0.99), weight_decay=0.1)
    for _ in range(5):
        ours.grad = torch.randn_like(ours)
        theirs.grad = ours.grad.clone()
        mine.step(0.01)
        other.step()
    assert torch.allclose(ours, theirs, atol=1e-6)


@pytest.mark.parametrize("name", ["muon", "adam"])
def test_weights_without_a_gradient_stay_as_they_are(name):
    kernel, head, used = (
        torch.nn.Parameter(torch.ones(*shape)) for shape in ([4, 4, 3], [3, 4], [3, 4])
    )
    optimiser = Optimiser([kernel, head, used], small_recipe(optimiser=name, weight_decay=0.1))
    (kernel.sum() + head.sum() + used.sum()).backward()
    optimiser.step(0.07)
    before = [weight.detach().clone() for weight in (kernel, head, used)]
    for _ in range(100):
        used[0].sum().backward()
        optimiser.step(0.07)
    assert torch.equal(kernel, before[0]) and torch.equal(head, before[1])
    assert torch.equal(used[1:], before[2][1:]) and used[0].max() < 0


@given(st.integers(0, 10_000), st.sampled_from([(1, 1, 1), (5, 1, 1), (2, 0.7)]))
def test_a_pose_is_a_small_turn_in_millimetres_and_never_a_mirror(seed, spacing):
    pose = random_pose(spacing, 5, np.random.default_rng(seed))
    physical = np.diag(spacing) @ pose / spacing
    assert np.linalg.det(physical) > 0 and physical.diagonal().min() > 0.6
    products = physical.T @ physical
    assert np.allclose(products, np.diag(products.diagonal()))


@pytest.mark.parametrize("patch", [(8, 24, 32), (1, 24, 32)])
def test_augmented_patches_keep_left_left_and_labels_on_their_structures(patch):
    mask = np.zeros((8, 20, 24), np.uint8)
    mask[:, 6:14, 3:9], mask[:, 6:14, 15:21] = 1, 2
    example = InMemory(60 + 150 * (mask > 0), mask)
    patches = Patches({TASK: [example]}, small_plan(patch=patch), small_recipe(augment=5), CPU)
    for images, labels, *_ in islice(patches.batches(np.random.default_rng(0), size=1), 40):
        first, second = (torch.nonzero(labels == label)[:, -1].float().mean() for label in (1, 2))
        assert first < second
        assert torch.corrcoef(torch.stack([images.flatten(), labels.flatten() > 0]))[0, 1] > 0.7


def test_the_set_share_of_patches_holds_a_rare_label():
    mask = np.zeros((40, 200, 200), np.uint8)
    mask[30, 150, 20] = 1
    patches = Patches(
        {TASK: [InMemory(mask, mask)]}, small_plan(), small_recipe(foreground=0.25), CPU
    )
    batch = next(patches.batches(np.random.default_rng(0), size=40))
    assert batch.labels.flatten(1).any(dim=1).sum() == 10


@given(
    st.tuples(st.integers(1, 20), st.integers(3, 40), st.integers(3, 40)),
    st.sampled_from([(8, 16, 16), (1, 16, 16), (8, 16, 1)]),
    st.sampled_from([1, 1.5]),
)
def test_windows_cover_any_image_exactly(shape, patch, stretch):
    image = np.random.default_rng(0).normal(size=(1, *shape)).astype(np.float16)
    prepared = Prepared(image, tuple(slice(0, size) for size in shape), shape)
    plan = small_plan(patch=patch, stretch=stretch)
    mask = segment(lambda batch: torch.cat([0 * batch, batch], dim=1), prepared, plan, CPU)
    assert np.array_equal(mask, image[0] > 0)


def test_a_checkpoint_is_the_same_bytes_after_a_round_trip():
    stored = Checkpoint(weights_of(build_network(small_plan())), {"a/b": torch.ones(2)}).to_bytes()
    restored = Checkpoint.from_bytes(stored)
    assert restored.to_bytes() == stored
    assert list(restored.memory) == ["a/b"]


@pytest.mark.parametrize("stride", [(2, 2), (2, 2, 2), (1, 2, 2), (2, 1, 1)])
def test_upsampling_is_a_transposed_convolution(stride):
    torch.manual_seed(0)
    features, kernel = torch.randn(2, 5, *(3, 4, 6)[: len(stride)]), torch.randn(5, 3, *stride)
    transposed = getattr(torch.nn.functional, f"conv_transpose{len(stride)}d")
    upsampled = transposed(features, kernel, stride=stride)
    skip = torch.randn_like(upsampled)
    assert torch.allclose(add_upsampled(skip, features, kernel), skip + upsampled, atol=1e-5)


@pytest.mark.parametrize("cell", [(2, 2), (1, 2, 2), (2, 1, 1)])
def test_each_voxel_of_a_cell_gets_its_own_row_of_the_head(cell):
    torch.manual_seed(0)
    head, features = OutputLayer(5, 3, cell), torch.randn(2, 5, *[4] * len(cell))
    torch.nn.init.normal_(head.weight)
    kernel = head.weight.view(3, *cell, 5).movedim(-1, 0)
    enlarge = getattr(torch.nn.functional, f"conv_transpose{len(cell)}d")
    expected = enlarge(features, kernel, head.bias.view(3, -1)[:, 0], stride=cell)
    torch.testing.assert_close(head(features), expected)
