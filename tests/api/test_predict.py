import shutil

import highdicom
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from locum.imaging.formats import read_scan
from tests.making import blob, drawn, paired_site, read, scenario_file, write, write_series


@pytest.fixture(scope="module")
def volumes(tmp_path_factory, locum):
    folder = tmp_path_factory.mktemp("volumes")
    sites = [
        {"name": "a", "data": paired_site(folder / "a", values=[1, 2]), "labels": {"x": 1, "y": 2}}
    ]
    scenario = scenario_file(folder, sites, labels=["x", "y"], training={"steps": 60}, gate=False)
    locum("run", scenario, "--out", folder / "run")
    return folder / "run"


def predicted(locum, run, image, *options):
    out = image.with_name(f"{image.name}-mask")
    locum("predict", run, image, "--site", "a", "--out", out, *options)
    (mask,) = set(out.iterdir()) - {out / "predictions.csv"}
    return mask


@given(
    order=st.permutations(range(3)),
    flips=st.tuples(*[st.booleans()] * 3),
    degrees=st.tuples(*[st.integers(-20, 20)] * 3),
    form=st.sampled_from([".nii.gz", ".nii", ".nrrd", ".mha", "dicom"]),
    seed=st.integers(0, 100),
)
def test_orientation_and_format_leave_the_mask_the_same_in_space(
    volumes, locum, tmp_path_factory, order, flips, degrees, form, seed
):
    folder = tmp_path_factory.mktemp("turned")
    direction = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix()
    geometry = {"spacing": (0.9, 1.1, 1.3), "origin": (10, -20, 30), "direction": direction}
    original = write(folder / "a.mha", blob(seed, values=[1, 2])[0], **geometry)
    turned = sitk.Flip(sitk.PermuteAxes(sitk.ReadImage(original), order), flips)
    geometry = {key: getattr(turned, f"Get{key.title()}")() for key in geometry}
    if form == "dicom":
        other = folder / "b"
        write_series(other, sitk.GetArrayFromImage(turned), **geometry)
    else:
        other = write(folder / f"b{form}", sitk.GetArrayFromImage(turned).astype("f"), **geometry)

    expected, mask = (sitk.ReadImage(predicted(locum, volumes, scan)) for scan in (original, other))
    assert form == "dicom" or mask.IsSameImageGeometryAs(sitk.ReadImage(other))
    in_place = sitk.Resample(mask, expected, interpolator=sitk.sitkNearestNeighbor)
    assert np.array_equal(sitk.GetArrayFromImage(in_place), sitk.GetArrayFromImage(expected))
    assert sitk.GetArrayFromImage(expected).any()


def test_dicom_seg_holds_the_same_mask_and_refers_to_its_images(volumes, locum, tmp_path):
    files = write_series(tmp_path / "series", blob(0, values=[1, 2])[0])
    expected = read(predicted(locum, volumes, tmp_path / "series"))
    shutil.rmtree(tmp_path / "series-mask")
    seg = predicted(locum, volumes, tmp_path / "series", "--dicom-seg")
    stored = highdicom.seg.segread(seg).get_pixels_by_source_instance(
        [pydicom.dcmread(file).SOPInstanceUID for file in files],
        combine_segments=True,
        assert_missing_frames_are_empty=True,
    )
    assert np.array_equal(stored, expected) and expected.max() == 2
    assert np.array_equal(drawn(read_scan(files), seg)["y"], expected == 2)


def test_an_image_smaller_than_the_patch(volumes, locum, tmp_path):
    image = write(tmp_path / "tiny.nii", blob(0)[0][:3, :5, :4])
    assert read(predicted(locum, volumes, image)).shape == (3, 5, 4)


def test_files_are_replaced_only_on_request_and_inputs_never(finished, locum, tmp_path):
    image = write(tmp_path / "in/a.png", blob(0, (32, 36))[0])
    earlier = write(tmp_path / "out/a.png", np.zeros((2, 2), np.uint8))
    command = ("predict", finished / "run", image, "--site", "north", "--out")
    assert "exists" in locum(*command, earlier.parent, expect=2).err
    assert "is an input" in locum(*command, image.parent, "--overwrite", expect=2).err
    assert "same mask file" in locum(*command, tmp_path / "new", earlier, expect=2).err
    assert read(earlier).shape == (2, 2)
    locum(*command, earlier.parent, "--overwrite")
    assert read(earlier).shape == (32, 36)


def test_one_bad_image_does_not_cost_the_others_their_masks(finished, locum, tmp_path):
    write(tmp_path / "in/b.jpg", blob(0, (32, 36))[0])
    (tmp_path / "in/a.png").write_text("broken")
    command = (
        "predict",
        finished / "run",
        tmp_path / "in",
        "--site",
        "north",
        "--out",
        tmp_path / "m",
    )
    assert "a.png: cannot be read" in locum(*command, expect=2).err
    assert {path.name for path in (tmp_path / "m").iterdir()} == {"b.png", "predictions.csv"}


def test_channel_files_and_time_frames_are_read_as_at_the_site(locum, tmp_path):
    for index in range(4):
        image, mask = blob(index)
        write(tmp_path / f"a/images/c{index}_0000.nii", 255 - image)
        write(tmp_path / f"a/images/c{index}_0001.nii", image)
        write(tmp_path / f"a/labels/c{index}.nii", mask)
        image, mask = blob(10 + index)
        write(tmp_path / f"b/images/c{index}.nii", np.stack([image[::-1], image]))
        write(tmp_path / f"b/labels/c{index}.nii", np.stack([0 * mask, mask]))
    sites = [{"name": "a", "data": "a", "channels": 1}, {"name": "b", "data": "b"}]
    locum("run", scenario_file(tmp_path, sites, gate=False), "--out", tmp_path / "run")
    for site in "ab":
        images, out = tmp_path / site / "images", tmp_path / f"{site}-masks"
        locum("predict", tmp_path / "run", images, "--site", site, "--out", out)
    assert (read(tmp_path / "a-masks/c0.nii") == blob(0)[1]).mean() > 0.98
    assert (read(tmp_path / "b-masks/c0.nii") == [blob(10)[1][::-1], blob(10)[1]]).mean() > 0.98
