import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from locum.imaging.fingerprint import Fingerprint
from locum.imaging.preprocessing import prepare
from locum.imaging.presets import PRESETS
from locum.learning.planning import make_plan
from locum.methods.aclseg import ACLSeg
from locum.networks.registry import build_network
from locum.networks.unet_architecture import unet_of
from locum.scenario.schema import Scenario
from locum.support.errors import UserError
from tests.making import blob, paired_site, surveyed, write


def scenario(preset="full", labels=("a",), **plan):
    return Scenario(name="a", labels=labels, sites=[{"name": "a"}], training=preset, plan=plan)


def planned(shape, spacing, /, preset="full", fine=None, thickness=None, **plan):
    extent = tuple(np.multiply(shape, spacing).tolist())
    fingerprint = Fingerprint(
        samples=30,
        spacing=spacing,
        fine_spacing=fine or spacing,
        extent=extent,
        whole_extent=extent,
        is_flat=1 in shape,
        windows=[None],
        thickness=thickness and [thickness] * 3,
    )
    return make_plan(fingerprint, scenario(preset, **plan))[0]


def test_the_full_hippocampus_plan_is_nnunets(real_data, tmp_path):
    (tmp_path / "data").symlink_to(real_data / "hippocampus")
    fingerprint = surveyed(tmp_path / "data", known=("anterior", "posterior")).fingerprint()
    plan, recipe = make_plan(fingerprint, scenario())
    assert (plan.spacing, plan.patch) == ((1, 1, 1), (40, 56, 40))
    assert (unet_of(plan).features, recipe.steps) == ((32, 64, 128, 256), 62_500)


def test_thick_slices_are_left_alone_until_the_plane_catches_up():
    plan = planned((20, 320, 320), (4, 0.625, 0.625), fine=(3, 0.6, 0.6))
    assert plan.spacing == (3, 0.625, 0.625)
    assert unet_of(plan).kernels[:3] == ((1, 3, 3), (1, 3, 3), (3, 3, 3))
    assert unet_of(plan).strides[:4] == ((1, 1, 1), (1, 2, 2), (1, 2, 2), (2, 2, 2))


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
    st.sampled_from([None, 1.0, 8.0, 60.0]),
)
def test_every_plan_fits_its_budget_and_its_network(shape, spacing, preset, thickness):
    plan = planned(shape, spacing, preset, thickness=thickness)
    patch = [plan.patch[axis] for axis in plan.network_axes]
    assert (
        np.prod(patch) / np.prod(unet_of(plan).strides[0])
        <= PRESETS[preset].patch_cells[len(patch) - 2]
    )
    with torch.device("meta"):
        assert build_network(plan)(torch.zeros(1, 1, *patch)).shape == (1, 2, *patch)


def seen(plan):
    """A patch's sides in mm."""
    return np.array([plan.patch[axis] * plan.spacing[axis] for axis in plan.network_axes])


def test_thick_slices_are_seen_whole_and_are_not_upsampled():
    plan = planned((10, 128, 128), (10, 1.5, 1.5), "quick", fine=(5, 1.4, 1.4), thickness=12)
    assert (plan.spacing, plan.patch, len(unet_of(plan).features)) == (
        (None, 1.5, 1.5),
        (1, 128, 128),
        5,
    )
    assert "It is 2D, since slices are 6.7 times as thick as a pixel." in plan.reasons
    assert plan.reasons[-1] == "A patch shows a whole slice."


def test_thin_structures_keep_their_resolution():
    plan = planned((1, 500, 500), (1, 1, 1), "quick", thickness=3)
    assert (plan.spacing, unet_of(plan).strides[0]) == ((None, 1, 1), (1, 1, 1))
    assert "since the thinnest label is 3.0 voxels thick" in " ".join(plan.reasons)


@pytest.mark.parametrize("thickness", [None, 15, 60])
@pytest.mark.parametrize("preset", ["quick", "standard"])
def test_a_patch_of_a_large_ct_shows_where_it_is(preset, thickness):
    shape, spacing = (300, 512, 512), (1.5, 0.8, 0.8)
    plan = planned(shape, spacing, preset, thickness=thickness)
    assert plan.flat_axis is None
    assert (seen(plan) / np.multiply(shape, spacing)).min() > 0.25
    assert max(plan.spacing) <= (thickness or 16) / 4


@pytest.mark.parametrize("shape", [(35, 50, 35), (37, 52, 36)])
def test_a_volume_that_nearly_fits_a_patch_keeps_all_its_detail(shape):
    plan = planned(shape, (1, 1, 1), "quick", thickness=8)
    assert (plan.spacing, unet_of(plan).strides[0]) == ((1, 1, 1), (1, 1, 1))


@given(st.sampled_from([0.1, 0.5, 4]), st.sampled_from([2, 9, 40]), st.integers(8, 400))
def test_a_plan_follows_sizes_in_voxels_and_not_their_unit(unit, thickness, size):
    first, second = (
        planned((size, 200, 200), (2 * scale, scale, scale), "quick", thickness=thickness * scale)
        for scale in (1, unit)
    )
    assert np.allclose(np.array(first.spacing) * unit, second.spacing, rtol=0.011)
    assert len(unet_of(first).features) == len(unet_of(second).features)


def test_thickness_is_the_thinnest_labels_and_unknown_while_labels_are_to_come(tmp_path):
    for index in range(9):  # Five are for training, the fewest that are measured.
        mask = np.zeros((12, 24, 24), np.uint8)
        mask[1:11, 2:12, 2:20], mask[2:6, 14:16, 3:9] = 1, 2
        image = blob(index, mask.shape)[0]
        write(tmp_path / f"a/images/{index}.nii", image, spacing=(1, 2, 3))
        write(tmp_path / f"a/labels/{index}.nii", mask, spacing=(1, 2, 3))
    labels = {"x": 1, "y": 2}
    assert surveyed(tmp_path / "a", ("x", "y"), labels=labels).fingerprint().thickness == (12, 4, 6)
    assert surveyed(tmp_path / "a", ("x", "y", "z"), labels=labels).fingerprint().thickness is None


def test_a_label_that_few_patients_have_is_not_measured(tmp_path):
    for index in range(12):
        image, mask = blob(index, values=[1, 2] if index < 4 else [1])
        write(tmp_path / f"a/images/{index}.nii", image)
        write(tmp_path / f"a/labels/{index}.nii", mask)
    found = surveyed(tmp_path / "a", ("x", "y"), labels={"x": 1, "y": 2}, modality="CT")
    assert (found.fingerprint().thickness, found.fingerprint().densities) == (None, ())


@pytest.mark.parametrize(("side", "most"), [(4000, 4), (10_000, 9)])
def test_large_pictures_leave_room_for_smaller_ones(side, most):
    plan = planned((1, side * 3 // 4, side), (1, 1, 1), "quick", thickness=side / 10)
    assert 2 < plan.spacing[1] <= most


def test_slices_that_the_user_makes_thick_are_slices():
    plan = planned((200, 512, 512), (1, 0.8, 0.8), "quick", thickness=40, spacing=[5, None, None])
    assert (plan.flat_axis, plan.spacing) == (0, (5, 0.8, 0.8))
    assert "thinnest" not in " ".join(plan.reasons)


def test_aclsegs_slices_suit_the_unet_of_its_baselines(tmp_path):
    fingerprint = surveyed(paired_site(tmp_path / "a", shape=(24, 40, 72))).fingerprint()
    for preset in PRESETS:
        plan = ACLSeg().plan(fingerprint, scenario(preset))[0]
        patch = [plan.patch[axis] for axis in plan.network_axes]
        assert build_network(plan)(torch.zeros(1, 1, *patch)).shape == (1, 2, *patch)


def test_soft_tissue_keeps_its_contrast_beside_bone(tmp_path):
    for index in range(8):
        image = np.full((10, 24, 24), -1000, np.int16)
        image[:, 4:20, 4:20], image[:, 5:9, 5:19], image[:, 12:18, 6:12] = 20 + index, 1200, 50
        write(tmp_path / f"a/images/{index}.nii", image)
        mask = (image == 50) + 2 * (image == 1200)
        write(tmp_path / f"a/labels/{index}.nii", mask.astype(np.uint8))
    fingerprint = surveyed(tmp_path / "a", ("x", "y"), labels={"x": 1, "y": 2}).fingerprint()
    plan = make_plan(fingerprint, scenario("quick", ("x", "y")))[0]
    values = np.unique(prepare(image[None], (1, 1, 1), plan).image.astype(float))
    air, muscle, organ, bone = values
    assert organ - muscle > 0.25 and air > -3 and 1.5 < bone < 3


def test_overrides_carry_through_to_what_depends_on_them():
    plan = planned((64, 64, 64), (1, 1, 1), spacing=[2, 2, 2], width=4, depth=3, crop=False)
    assert (plan.patch, unet_of(plan).features, plan.crop) == ((32, 32, 32), (4, 8, 16), False)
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
