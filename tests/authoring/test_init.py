import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageFilter

from locum.methods.scenario import load
from locum.scenario.document import Document
from locum.sim.preflight import preflight
from locum.support.errors import UserError
from tests.making import (
    blob,
    outline,
    paired_site,
    radiotherapy_site,
    surveyed,
    write,
    write_rtstruct,
    write_series,
)


@pytest.fixture
def initialised(tmp_path, locum, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def init(*folders):
        notes = locum("init", *folders).out
        scenario = load("scenario.yaml")
        return notes, scenario, preflight(scenario, tmp_path / "run").inventories

    return init


def candidates(key):
    return Document.read(Path("scenario.yaml")).content["sites"][0][key]["choose"]


def chosen(**keys):
    scenario = load("scenario.yaml", [f"sites.0.{key}={value}" for key, value in keys.items()])
    (inventory,) = preflight(scenario, Path("run")).inventories.values()
    return inventory


def test_init_then_check_then_run(tmp_path, locum, initialised):
    paired_site(tmp_path / "Zürich Süd", suffix=".png", values=[255])
    paired_site(tmp_path / "2", suffix=".png", seed=1)
    notes, scenario, _ = initialised("Zürich Süd", "2")
    assert [site.name for site in scenario.sites] == ["Zurich-Sud", "2"]
    assert notes.count("Assumed one patient per case") == 2
    checked = locum("check", "scenario.yaml").out
    for words in (
        "3 training, 1 validation",
        "file only",
        "foreground <- 255",
        "2D unet",
        "take about",
    ):
        assert words in checked
    assert "Backward transfer" in locum("run", "scenario.yaml", "--set", "training.steps=5").out
    assert "exists" in locum("init", "2", expect=2).err


def test_a_grouping_in_file_names_must_be_chosen(tmp_path, locum, initialised):
    for index in range(8):
        for part, array in zip(("images", "labels"), blob(index, (32, 32)), strict=True):
            write(tmp_path / f"eyes/{part}/Image_{index // 2:02}{'LR'[index % 2]}.png", array)
    assert "Image_00L, Image_00R are named like one patient's" in locum("init", "eyes").out
    assert "'patient' is still to be chosen" in locum("check", "scenario.yaml", expect=2).err
    for choice, patients in zip(candidates("patient"), (4, 8), strict=True):
        assert sum(chosen(patient=choice).holdings().patients.values()) == patients


def test_dicom_is_grouped_by_patient_id_and_rare_structures_are_dropped(tmp_path, initialised):
    radiotherapy_site(tmp_path / "rt", ["Heart", "Cord"], count=3)
    radiotherapy_site(tmp_path / "rt", ["HEART", "Cord", "Boost"], count=2, seed=1, PatientID="X")
    notes, scenario, _ = initialised("rt")
    assert "5 cases of 4 patients" in notes and "dropped: Boost" in notes
    assert [label.lower() for label in scenario.labels] == ["cord", "heart"]


@pytest.mark.parametrize(
    ("images", "mask"),
    [
        (["Case0{0}.nii.gz"], "Case0{0}_Segmentation.nii.gz"),
        (["Training/A{0}/A{0}_sa.nii.gz"], "Training/A{0}/A{0}_sa_gt.nii.gz"),
        (["case_{0}/imaging.nii.gz"], "case_{0}/segmentation.nii.gz"),
        (["s{0}/ct.nii.gz"], "s{0}/segmentations/liver.nii.gz"),
        (["b{0}_image.nrrd"], "b{0}_label.nrrd"),
        (["B{0}/B{0}_t1.nii.gz", "B{0}/B{0}_flair.nii.gz"], "B{0}/B{0}_seg.nii.gz"),
    ],
)
def test_patterns_are_proposed_for_other_layouts(tmp_path, initialised, images, mask):
    for index in range(4):
        image, labels = blob(index)
        write(tmp_path / "site" / mask.format(index), labels)
        for channel, name in enumerate(images):
            write(tmp_path / "site" / name.format(index), np.roll(image, channel))
    holdings = initialised("site")[2]["site"].holdings()
    assert (sum(holdings.cases.values()), holdings.channels.stored) == (4, len(images))


def folder_per_case(root, images, masks):
    for index in range(4):
        image, labels = blob(index + len(root.name) * 10)
        for shift, name in enumerate(images):
            write(root / f"p{index}/{name}.nii.gz", np.roll(image, shift))
        for shift, name in enumerate(masks):
            write(root / f"p{index}/{name}.nii.gz", np.roll(labels, 2 * shift))


@pytest.mark.parametrize(("images", "names"), [(["ct"], [""]), (["t1", "t2"], ["t1", "t2"])])
def test_a_second_mask_never_becomes_a_channel(tmp_path, locum, initialised, images, names):
    folder_per_case(tmp_path / "site", images, ["seg", "rater2"])
    locum("init", "site")
    assert candidates("masks") == ["{case}/seg.nii.gz", "{case}/rater2.nii.gz"]
    assert chosen(masks="'{case}/seg.nii.gz'").channel_names == names


def test_masks_with_one_ending_are_structures(tmp_path, initialised):
    folder_per_case(tmp_path / "site", ["ct"], ["liver_mask", "tumour_mask"])
    assert initialised("site")[1].labels == ("liver", "tumour")


def test_letter_case_does_not_reorder_channels(tmp_path, initialised):
    folder_per_case(tmp_path / "east", ["T1", "flair"], ["seg"])
    folder_per_case(tmp_path / "north", ["t1", "flair"], ["seg"])
    assert [inventory.channel_names for inventory in initialised("east", "north")[2].values()] == [
        ["flair", "t1"]
    ] * 2


def test_channels_in_another_order_are_refused(tmp_path, initialised):
    for site, (a, b) in {"east": ("t1", "t2"), "north": ("t2", "t1")}.items():
        folder_per_case(tmp_path / site, ["t1", "t2"], ["seg"])
        rows = [f"p{i},p{i}/{a}.nii.gz,p{i}/{b}.nii.gz,p{i}/seg.nii.gz" for i in range(4)]
        (tmp_path / site / f"{site}.csv").write_text(
            "\n".join([f"case,image_{a},image_{b},mask", *rows])
        )
    with pytest.raises(UserError, match="'north' has the channels t2, t1, and site 'east' t1, t2"):
        initialised("east/east.csv", "north/north.csv")


def test_binary_masks_of_1_and_255_are_one_label(tmp_path, initialised):
    paired_site(tmp_path / "site", suffix=".png")
    write(tmp_path / "site/labels/case0.png", blob(0, (20, 24), [255])[1])
    write(tmp_path / "site/images/case0.png", blob(77, (20, 24))[0])
    assert initialised("site")[1].sites[0].labels == {"foreground": (1, 255)}


PUBLIC_SETS = {
    "DRIVE": (
        "training/images/2{}_training.tif",
        ["training/1st_manual/2{}_manual1.gif", "training/mask/2{}_training_mask.gif"],
    ),
    "STARE": ("stare-images/im000{}.ppm", ["labels-ah/im000{}.ah.ppm", "labels-vk/im000{}.vk.ppm"]),
    "CHASE": ("Image_0{}.jpg", ["Image_0{}_1stHO.png", "Image_0{}_2ndHO.png"]),
    "HRF": ("images/0{}_dr.JPG", ["manual1/0{}_dr.tif", "mask/0{}_dr_mask.tif"]),
    "FIVES": ("train/Original/{}_A.png", ["train/Ground truth/{}_A.png"]),
}


@pytest.mark.parametrize("name", PUBLIC_SETS)
def test_every_set_of_masks_is_a_candidate(tmp_path, locum, initialised, name):
    images, masks = PUBLIC_SETS[name]
    for index in range(4):
        image, mask = blob(index, (32, 36), [255])
        for pattern, array in {images: image, **dict.fromkeys(masks, mask)}.items():
            path = tmp_path / name / pattern.format(index)
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(array).save(path)
    locum("init", name)
    if len(masks) == 1:
        found = [chosen()]
    else:
        assert "'masks' is still to be chosen" in locum("check", "scenario.yaml", expect=2).err
        found = [chosen(masks=pattern) for pattern in candidates("masks")]
    firsts = [next(iter(inventory.items[0].case.masks)) for inventory in found]
    assert firsts == [tmp_path / name / pattern.format(0) for pattern in masks]


def test_two_folders_of_masks_are_never_chosen_between(tmp_path):
    shutil.copytree(paired_site(tmp_path / "a") / "labels", tmp_path / "a/manual1")
    with pytest.raises(UserError, match="has labels, manual1, each of which may hold the masks"):
        surveyed(tmp_path / "a")


def test_a_radiotherapy_export_with_gaps_and_nested_contours(tmp_path, initialised):
    for index in range(8):
        image, mask = blob(index, values=[1, 2])
        core = (mask == 1) & np.roll(mask == 1, 2, axis=1)
        named = {"Lung": mask == 1, "Tumour": core, "BODY": image > 0}
        named |= {"Cord": mask == 2} if index % 3 else {}
        series = write_series(tmp_path / f"rt/P{index}/ct", image)
        contours = {name: outline(inside) for name, inside in named.items()}
        write_rtstruct(tmp_path / f"rt/P{index}/rs.dcm", series, contours)
    _, scenario, found = initialised("rt")
    assert (scenario.labels, scenario.overlapping) == (("Cord", "Lung", "Tumour"), True)
    assert [item.findings[0].measured.unknown for item in found["rt"].items][:2] == [(1,), ()]


def test_smoothed_masks_become_one_label(tmp_path, initialised):
    for path in (paired_site(tmp_path / "a", suffix=".png", values=[255]) / "labels").iterdir():
        Image.open(path).filter(ImageFilter.GaussianBlur(0.7)).save(path)
    _, scenario, _ = initialised("a")
    assert (scenario.labels, scenario.sites[0].threshold) == (("foreground",), 128)


def test_a_draft_is_left_and_a_site_can_be_added(tmp_path, locum, initialised):
    (paired_site(tmp_path / "a") / "labels/case0.nii.gz").rename(tmp_path / "lost")
    assert "is written as a draft" in locum("init", "a", expect=2).err
    (tmp_path / "lost").rename(tmp_path / "a/labels/case0.nii.gz")
    text = Path("scenario.yaml").read_text().replace("data: a", "data: a\n    joins: 2024-02-29")
    Path("scenario.yaml").write_text(f"# Ours.\n{text}")
    _, scenario, found = initialised(paired_site(tmp_path / "b", seed=1), "--add")
    assert (list(found), str(scenario.sites[1].joins)) == (["a", "b"], "2024-03-01")
    assert Path("scenario.yaml").read_text().startswith("# Ours.")
