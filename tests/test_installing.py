"""Locum installed outside the checkout. Its dependencies are borrowed from this environment."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
CHECKOUT = Path(__file__).parents[1]


def call(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def source(tmp_path):
    """A copy, so that building leaves nothing in the checkout."""
    for name in ("locum", "scenarios"):
        shutil.copytree(CHECKOUT / name, tmp_path / "source" / name)
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(CHECKOUT / name, tmp_path / "source")
    return tmp_path / "source"


def installed(requirement, folder):
    venv.create(folder / "env")
    python = folder / "env/bin/python"
    pip = (sys.executable, "-m", "pip", "--python", python)
    call(*pip, "install", "--no-deps", requirement, cwd=folder)
    (packages,) = folder.glob("env/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    where = call(python, "-c", "import locum; print(locum.__file__)", cwd=folder)
    assert where.startswith(str(packages))
    return folder / "env/bin/locum"


def test_the_demo_runs_from_a_wheel_and_a_gate_refuses(source, tmp_path):
    call(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, cwd=source)
    locum = installed(next(tmp_path.glob("*.whl")), tmp_path)
    call(locum, "run", "demo", cwd=tmp_path)
    assert "damson refused version 3" in call(locum, "audit", "log", "runs/demo", cwd=tmp_path)
    assert "The alarm ended on" in (tmp_path / "runs/demo/report.html").read_text("utf-8")
    status = json.loads(call(locum, "status", "runs/demo", "--json", cwd=tmp_path))
    assert all(site["version"] for site in status["sites"].values())
    assert "patients.csv" in call(locum, "scenarios", "hippocampus", cwd=tmp_path)


def test_the_demo_runs_from_a_git_url(source, tmp_path):
    author = ("-c", "user.name=test", "-c", "user.email=test@example.org")
    for words in (("init",), ("add", "."), (*author, "commit", "-m", "All")):
        call("git", *words, cwd=source)
    locum = installed(f"git+{source.as_uri()}", tmp_path)
    assert "Final Dice" in call(locum, "run", "demo", "--set", "training.steps=5", cwd=tmp_path)
