import shutil

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from locum.audit.recorded_scenario import RecordedScenario
from locum.clients.folder import SiteSettings
from locum.clients.split import draw_split
from locum.imaging.case import SUBSETS, Case
from locum.imaging.formats import read_scan
from locum.imaging.labels import Alignment
from locum.imaging.samples import read_samples
from locum.scenario.schema import Scenario
from locum.scenario.source import Source
from locum.support.errors import UserError
from tests.making import blob, paired_site, radiotherapy_site, surveyed, write


@pytest.fixture
def site(tmp_path):
    return paired_site(tmp_path / "site", 8)


def aligned(root, known, **source):
    inventory = surveyed(root, known, **source)
    alignment = Alignment(Source(**source), known)
    return next(read_samples(inventory.items[0].case, inventory.layout, alignment)).mask


def test_all_problems_are_reported_at_once_each_with_its_file(site):
    (site / "labels/case0.nii.gz").unlink()
    (site / "images/case1.nii.gz").write_bytes((site / "images/case1.nii.gz").read_bytes()[:500])
    write(site / "images/case2.nii.gz", np.where(blob(2)[1], np.nan, 1.0))
    write(site / "labels/case3.nii.gz", blob(3)[0])
    write(site / "labels/case4.nii.gz", blob(4)[1], origin=(0, 0, 30))
    shutil.copy(site / "images/case5.nii.gz", site / "images/case6.nii.gz")
    write(site / "labels/stray.nii.gz", blob(9)[1])
    with pytest.raises(UserError) as caught:
        surveyed(site, labels={"lesion": [1, 7]})
    expected = [
        ("stray.nii.gz", "is a mask with no image"),
        ("case0.nii.gz", "has no mask"),
        ("case1.nii.gz", "cannot be read (Compressed file ended before"),
        ("case2.nii.gz", "NaN"),
        ("case3.nii.gz", "holds intensities"),
        ("case4.nii.gz", "origin (0.0, 0.0, 30.0); the image has 24x20x8 voxels"),
        ("case6.nii.gz", "is the same scan as"),
        ("site", "7 never occurs"),
    ]
    for problem, (file, cause) in zip(caught.value.problems, expected, strict=True):
        assert f"{file}: " in problem and cause in problem


def test_a_scan_is_recognised_in_another_format_and_orientation(site):
    for part in ("images", "labels"):
        turned = sitk.DICOMOrient(sitk.ReadImage(site / part / "case0.nii.gz"), "SAR")
        sitk.WriteImage(sitk.Cast(turned, sitk.sitkFloat32), site / part / "case0_again.mha")
    with pytest.raises(UserError, match="is the same scan as"):
        surveyed(site)
    first, again, *_ = surveyed(site, patient=r"case\d").items
    assert (first.subset, first.digest) == (again.subset, again.digest)


def test_ordinary_oddities_just_work(site):
    write(site / "labels/case0.nii.gz", blob(0)[1] * np.float32(0.99999), origin=(1e-3, 0, -0.01))
    write(site / "labels/case1.nii.gz", np.zeros((8, 20, 24), np.uint8))
    assert np.array_equal(aligned(site, ("lesion",)), blob(0)[1])


def test_labels_merge_drop_and_rename(tmp_path):
    root = paired_site(tmp_path / "site", values=[2, 5, 9, 200])
    rules = {"labels": {"gland": [2, 9], "bladder": 200}, "drop": 5}
    stored = blob(0, values=[2, 5, 9, 200])[1]
    expected = 3 * np.isin(stored, [2, 9]) + (stored == 200)
    assert np.array_equal(aligned(root, ("bladder", "rectum", "gland"), **rules), expected)


@pytest.mark.parametrize("source", [{}, {"labels": {"lesion": 1}}, {"drop": 3}])
def test_no_value_becomes_background_unasked(tmp_path, source):
    with pytest.raises(UserError, match=r"2 stand for no label.*drop: others"):
        surveyed(paired_site(tmp_path / "site", values=[1, 2]), **source)


def test_masks_that_disagree_on_their_one_value_are_ambiguous(site):
    write(site / "labels/case3.nii.gz", blob(3)[1] * 2)
    with pytest.raises(UserError, match=r"case3.nii.gz: marks 2, and other masks 1"):
        surveyed(site)


def test_a_structure_that_one_case_lacks_is_not_taken_for_empty(tmp_path):
    root = radiotherapy_site(tmp_path / "site", ["Spinal_Cord", "BODY"])
    radiotherapy_site(root, ["Myelon", "BODY"], count=1, seed=1)
    with pytest.raises(UserError, match=r"P10/rs.dcm: no structure stands for 'cord'"):
        surveyed(root, ("cord",), labels={"cord": "spinal cord"}, drop="others")
    for rules in ({"labels": {"cord": ["SpinalCord", "myelon"]}}, {"absent": "empty"}):
        source = {"labels": {"cord": "SpinalCord"}, "drop": "others"} | rules
        marked = [
            measured.labels
            for measured in surveyed(root, ("cord",), **source).measurements(*SUBSETS)
        ]
        assert marked.count((1,)) == (4 if "absent" in rules else 5)


def test_too_few_patients(site):
    with pytest.raises(UserError, match=r"too few patients \(1\)"):
        surveyed(site, patient="(case)")


def test_a_case_with_other_channels(site):
    write(site / "images/case2.nii.gz", np.stack([blob(2)[0]] * 2))
    with pytest.raises(
        UserError, match=r"case2.nii.gz: has a channel count of 2, and most cases 1"
    ):
        surveyed(site)


def test_a_given_split_may_not_divide_a_patient(site):
    rows = [f"case{i},{'test' if i == 1 else 'train'}" for i in range(8)]
    (site / "split.csv").write_text("\n".join(["case,split", *rows]))
    (site / "who.csv").write_text(
        "case;patient\n" + "".join(f"case{i};{i // 2}\n" for i in range(8))
    )
    with pytest.raises(UserError, match=r"case1.nii.gz: the given split puts it in test"):
        surveyed(site, split=site / "split.csv", patient=str(site / "who.csv"))


@given(
    st.lists(st.integers(0, 40), min_size=3).filter(lambda patients: len(set(patients)) > 2),
    st.integers(),
)
def test_a_split_is_by_patient_and_ignores_the_order_of_cases(patients, seed):
    cases = [Case(f"c{index}", {}, patient=str(patient)) for index, patient in enumerate(patients)]
    settings = SiteSettings(name="a", source=Source(), labels=("x",), split_seed=seed)
    labels = {str(patient): {1, 2} if patient % 5 == 0 else {1} for patient in patients}
    subsets = draw_split(cases, settings, labels).subsets()
    pairs = {(case.patient, subsets[case.name]) for case in cases}
    assert len(pairs) == len(set(patients))
    assert set(subsets.values()) == set(SUBSETS)
    assert sum(subset == "test" for _, subset in pairs) == max(1, round(0.2 * len(pairs)))
    assert draw_split(cases[::-1], settings, labels).subsets() == subsets


def test_a_structure_with_another_name_is_not_the_single_label(tmp_path):
    with pytest.raises(UserError, match="'BODY' stand for no label"):
        surveyed(radiotherapy_site(tmp_path / "rt", ["BODY"]))


def test_each_unreadable_dicom_file_is_reported(tmp_path):
    root = radiotherapy_site(tmp_path / "rt", ["lesion"])
    for name in ("a.dcm", "b.dcm"):
        (root / name).touch()
    with pytest.raises(UserError, match=r"a\.dcm.*\n.*b\.dcm"):
        surveyed(root)


def test_a_manifest_row_without_a_mask_is_no_note(site):
    rows = [f"images/case{index}.nii.gz,labels/case{index}.nii.gz" for index in range(7)]
    lines = ["image,mask", *rows, "images/case7.nii.gz,", "~exported on Monday,"]
    (site / "cases.csv").write_text("\n".join(lines))
    with pytest.raises(UserError, match=r"case7\.nii\.gz: has no mask") as caught:
        surveyed(site / "cases.csv")
    assert len(caught.value.problems) == 1


def test_a_name_in_another_encoding_is_refused(site):
    for part in ("images", "labels"):
        (site / part / "case0.nii.gz").rename(site / part / "M\udcfcller.nii.gz")
    with pytest.raises(UserError, match="not UTF-8"):
        surveyed(site)


@pytest.mark.parametrize("value", [255, 1, 100])
def test_a_jpeg_mask_must_be_black_and_white(tmp_path, value):
    mask = blob(0, (40, 48), [value])[1]
    path = tmp_path / "mask.jpg"
    Image.fromarray(mask).save(path, quality=90)
    if value == 255:
        assert np.array_equal(read_scan([path], as_mask=True).voxels[0, 0], mask)
    else:
        with pytest.raises(UserError, match=r"mask\.jpg: is a JPEG mask"):
            read_scan([path], as_mask=True)


def test_names_of_structures_stay_out_of_the_record():
    site = {"name": "a", "data": "a", "labels": {"organ": "organ_SMITH"}, "drop": "bolus_JONES"}
    public = RecordedScenario.of(Scenario(name="s", labels="organ", sites=[site])).model_dump_json()
    assert "SMITH" not in public and "JONES" not in public
