import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from locum.errors import UserError
from locum.imaging.fingerprint import Fingerprint
from locum.imaging.planning import make_plan
from locum.imaging.presets import PRESETS
from locum.learning.network import unet
from locum.scenario.schema import Scenario
from tests.making import surveyed, write


def scenario(preset="full", labels=("a",), **plan):
    return Scenario(name="a", labels=labels, sites=[{"name": "a"}], training=preset, plan=plan)


def planned(shape, spacing, /, preset="full", fine=None, **plan):
    extent = tuple(np.multiply(shape, spacing).tolist())
    fingerprint = Fingerprint(
        samples=30,
        spacing=spacing,
        fine_spacing=fine or spacing,
        extent=extent,
        whole_extent=extent,
        is_flat=1 in shape,
        windows=[None],
    )
    return make_plan(fingerprint, scenario(preset, **plan))[0]


def test_the_full_hippocampus_plan_is_nnunets(real_data, tmp_path):
    (tmp_path / "data").symlink_to(real_data / "hippocampus")
    fingerprint = surveyed(tmp_path / "data", known=("anterior", "posterior")).fingerprint()
    plan, recipe = make_plan(fingerprint, scenario())
    assert (plan.spacing, plan.patch) == ((1, 1, 1), (40, 56, 40))
    assert (plan.features, recipe.steps) == ((32, 64, 128, 256), 62_500)


def test_thick_slices_are_left_alone_until_the_plane_catches_up():
    plan = planned((20, 320, 320), (4, 0.625, 0.625), fine=(3, 0.6, 0.6))
    assert plan.spacing == (3, 0.625, 0.625)
    assert plan.kernels[:3] == ((1, 3, 3), (1, 3, 3), (3, 3, 3))
    assert plan.strides[:4] == ((1, 1, 1), (1, 2, 2), (1, 2, 2), (2, 2, 2))


@pytest.mark.parametrize(
    ("shape", "spacing", "options", "flat_axis"),
    [
        ((1, 300, 400), (1, 1, 1), {}, 0),
        ((200, 200, 3), (1, 1, 5), {}, 2),
        ((200, 30, 200), (1, 4, 1), {"dimensions": 2}, 1),
        ((30, 200, 200), (4, 1, 1), {}, None),
    ],
)
def test_2d_slice_wise_or_3d(shape, spacing, options, flat_axis):
    plan = planned(shape, spacing, **options)
    assert plan.flat_axis == flat_axis
    assert [step is None for step in plan.spacing] == [axis == flat_axis for axis in range(3)]


@given(
    st.tuples(st.integers(1, 600), st.integers(4, 600), st.integers(4, 600)),
    st.tuples(*[st.sampled_from([0.3, 0.8, 1.0, 2.5, 6.0])] * 3),
    st.sampled_from(list(PRESETS)),
)
def test_every_plan_fits_its_budget_and_its_network(shape, spacing, preset):
    plan = planned(shape, spacing, preset)
    patch = [plan.patch[axis] for axis in plan.network_axes]
    assert np.prod(patch) <= PRESETS[preset].patch_voxels[len(patch) - 2]
    with torch.device("meta"):
        assert unet(plan)(torch.zeros(1, 1, *patch)).shape == (1, 2, *patch)


def test_overrides_carry_through_to_what_depends_on_them():
    plan = planned((64, 64, 64), (1, 1, 1), spacing=[2, 2, 2], width=4, depth=3, crop=False)
    assert (plan.patch, plan.features, plan.crop) == ((32, 32, 32), (4, 8, 16), False)
    with pytest.raises(UserError, match="same number of stages"):
        planned((64, 64, 64), (1, 1, 1), depth=4, features=[4, 8, 16])
    with pytest.raises(UserError, match="must be a multiple of"):
        planned((64, 64, 64), (1, 1, 1), patch=[33, 32, 32])


@pytest.mark.parametrize(("known", "high"), [(("liver",), 70), (("liver", "bone"), 900)])
def test_the_ct_window_spares_labels_that_the_first_site_lacks(tmp_path, known, high):
    for index in range(4):
        image = np.full((10, 24, 24), -1000, np.int16)
        image[:, 4:20, 4:20], image[:, 5:9, 5:19] = index, 900
        image[:, 12:18, 6:12], image[:, 12:18, 12:18] = 50, 70
        write(tmp_path / f"a/images/{index}.nii", image)
        write(tmp_path / f"a/labels/{index}.nii", np.isin(image, [50, 70]).astype(np.uint8))
    inventory = surveyed(tmp_path / "a", known=known, labels={"liver": 1})
    assert inventory.fingerprint().windows[0].high == high
