import numpy as np
import pytest

from locum.api.preflight import load, preflight
from tests.making import blob, paired_site, radiotherapy_site, write


@pytest.fixture
def initialised(tmp_path, locum, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def init(*folders):
        notes = locum("init", *folders).out
        scenario = load("scenario.yaml")
        return notes, scenario, preflight(scenario, tmp_path / "run").inventories

    return init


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
        "2D U-Net",
        "take about",
    ):
        assert words in checked
    assert "Backward transfer" in locum("run", "scenario.yaml", "--set", "training.steps=5").out
    assert "exists" in locum("init", "2", expect=2).err


def test_a_grouping_in_file_names_is_proposed(tmp_path, initialised):
    for index in range(8):
        for part, array in zip(("images", "labels"), blob(index, (32, 32)), strict=True):
            write(tmp_path / f"eyes/{part}/Image_{index // 2:02}{'LR'[index % 2]}.png", array)
    notes, _, found = initialised("eyes")
    assert "suggest the 'patient' grouping" in notes
    assert sum(found["eyes"].holdings().patients.values()) == 4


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
