import json

import numpy as np
import pytest

from locum.imaging.case import SUBSETS
from locum.support.errors import UserError
from tests.making import blob, paired_site, radiotherapy_site, surveyed, write

CASES = range(4)


@pytest.fixture
def root(tmp_path):
    return tmp_path / "Hôpital de Genève"


def contents(inventory):
    return sorted(sample.content for sample in inventory.measurements(*SUBSETS))


@pytest.fixture
def reference(tmp_path):
    return contents(surveyed(paired_site(tmp_path / "reference", len(CASES))))


def lay_out(root, image, mask):
    for index in CASES:
        for pattern, array in zip((image, mask), blob(index), strict=True):
            write(root / pattern.format(index), array)
    return root


@pytest.mark.parametrize(
    ("image", "mask", "source"),
    [
        ("Images/c{}.NII.GZ", "MASKS/C{}_seg.nii", {}),
        ("images/c{}.nrrd", "labels/c{}.MHA", {}),
        ("imagesTr/c{}_0000.nii.gz", "labelsTr/c{}.nii.gz", {}),
        ("images/scan_000{}.nii.gz", "labels/scan_000{}.nii.gz", {}),
        ("images/c{}.nii.gz", "labels/c{}/Lesion.nii.gz", {}),
        ("c{}.nii", "c{}_Seg.nii", {"images": "{case}.nii", "masks": "{case}_seg.nii"}),
        (
            "p{}/ct.nii",
            "p{}/lesion.nii",
            {"images": "{id}/ct.nii", "masks": "{id}/{structure}.nii"},
        ),
        (
            "x/p{0}/p{0} (1).mha",
            "y/p{}.mha",
            {"images": "*/{case}/{case} (1).mha", "masks": r"y\{case}.mha"},
        ),
    ],
)
def test_every_layout_gives_the_same_cases(root, reference, image, mask, source):
    assert contents(surveyed(lay_out(root, image, mask), **source)) == reference


def test_dicom_with_rtstruct_gives_the_same_cases(root, reference):
    inventory = surveyed(radiotherapy_site(root, ["Lesion"]))
    assert contents(inventory) == reference
    assert inventory.holdings().disjoint_by == "patient, from patient id"


def test_hidden_and_system_files_are_passed_over(root, reference):
    paired_site(root, len(CASES))
    for name in ("._case0.nii.gz", ".DS_Store", "Thumbs.db", "notes.txt", "__MACOSX/a.nii"):
        path = root / "images" / name
        path.parent.mkdir(exist_ok=True)
        path.write_text("not a scan")
    assert contents(surveyed(root)) == reference


@pytest.mark.parametrize(
    "text",
    [
        "image,mask\n" + "".join(f"a/{i}.nii,b/{i}.nii\n" for i in CASES),
        "\ufeffsep=;\r\n Image ;Label;Note\r\n;;\r\n"
        + "".join(f'a\\{i}.nii; b\\{i}.nii;"1,5; ok"\r\n' for i in CASES),
        "Our cases\n\nimage_t2\tmask_lesion\n" + "".join(f"a/{i}.nii\tb/{i}.nii\n" for i in CASES),
    ],
    ids=["clean", "excel", "titled"],
)
def test_manifest(root, reference, text):
    lay_out(root, "a/{}.nii", "b/{}.nii")
    (root / "cases.csv").write_bytes(text.encode())
    assert contents(surveyed(root / "cases.csv")) == reference


def test_a_manifest_gives_patients_a_split_and_a_filter(root):
    paired_site(root, 6)
    facts = ["p,train,A", "p,,A", "q,val,a", "r,Test,A.", "s,train,\uff21", "t,train,B"]
    rows = [f"images/case{i}.nii.gz,labels/case{i}.nii.gz,{fact}" for i, fact in enumerate(facts)]
    (root / "m.csv").write_text("\n".join(["image,mask,Patient ID,split,Vendor", *rows]))
    inventory = surveyed(root / "m.csv", where={"vendor": "A"})
    subsets = [item.subset for item in inventory.items]
    assert subsets == ["training", "training", "validation", "test", "training"]


def test_a_filter_by_dicom_tag(root):
    radiotherapy_site(root, ["lesion"], count=3, Manufacturer="SIEMENS")
    radiotherapy_site(root, ["lesion"], count=4, seed=1, Manufacturer="Philips")
    assert len(surveyed(root, where={"Manufacturer": "siemens"}).items) == 3
    with pytest.raises(UserError, match=r"no case has Manufacturer 'GE'.*Philips, SIEMENS"):
        surveyed(root, where={"Manufacturer": "GE"})


def test_nnunet_2_with_channels_names_and_a_given_split(root, reference):
    for index in CASES:
        image, mask = blob(index)
        part = "Ts" if index == 3 else "Tr"
        write(root / f"images{part}/c{index}_0000.nii.gz", 255 - image)
        write(root / f"images{part}/c{index}_0001.nii.gz", image)
        write(root / f"labels{part}/c{index}.nii.gz", mask)
    names = {"channel_names": {"0": "ADC", "1": "T2"}, "labels": {"background": 0, "Lesion": 1}}
    (root / "dataset.json").write_text(json.dumps(names))
    (root / "splits_final.json").write_text('[{"train": ["c0", "c2"], "val": ["c1"]}]')
    assert surveyed(root).holdings().channels.picked == (0, 1)
    inventory = surveyed(root, known=("lesion", "other"), channels="t2")
    assert contents(inventory) == reference
    assert [item.subset for item in inventory.items] == [
        "training",
        "validation",
        "training",
        "test",
    ]
    assert list(inventory.labels) == ["lesion"]


def test_decathlon_with_channels_in_a_4d_file(root, reference):
    for index in CASES:
        image, mask = blob(index)
        write(root / f"imagesTr/c{index}.nii.gz", np.stack([image, 255 - image]))
        write(root / f"labelsTr/c{index}.nii.gz", mask)
    names = {"modality": {"0": "T2", "1": "ADC"}, "labels": {"0": "background", "1": "PZ"}}
    (root / "dataset.json").write_text(json.dumps(names))
    assert contents(surveyed(root, channels=0, labels={"lesion": "pz"})) == reference


def test_a_cine_gives_its_labelled_frames_and_they_stay_together(root):
    for index in CASES:
        images, masks = map(np.stack, zip(*(blob(10 * index + t) for t in range(5)), strict=True))
        masks[[0, 2, 4]] = 0
        write(root / f"images/c{index}.nii.gz", images)
        write(root / f"labels/c{index}.nii.gz", masks)
    inventory = surveyed(root)
    frames = [[finding.frame for finding in item.findings] for item in inventory.items]
    assert frames == [[1, 3]] * 4
    assert inventory.holdings().cases == {"training": 4, "validation": 2, "test": 2}


def test_nothing_in_the_data_folder_is_touched(root):
    paired_site(root)
    before = {path: path.stat().st_ctime_ns for path in [root, *root.rglob("*")]}
    surveyed(root)
    assert {path: path.stat().st_ctime_ns for path in [root, *root.rglob("*")]} == before
