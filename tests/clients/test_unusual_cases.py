"""What `check` refuses or shows about cases that are each readable."""

import json
import stat

import numpy as np
import pytest
from PIL import Image

from locum.clients.outliers import outliers
from locum.imaging.case import SUBSETS
from locum.imaging.preprocessing import prepare
from locum.methods.scenario import load
from locum.sim.preflight import preflight
from locum.support.errors import UserError
from tests.making import blob, paired_site, scenario_file, surveyed, write


def add_case(root, name, image, mask, suffix=".nii", **geometry):
    for part, array in (("images", image), ("labels", mask)):
        write(root / part / f"{name}{suffix}", array, **geometry)


def subsets_by_patient(inventory):
    return {(item.case.patient, item.subset) for item in inventory.items}


@pytest.mark.parametrize("name", ["patient{}_slice{:02}", "{}x-frame{}"])
def test_slices_that_are_named_by_patient_must_be_grouped(tmp_path, name):
    for index in range(36):
        add_case(tmp_path / "a", name.format(*divmod(index, 9)), *blob(index, (20, 24)), ".png")
    with pytest.raises(UserError, match=r"named like one patient's.*'patient' to '\^"):
        surveyed(tmp_path / "a")
    assert len(subsets_by_patient(surveyed(tmp_path / "a", patient=r"^(\D*\d+)"))) == 4
    assert len(subsets_by_patient(surveyed(tmp_path / "a", patient="distinct"))) == 36


@pytest.mark.parametrize("column", ["MRN", "PatientName", "pid"])
def test_a_column_that_looks_like_a_patients_id_must_be_used(tmp_path, column):
    paired_site(tmp_path, 8, suffix=".png")
    words = ["train"] * 6 + ["test"] * 2
    rows = [f"images/case{i}.png,labels/case{i}.png,{i // 2},{words[i]}" for i in range(8)]
    (tmp_path / "m.csv").write_text("\n".join([f"image,mask,{column},set", *rows]))
    with pytest.raises(UserError, match=f"have the same '{column.lower()}'"):
        surveyed(tmp_path / "m.csv")
    split = subsets_by_patient(surveyed(tmp_path / "m.csv", patient=column))
    assert len(split) == 4 and ("3", "test") in split


def test_an_empty_patient_column_is_refused(tmp_path):
    paired_site(tmp_path, 4, suffix=".png")
    rows = [f"images/case{i}.png,labels/case{i}.png," for i in range(4)]
    (tmp_path / "m.csv").write_text("\n".join(["image,mask,patient", *rows]))
    with pytest.raises(UserError, match="the column 'patient' is empty"):
        surveyed(tmp_path / "m.csv")


def test_neighbours_that_are_nearly_the_same_must_be_grouped(tmp_path):
    for index in range(24):
        image, mask = blob(index // 4, (32, 36))
        noise = np.random.default_rng(index).integers(0, 4, image.shape, np.uint8)
        add_case(tmp_path / "a", f"{index:04}", image + noise, mask, ".png")
    with pytest.raises(UserError, match="nearly the same as the next, like 0000 and 0001"):
        surveyed(tmp_path / "a")


def ct(seed):
    image, mask = blob(seed)
    image = image.astype(np.int16) - 60
    image[:, -5:] = -1000
    return image, mask


def test_cts_without_their_intercept_are_named(tmp_path):
    for index in range(7):
        image, mask = ct(index)
        add_case(tmp_path / "a", f"c{index}", image + (1024 if index % 3 == 1 else 0), mask)
    with pytest.raises(UserError) as refusal:
        surveyed(tmp_path / "a")
    named = [
        problem.partition(": is not in Hounsfield")[0][-6:] for problem in refusal.value.problems
    ]
    assert named == ["c1.nii", "c4.nii"]


def test_check_shows_shares_gaps_outliers_and_a_private_sheet(tmp_path, locum):
    paired_site(tmp_path / "a", 7)
    add_case(tmp_path / "a", "in_centimetres", *blob(20), spacing=(0.1, 0.1, 0.1))
    add_case(tmp_path / "a", "healthy", blob(21)[0], 0 * blob(21)[1])
    scenario = scenario_file(tmp_path, [{"name": "a", "data": "a"}], plan={"width": 2})
    text = locum("check", scenario, "--sheet", tmp_path / "sheets").out
    assert "fills 2.5% of an image" in text and "empty in 1 case: healthy" in text
    assert "in_centimetres has a spacing of 0.1 mm along z, and most 1" in text
    assert "stops a drop of" in text and text.count("outlier") == 1
    sheet = tmp_path / "sheets/a.png"
    red, _, blue = np.moveaxis(np.asarray(Image.open(sheet)).astype(int), -1, 0)
    assert (blue - red > 40).mean() > 0.01 and stat.S_IMODE(sheet.stat().st_mode) == 0o600
    assert not list(outliers(surveyed(paired_site(tmp_path / "b", 9)), ("lesion",)))


def test_a_label_that_the_plans_spacing_would_erase_is_refused(tmp_path):
    for index in range(4):
        image, mask = blob(index + 9, (24, 60, 72))
        mask[:], mask[10:12, 5:55, 30:32] = 0, 1
        add_case(tmp_path / "b", f"c{index}", image, mask, spacing=[1 / 3] * 3)
    sites = [{"name": "a", "data": paired_site(tmp_path / "a", 4)}, {"name": "b", "data": "b"}]
    scenario = scenario_file(tmp_path, sites)
    with pytest.raises(
        UserError, match=r"0.67 mm thick at site 'b'.*set plan.spacing to \[0.67, 1"
    ):
        preflight(load(scenario), tmp_path / "run")
    preflight(load(scenario, ["plan.spacing=[0.67, 1, 0.67]"]), tmp_path / "run")


def test_nnunets_channels_choose_their_normalisation(tmp_path):
    for index in range(4):
        image, mask = blob(index)
        for channel in range(2):
            write(tmp_path / f"a/imagesTr/c{index}_000{channel}.nii", image)
        write(tmp_path / f"a/labelsTr/c{index}.nii", mask)
    names = {"channel_names": {"0": "noNorm", "1": "rescale_to_0_1"}, "labels": {"lesion": 1}}
    (tmp_path / "a/dataset.json").write_text(json.dumps(names))
    plan = preflight(load(scenario_file(tmp_path, [{"name": "a", "data": "a"}])), tmp_path).plan
    kept, scaled = prepare(np.stack([image, image]), (1, 1, 1), plan).image
    assert np.array_equal(kept, image) and (scaled.min(), scaled.max()) == (0, 1)


@pytest.mark.parametrize("seed", range(4))
def test_every_subset_gets_a_rare_label_and_validation_its_floor(tmp_path, seed):
    for index in range(20):
        image, mask = blob(100 * seed + index, (20, 24))
        add_case(tmp_path / "a", f"c{seed}{index}", image, mask * (index < 4), ".png")
    inventory = surveyed(tmp_path / "a")
    assert inventory.holdings().patients == {"training": 11, "validation": 5, "test": 4}
    assert all(any(case.labels for case in inventory.measurements(part)) for part in SUBSETS)


@pytest.mark.parametrize("names", ["{}_left {}_right", "1.2.{}_visit1 1.2.{}_visit2"])
def test_sides_and_visits_must_be_grouped_despite_an_odd_name(tmp_path, names):
    both = [name.format(letters) for letters in ("AB", "CD", "EF", "GH") for name in names.split()]
    for index, name in enumerate([*both, "extra"]):
        add_case(tmp_path / "a", name, *blob(index, (20, 24)), ".png")
    with pytest.raises(UserError, match="named like one patient's"):
        surveyed(tmp_path / "a")


def test_padding_hides_no_missing_intercept_and_a_crop_is_sound(tmp_path):
    for index in range(8):
        image, mask = blob(index)
        image = image.astype(np.int16) - 100
        if index != 7:  # That one is cropped to soft tissue.
            image[:, :5], image[:, :2] = -1000, -3024
        add_case(tmp_path / "a", f"c{index}", image + np.int16(1024 * (index == 3)), mask)
    with pytest.raises(UserError, match=r"c3.nii: is not in Hounsfield") as refusal:
        surveyed(tmp_path / "a", modality="CT")
    assert len(refusal.value.problems) == 1


def structure_files(root, inner):
    """Each case has a file for an organ, and one for what `inner` makes of its mask."""
    for index in range(6):
        image, mask = blob(index)
        write(root / f"images/c{index}.nii", image)
        write(root / f"labels/c{index}/PTV-5.nii", inner(index, mask))
        write(root / f"labels/c{index}/PTV+5.nii", mask)
    return root


def test_a_label_that_another_hides_in_some_cases_is_refused(tmp_path):
    root = structure_files(tmp_path / "a", lambda index, mask: mask if index > 3 else 1 - mask)
    with pytest.raises(UserError, match="later labels hide 'PTV-5', in 2 cases"):
        surveyed(root, ("PTV-5", "PTV+5"))


def test_an_empty_structure_file_is_unknown_too(tmp_path):
    root = structure_files(tmp_path / "a", lambda index, mask: (1 - mask) * (index != 2))
    items = surveyed(root, ("PTV-5", "PTV+5"), absent="unknown").items
    assert [item.case.name for item in items if item.findings[0].measured.unknown] == ["c2"]


def test_a_mistyped_ignore_is_not_dropped_as_background(tmp_path):
    paired_site(tmp_path / "a", values=(1, 255))
    with pytest.raises(UserError, match="225 never occurs"):
        surveyed(tmp_path / "a", labels={"lesion": 1}, drop="others", ignore=225)


def test_a_smaller_images_mask_does_not_pass_for_a_cropped_one(tmp_path):
    paired_site(tmp_path / "a")
    write(tmp_path / "a/labels/case1.nii.gz", blob(1, (8, 18, 20))[1])
    with pytest.raises(UserError, match=r"case1.nii.gz: lies elsewhere"):
        surveyed(tmp_path / "a")


def test_a_halved_mask_has_one_label(tmp_path):
    rows, columns = np.indices((64, 64))
    disc = Image.fromarray(np.uint8(255) * (np.hypot(rows - 31, columns - 30) < 20)).reduce(2)
    for index in range(4):
        add_case(tmp_path / "a", f"c{index}", blob(index, (32, 32))[0], np.array(disc), ".png")
    with pytest.raises(UserError, match="threshold: 128"):
        surveyed(tmp_path / "a")


def test_sites_with_the_same_scans_split_them_alike(tmp_path):
    for index in range(20):
        image, mask = blob(index, (20, 24))
        add_case(tmp_path / "a", f"c{index}", image, mask, ".png")
        add_case(tmp_path / "b", f"c{index}", image, mask * (index % 3 == 0), ".png")
    sites = [{"name": name, "data": tmp_path / name} for name in "ab"]
    first, second = preflight(
        load(scenario_file(tmp_path, sites)), tmp_path / "r"
    ).inventories.values()
    assert subsets_by_patient(first) == subsets_by_patient(second)


def test_white_is_not_taken_for_blue_in_a_mask_that_is_all_grey(tmp_path):
    for index in range(6):
        image, mask = blob(index, (20, 24))
        colours = np.uint8(255) * np.stack([mask] * 3, axis=-1).astype(np.uint8)
        colours[:2, :2, 2] = 255 * (index % 2)
        add_case(tmp_path / "a", f"c{index}", image, mask, ".png")
        Image.fromarray(colours).save(tmp_path / f"a/labels/c{index}.png")
    labels = {"organ": 0xFFFFFF, "lesion": 0x0000FF}
    items = surveyed(tmp_path / "a", tuple(labels), labels=labels).items
    assert [item.findings[0].measured.labels for item in items] == [(1,), (1, 2)] * 3
