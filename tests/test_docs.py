"""The manual's commands, snippets and links. Data and schedules are tiny stand-ins."""

import re
import runpy
import shlex
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest
import typer

from locum.audit import keys
from locum.cli.app import app
from locum.imaging.presets import PRESETS
from locum.methods.registry import METHODS
from locum.networks.registry import NETWORKS
from locum.scenario.document import Document
from locum.scenario.loading import shipped_scenarios
from locum.scenario.schema import Scenario, Site
from locum.scenario.validation import validate
from tests.making import blob, paired_site, slow_except, write

ROOT = Path(__file__).parents[1]
PAGES = {
    str(path.relative_to(ROOT)): path
    for path in (ROOT / "README.md", ROOT / "mlflow/README.md", *sorted(ROOT.glob("docs/*.md")))
}
each_page = pytest.mark.parametrize("name", PAGES)
SLOW_PAGES = {"docs/analysis.md", "docs/python.md", "docs/audit.md", "mlflow/README.md"}

# These serve until they are stopped, or need Ray or real scans. Here they are only parsed.
NOT_RUN = r"locum (ui|deploy (up|down|status)|approve deployment)"
NOT_RUN += r"|locum site (check|start|predict|monitor|cases|log)"
NOT_RUN += r"|.*--runtime ray|locum compare (heart|retina|headneck)|locum run (heart|headneck)"
MINE = "locum init data/north data/south"
# What a page takes for granted.
BEFORE = {
    "README.md": ["locum run demo"],
    "mlflow/README.md": ["locum run demo --out runs/older"],
    "docs/report.md": ["locum run demo"],
    "docs/verdicts.md": ["locum run demo"],
    "docs/audit.md": [
        *("locum run demo", "locum sync runs/demo", MINE),
        "locum run scenario.yaml --out runs/mine --set gate.approval=manual",
    ],
    "docs/deployment.md": [MINE],
}


def blocks(name, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```", PAGES[name].read_text("utf-8"), re.S | re.M)
    return [(kind, text) for kind, text in found if kind in languages]


def commands(text):
    lines = text.replace("\\\n", " ").replace(" /data/", " data/").splitlines()
    return [line for line in lines if line.startswith("locum ")]


@pytest.fixture
def desk(tmp_path, monkeypatch):
    """A folder with what the manual names. A file there called demo hides the shipped one."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(PRESETS, "quick", PRESETS["quick"]._replace(work=(10, 20), width=8))
    demo = re.sub(r"(cases|days): \d+", r"\1: 3", shipped_scenarios()["demo"].read_text())
    Path("demo").write_text(
        re.sub("training:.*", "training: {steps: 2}\ngate: false\nnetwork: {width: 2}", demo)
    )
    for seed, site in enumerate(["north", "south", "west"]):
        paired_site(tmp_path / "data" / site, seed=seed)
    Path("colleague.pem").write_bytes(keys.as_pem("ab" * 32))
    for image in ("new.nii.gz", "new-scans/a.nii.gz"):
        write(tmp_path / image, blob(9)[0])
    write(tmp_path / "corrected/a.nii.gz", blob(9)[1])
    return tmp_path


def forget_what_is_installed():
    for registry in (METHODS, NETWORKS):
        vars(registry).pop("installed", None)


def install_the_example(project, monkeypatch):
    """The page's last Python block is the module that the project's entry point names."""
    module = re.search(r'"(\w+):\w+"', project)[1]
    Path("package").mkdir()
    Path("snippet.py").rename(f"package/{module}.py")
    Path("package/pyproject.toml").write_text(project)
    options = ["--no-deps", "--no-build-isolation", "--no-index", "--target", "installed"]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, "./package"], check=True)
    monkeypatch.syspath_prepend(Path("installed").resolve())
    forget_what_is_installed()


@pytest.mark.parametrize("name", slow_except(PAGES.keys() - SLOW_PAGES, PAGES))
def test_its_commands_and_python_run(name, desk, locum, monkeypatch, request):
    request.addfinalizer(forget_what_is_installed)
    monkeypatch.setattr("locum.views.mlflow.follower._start", nullcontext)
    setup = ("sh", "\n".join(BEFORE.get(name, [])))
    for kind, text in [setup, *blocks(name, "sh", "python", "toml")]:
        if kind == "toml":
            install_the_example(text, monkeypatch)
        elif kind == "python":
            Path("snippet.py").write_text(text)
            # MLflow's address is global, so that snippet gets a process of its own.
            if "mlflow" in text:
                locum("sync", "runs/demo")  # No follower has kept the view up to date.
                subprocess.run([sys.executable, "snippet.py"], check=True)
            else:
                runpy.run_path("snippet.py")
        for line in commands(text) if kind == "sh" else ():
            words = shlex.split(line.partition(" > ")[0], comments=True)[1:]
            parse(words) if re.match(NOT_RUN, line) else locum(*words)


def parse(words):
    command = typer.main.get_command(app)
    while hasattr(command, "commands"):
        command = command.commands[words.pop(0)]
    command.make_context("locum", words)


@each_page
def test_its_yaml_is_part_of_a_valid_scenario(name):
    for _, text in blocks(name, "yaml"):
        document, site = Document.parse(text, name), {"name": "a"}
        is_a_sites = not (document.content or {}).keys() <= Scenario.model_fields.keys()
        whole = site if is_a_sites else {"name": "a", "labels": "x", "sites": [site]}
        validate(Site if is_a_sites else Scenario, whole | (document.content or {}), document)


@each_page
def test_its_links_lead_somewhere(name):
    for target, anchor in re.findall(
        r"]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[name].read_text("utf-8")
    ):
        path = PAGES[name].parent / target if target else PAGES[name]
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8").lower(), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings
            ]
