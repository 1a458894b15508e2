"""Verdicts, routing and monitoring, on two sites with opposite contrast."""

import csv
import json
import shutil
import warnings

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import mlflow
from locum import Run, UserError
from locum.audit.ledger import Ledger
from locum.metrics.drift import drifts
from tests.making import blob, facts, models, paired_site, read, scenario_file, write, write_series

SHAPE = (32, 36)


@pytest.fixture(scope="module")
def trained(tmp_path_factory, locum):
    folder = tmp_path_factory.mktemp("verdicts")
    sites = [
        {
            "name": name,
            "data": paired_site(folder / name, 16, seed=seed, suffix=".png", invert=seed),
        }
        for seed, name in enumerate(["bright", "dark"])
    ]
    locum("run", scenario_file(folder, sites, training={"steps": 60}), "--out", folder / "run")
    return folder / "run"


@pytest.fixture
def run(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "run")


def scans(folder, seeds, change=lambda image: image):
    for seed in seeds:
        write(folder / f"s{seed}.png", change(blob(5000 + seed, SHAPE)[0]))
    return folder


def noisy(image):
    noise = np.random.default_rng(int(image.sum())).normal(0, 30, image.shape)
    return (image + noise).clip(1, 255).astype(np.uint8)


def verdicts(folder):
    with (folder / "predictions.csv").open(encoding="utf-8") as file:
        return {row["image"].rpartition("/")[2]: row for row in csv.DictReader(file)}


def test_wrong_inputs_get_no_mask_unless_forced_and_the_others_do(run, locum, tmp_path):
    image, mask = blob(77, SHAPE)
    wrong = {
        "blank.png": (0 * image + 9, "blank"),
        "labels.png": (mask, "like a mask"),
        "large.png": (np.asarray(Image.fromarray(image).resize((144, 128))), "another resolution"),
        "chest.nii": (np.where(mask, 40, image.astype(np.int16) - 1060), "looks like CT"),
    }
    for name, (array, _) in wrong.items():
        write(tmp_path / "in" / name, array)
    write(tmp_path / "in/=usual.png", image)
    command = ("predict", run, tmp_path / "in", "--site", "bright", "--out")
    outcome = locum(*command, tmp_path / "out", expect=2)
    assert "Wrote 1 mask" in outcome.out and outcome.err.count("is refused") == 4
    rows = verdicts(tmp_path / "out")
    for name, (_, reason) in wrong.items():
        assert (rows[name]["verdict"], rows[name]["mask"]) == ("refused", "")
        assert reason in rows[name]["reason"]
    usual, written = rows["=usual.png"], tmp_path / "out/=usual.png"
    assert (usual["verdict"], usual["mask"], usual["adapter"]) == ("ok", "'=usual.png", "bright")
    assert (
        float(usual["volume_lesion"]) == read(written).sum() and float(usual["expected_dice"]) > 0.9
    )
    assert Image.open(written).text["Description"] == f"Locum v2 {models(run)[1]}"
    locum(*command, tmp_path / "forced", "--force")
    assert len(list((tmp_path / "forced").iterdir())) == 6


def test_a_later_command_adds_to_the_table_and_spares_a_strangers(run, locum, tmp_path):
    for seed, suffix in enumerate([".nii", ".nrrd"]):
        image = write(tmp_path / f"a{seed}{suffix}", blob(seed + 70, SHAPE)[0])
        locum("predict", run, image, "--site", "bright", "--out", tmp_path / "out")
        header = sitk.ReadImage(tmp_path / "out" / image.name)
        assert models(run)[1] in header.GetMetaData(["descrip", "Description"][seed])
    assert list(verdicts(tmp_path / "out")) == ["a0.nii", "a1.nrrd"]
    (tmp_path / "predictions.csv").write_text("mine")
    assert "not as Locum wrote it" in locum("predict", run, image, "--out", tmp_path, expect=2).err


def test_each_scan_is_routed_to_its_own_sites_adapter(run, tmp_path):
    scans(scans(tmp_path / "in", range(3)), range(3, 6), lambda image: 255 - image)
    masks = Run(run).predict(tmp_path / "in", out=tmp_path / "out")
    adapters = [row["adapter"] for row in verdicts(tmp_path / "out").values()]
    assert adapters == ["bright"] * 3 + ["dark"] * 3
    assert (read(masks[4]) == blob(5004, SHAPE)[1]).mean() > 0.98
    with pytest.raises(UserError, match=r"s4.png: is refused. It looks nothing like"):
        Run(run).predict(tmp_path / "in/s4.png", site="bright", out=tmp_path / "wrong")


def test_a_changed_scanner_raises_an_alarm_that_every_view_shows(run, locum, tmp_path):
    def predict(name, *arguments):
        folder = scans(tmp_path / name, *arguments)
        locum(
            "predict", run, folder, "--site", "bright", "--out", tmp_path / f"{name}-m", "--force"
        )

    predict("usual", range(10))
    assert not facts(run, "scans_monitored")
    predict("changed", range(10, 16), noisy)
    (report,) = facts(run, "scans_monitored")
    assert (report.alarm.scan, report.alarm.remedy, len(report.blocks)) == (14, "visit", 3)
    assert "s10" not in (run / "ledger.jsonl").read_text()
    locum("sync", run)
    client = mlflow.MlflowClient(f"sqlite:///{run}/mlflow.db", f"sqlite:///{run}/mlflow.db")
    shown = client.get_model_version_by_alias("trial", "bright").description
    for text in (locum("status", run).out, (run / "report.html").read_text(), shown):
        assert "4 of 4 scans in a row were doubtful" in text and "order a visit" in text
    assert "DRIFT ALARM" in locum("monitor", run, "--site", "bright").out
    predict("mended", range(20, 30))
    assert json.loads(locum("status", run, "--json").out)["sites"]["bright"]["alarm"] is None
    locum("audit", "verify", run)


def test_corrected_masks_give_true_dice_and_can_raise_the_alarm(run, locum, tmp_path):
    folder = scans(tmp_path / "in", range(5))
    for mask in Run(run).predict(folder, site="bright", out=tmp_path / "out"):
        whole = read(mask)
        half = whole * (np.cumsum(whole).reshape(SHAPE) <= whole.sum() / 2)
        write(tmp_path / "corrected" / f"{mask.stem}_seg.png", half * 255)
    table = Run(run).monitor(site="bright", corrected=tmp_path / "corrected")
    assert list(table.true_dice) == pytest.approx([2 / 3] * 5, abs=0.01)
    assert Ledger(run).state.sites["bright"].episode
    write(tmp_path / "out/s0.png", half)
    refusal = locum("monitor", run, "--site", "bright", "--corrected", tmp_path / "out", expect=2)
    assert "was edited" in refusal.err


def test_mlflow_gives_the_same_verdicts(run, locum, tmp_path):
    locum("sync", run)
    (folder,) = (
        path.parent
        for path in run.rglob("MLmodel")
        if '"version": 2' in (path.parent / "data/card.json").read_text()
    )
    model = mlflow.pyfunc.load_model(str(folder))
    usual = str(scans(tmp_path, [0], lambda image: 255 - image) / "s0.png")
    blank = str(write(tmp_path / "blank.png", np.ones(SHAPE, np.uint8)))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Its run has been copied.
        answers = model.predict([usual, blank], params={"verdicts": True})
        with pytest.raises(UserError, match=r"blank.png: is refused"):
            model.predict([blank])
    assert [(row["adapter"], row["verdict"]) for row in answers] == [
        ("dark", "ok"),
        ("bright", "refused"),
    ]


def test_a_tilted_series_gets_a_seg_and_no_misplaced_nifti(run, locum, tmp_path):
    images = np.stack([blob(seed, SHAPE)[0] for seed in range(3)])
    write_series(tmp_path / "ct", images, ImageOrientationPatient=[1, 0, 0, 0, 0.96, -0.28])
    command = (
        "predict",
        run,
        tmp_path / "ct",
        "--site",
        "bright",
        "--force",
        "--out",
        tmp_path / "m",
    )
    assert "tilted by 16.3 degrees" in locum(*command, expect=2).err
    locum(*command, "--dicom-seg")
    assert {path.name for path in (tmp_path / "m").iterdir()} == {"ct.dcm", "predictions.csv"}


def test_a_site_lists_its_cases_from_the_worst(run, locum, tmp_path):
    before = (run / "ledger.jsonl").read_bytes()
    _, *rows = locum(
        "cases", run, "--site", "dark", "--version", 1, "--sheet", tmp_path
    ).out.splitlines()
    scores = [float(row.split()[2]) for row in rows]
    assert len(scores) == 7 and scores == sorted(scores)
    assert (tmp_path / "dark-version-1.png").exists()
    assert (run / "ledger.jsonl").read_bytes() == before


def test_false_alarms_are_as_rare_as_stated_and_true_ones_quick():
    random = np.random.default_rng(0)
    assert 0 < len(drifts(random.random(200_000) < 0.1)) < 200
    waits = [drifts(stream)[0].raised + 1 for stream in random.random((300, 80)) < 0.7]
    assert np.mean(waits) < 10


@given(st.lists(st.booleans(), max_size=60), st.integers(0, 60))
def test_later_scans_never_change_an_earlier_alarm(doubtful, cut):
    earlier = [drift.raised for drift in drifts(doubtful) if drift.raised < cut]
    assert earlier == [drift.raised for drift in drifts(doubtful[:cut])]


def test_a_refused_scan_keeps_no_earlier_mask_of_its_name(run, locum, tmp_path):
    command = ("predict", run, scans(tmp_path / "in", [1]), "--site", "bright")
    locum(*command, "--out", tmp_path / "out")
    scans(tmp_path / "in", [1], np.zeros_like)
    locum(*command, "--out", tmp_path / "out", "--overwrite", expect=2)
    (listed,) = (tmp_path / "out").iterdir()
    (row,) = csv.DictReader(listed.read_text("utf-8-sig").splitlines())
    assert (row["mask"], row["verdict"]) == ("", "refused")
