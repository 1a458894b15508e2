import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from locum.imaging.coding import Coding
from locum.imaging.geometry import Grid, Reorientation
from locum.imaging.preprocessing import prepare, prepare_mask, restore
from locum.imaging.resampling import resample
from tests.making import blob, small_plan

shapes = st.tuples(*[st.integers(1, 9)] * 3)


def trilinear(volumes, shape):
    tensor = torch.from_numpy(volumes)[None]
    return torch.nn.functional.interpolate(tensor, shape, mode="trilinear")[0].numpy()


@given(shapes, shapes)
def test_enlarging_is_trilinear(shape, extra):
    volume = np.random.default_rng(0).random(shape, np.float32)
    larger = tuple(np.add(shape, extra).tolist())
    assert np.allclose(resample(volume, larger), trilinear(volume[None], larger)[0], atol=1e-5)


@given(shapes, st.integers(2, 4))
def test_shrinking_averages(shape, factor):
    volume = np.random.default_rng(0).random(np.multiply(shape, factor))
    blocks = volume.reshape([length for size in shape for length in (size, factor)])
    assert np.allclose(resample(volume, shape), blocks.mean(axis=(1, 3, 5)), atol=1e-5)


@given(st.integers(0, 1000))
def test_restoring_takes_the_best_interpolated_score(seed):
    image, _ = blob(seed)
    prepared = prepare(image[None], (1, 1, 1), small_plan(spacing=[2, 3, 1.5]))
    scores = np.random.default_rng(seed).normal(size=(3, *prepared.image.shape[1:])).astype("f")
    scores[0] += 3
    assert np.array_equal(
        restore(scores, prepared, Coding(len(scores) - 1)),
        trilinear(scores, image.shape).argmax(axis=0),
    )


def test_ct_is_cropped_to_the_body_and_windowed():
    image = np.full((1, 20, 20, 20), -1000, np.int16)
    image[0, 5:10, 6:12, 7:14] = 40
    image[0, 7, 8, 9] = 3000
    window = {"low": -200, "high": 300, "mean": 100, "deviation": 50}
    prepared = prepare(image, (1, 1, 1), small_plan(normalisation=[window]))
    assert prepared.box == (slice(3, 12), slice(4, 14), slice(5, 16))
    assert np.unique(prepared.image) == pytest.approx([-6, -1.2, 4], abs=1e-3)


def test_mr_does_not_depend_on_its_scale_and_a_mask_survives_the_round_trip():
    image, mask = blob(0)
    plan = small_plan(spacing=[1, 1, 0.5])
    prepared = prepare(image[None], (2, 1, 1), plan)
    assert np.allclose(prepare(image[None] * 7e3, (2, 1, 1), plan).image, prepared.image, atol=1e-2)
    labels = prepare_mask(mask, prepared)
    assert labels.shape == (16, 20, 48)
    assert np.array_equal(
        restore(np.stack([labels == 0, labels == 1]).astype("f"), prepared, Coding(1)), mask
    )


@given(st.permutations(range(3)), st.sets(st.integers(0, 2)), st.sampled_from([0, 20, 45]))
def test_all_orientations_of_a_grid_have_one_standard_form(order, flipped, degrees):
    cosine, sine = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    steps = np.array([[cosine, -sine, 0], [sine, cosine, 0], [0, 0, 1]]) * [1, 2, 3]
    grid = Grid.of((2, 3, 4), steps=steps, origin=np.array([5, 6, 7]))
    values = np.arange(24).reshape(grid.shape)
    turn = Reorientation(tuple(order), tuple(flipped))
    first, second = Reorientation.to_standard(grid), Reorientation.to_standard(turn.grid(grid))
    assert np.array_equal(second.apply(turn.apply(values)), first.apply(values))
    assert np.allclose(second.grid(turn.grid(grid)).affine, first.grid(grid).affine)
    assert np.array_equal(turn.undo(turn.apply(values)), values)
