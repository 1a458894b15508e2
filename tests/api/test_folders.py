"""Patient data is closed to other logins, and no folder of a user's own is written into."""

import gzip
import os
import shutil
import subprocess
import sys

import nibabel
import pytest

from tests.deployments import Deployment, small_scenario
from tests.making import paired_site, scenario_file, sites_in

TINY = {"training": {"steps": 2}, "plan": {"width": 4}, "gate": False}


@pytest.fixture(autouse=True)
def _usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def open_to_others(folder):
    """The files below it that another login can read."""
    for path in folder.iterdir():
        if path.stat().st_mode & 0o055:
            yield from open_to_others(path) if path.is_dir() else [path]


def patient_data_in(folder):
    return [
        path
        for path in open_to_others(folder)
        if {"sites", "shared", "state"} & set(path.relative_to(folder).parts)
        or b"case0" in path.read_bytes()
        or b"holds patients' images" in path.read_bytes()
    ]


def open_up(folder):
    for path in (folder, *folder.rglob("*")):
        path.chmod(0o755 if path.is_dir() else 0o644)


def test_no_other_login_reads_a_runs_patient_data(tmp_path, locum):
    sites = sites_in(tmp_path, "ab", shares=["rehearsal", "previews"])
    scenario, out = scenario_file(tmp_path, sites, method="rehearsal", **TINY), tmp_path / "out"
    locum("run", scenario, "--out", out / "run")
    locum("compare", scenario, "--methods", "rehearsal", "--out", out / "study")
    locum("report", out / "run", "--previews")
    locum("report", out / "run", "--previews", "--out", out / "page.html")
    locum("predict", out / "run", tmp_path / "a/images", "--site", "a", "--out", out / "masks")
    assert not patient_data_in(out) and out / "masks/case0.png" not in open_to_others(out)
    assert out / "run/ledger.jsonl" in open_to_others(out)

    for name in ("run", "study"):
        open_up(out / name)
        assert patient_data_in(out / name)
        locum("results", out / name)
        assert not patient_data_in(out / name)


def test_an_unpacked_kit_is_closed_again(tmp_path, locum):
    kit = Deployment(locum, small_scenario(tmp_path, "a")).kit("a")
    locum("site", "check", kit)
    open_up(kit)
    locum("site", "log", kit)
    assert not list(open_to_others(kit.parent))


@pytest.mark.parametrize("command", ["run", "compare"])
@pytest.mark.parametrize(
    "own_file", ["sites/north/notes.txt", "report.html", "runs/notes.txt", "ledger.jsonl"]
)
def test_a_folder_with_a_users_files_is_left_as_it_is(tmp_path, locum, command, own_file):
    sites = [{"name": "north", "data": paired_site(tmp_path / "north", suffix=".png")}]
    file = tmp_path / "out" / own_file
    file.parent.mkdir(parents=True)
    file.write_text("mine")
    before = {path: path.stat().st_ctime_ns for path in (tmp_path / "out").rglob("*")}
    refusal = locum(command, scenario_file(tmp_path, sites), "--out", tmp_path / "out", expect=2)
    assert "holds other files" in refusal.err
    assert before == {path: path.stat().st_ctime_ns for path in (tmp_path / "out").rglob("*")}


def test_a_run_that_was_refused_may_be_tried_again_in_its_folder(tmp_path, locum):
    scenario, run = scenario_file(tmp_path, sites_in(tmp_path, "a"), **TINY), tmp_path / "run"
    shutil.move(tmp_path / "a/labels/case0.png", tmp_path)
    locum("run", scenario, "--out", run, expect=2, mlflow=True)
    shutil.move(tmp_path / "case0.png", tmp_path / "a/labels")
    locum("run", scenario, "--out", run)
    locum("audit", "export", run, "--out", tmp_path / "bundle")
    assert "holds an export" in locum("run", scenario, "--out", tmp_path / "bundle", expect=2).err


def confined(*arguments):
    """A command with 6 GB of memory, which as root cannot write a read-only file either."""
    command = ["prlimit", f"--as={6 << 30}", sys.executable, "-m", "locum", *map(str, arguments)]
    as_others = ["setpriv", "--bounding-set=-dac_override,-fowner", "--inh-caps=-all"]
    return subprocess.run(
        as_others + command if os.getuid() == 0 else command, capture_output=True, text=True
    )


needs_linux = pytest.mark.skipif(not shutil.which("prlimit"), reason="needs util-linux")


@needs_linux
def test_a_read_only_run_is_exported(run, locum, tmp_path):
    for path in (run, *run.rglob("*")):
        path.chmod(path.stat().st_mode & 0o555)
    assert confined("audit", "export", run, "--out", tmp_path / "bundle").returncode == 0
    assert "trusted key" in locum("audit", "verify", tmp_path / "bundle").out


@needs_linux
def test_a_header_that_declares_too_much_gets_a_clear_error(finished, tmp_path):
    header = nibabel.Nifti1Header()
    header.set_data_shape((1280, 1280, 1280))
    (tmp_path / "cut.nii").write_bytes(header.binaryblock + bytes(100))
    (tmp_path / "packed.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(100)))
    with (tmp_path / "whole.nii").open("wb") as sparse:
        sparse.write(header.binaryblock)
        sparse.truncate(5 * 1280**3)
    done = confined(
        "predict", finished / "run", tmp_path, "--site", "north", "--out", tmp_path / "m"
    )
    cut, packed, whole = done.stderr.splitlines()
    assert done.returncode == 2
    assert "cut.nii: cannot be read (it ends before its last voxel)" in cut
    assert "packed.nii.gz: cannot be read (it ends before its last voxel)" in packed
    assert "whole.nii: needs more memory" in whole
