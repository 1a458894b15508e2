import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from monai.metrics import compute_hausdorff_distance, compute_surface_dice
from scipy.ndimage import gaussian_filter

from locum.metrics.masks import outline


@given(st.integers(0, 10_000), st.sampled_from([(9, 14, 12), (1, 30, 25)]))
def test_distances_are_monais(seed, shape):
    random = np.random.default_rng(seed)
    fields = (gaussian_filter(random.normal(size=shape), 1.5) for _ in range(2))
    masks = [field > np.quantile(field, 0.8) for field in fields]
    spacing = random.uniform(0.5, 3, 3).tolist()
    ours = outline(*masks, spacing, 2.5)
    pair = [torch.tensor(mask.squeeze())[None, None] for mask in masks]
    options = {"include_background": True, "spacing": spacing[shape[0] == 1 :]}
    assert ours.hd95 == pytest.approx(
        compute_hausdorff_distance(*pair, percentile=95, **options).item(), rel=1e-4
    )
    assert ours.surface_dice == pytest.approx(compute_surface_dice(*pair, [2.5], **options).item())


def test_a_missed_structure_is_the_worst_case_and_pieces_are_counted():
    empty = np.zeros((1, 30, 20), bool)
    specks = empty.copy()
    specks[0, [1, 2, 9], [1, 2, 9]] = True
    assert outline(empty, specks, (7, 1, 2), 1) == (50, 0, 0, 2)
    assert outline(specks, empty, (7, 1, 2), 1) == (50, 0, 2, 0)
    assert outline(empty, empty, (7, 1, 2), 1) is None
