"""From folders of real scans to a finished run, with a schedule too short to learn much."""

import json

import pytest

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("folders", "labels", "note"),
    [
        (["hippocampus"], 2, "Assumed one patient per case"),
        (["headneck"], 5, "Assumed one patient per case"),
        (["retina/chase", "retina/hrf", "retina/fives"], 1, "named like one patient's"),
    ],
)
def test_init_then_run(real_data, locum, tmp_path, monkeypatch, folders, labels, note):
    monkeypatch.chdir(tmp_path)
    assert note in locum("init", *(real_data / folder for folder in folders)).out
    choices = [r"--set=sites.0.patient='(\d+)'", "--set=sites.1.patient=distinct"]
    grouping = choices if "named like" in note else []
    small = ("--set=training.steps=3", "--set=plan.width=4")
    locum("run", "scenario.yaml", "--out", "run", *small, *grouping)
    last = json.loads(locum("results", "run", "--json").out)["versions"][-1]
    assert [len(scores) for scores in last["labels"].values()] == [labels] * len(folders)
    assert None not in last["dice"].values()
