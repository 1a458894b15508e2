import json
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator
from ruamel.yaml import YAML

from locum.scenario.loading import shipped_scenarios

PUBLISHED = json.loads((Path(__file__).parents[2] / "docs/scenario.schema.json").read_text())
SMALLEST = {"name": "a", "labels": "x", "sites": [{"name": "a", "data": "a"}]}


def mistakes(content):
    as_an_editor_reads_it = json.loads(json.dumps(content, default=str))
    return [
        error.message
        for error in Draft202012Validator(PUBLISHED).iter_errors(as_an_editor_reads_it)
    ]


def test_the_published_schema_is_the_one_that_the_command_prints(locum):
    Draft202012Validator.check_schema(PUBLISHED)
    assert json.loads(locum("schema").out) == PUBLISHED


@pytest.mark.parametrize("path", shipped_scenarios().values(), ids=shipped_scenarios())
def test_it_accepts_what_ships(path):
    assert not mistakes(YAML(typ="safe", pure=True).load(path))


@pytest.mark.parametrize(
    ("keys", "is_right"),
    [
        ({"method": "lwf", "training": "full", "gate": False, "start_from": "runs/a"}, True),
        ({"method": {"body_rate": 0}, "plan": {"patch": [64, 64]}, "baselines": "joint"}, True),
        ({"method": {"name": "ewc", "samples": 3}}, True),
        ({"method": {"name": "lwf", "samples": 3}}, False),
        ({"method": "ewk"}, False),
        ({"trainig": "full"}, False),
        ({"gate": {"min_dice": 2}}, False),
        ({"sites": [{"name": "a", "shares": "everything"}]}, False),
    ],
)
def test_it_knows_short_forms_and_each_methods_settings(keys, is_right):
    assert (not mistakes(SMALLEST | keys)) == is_right
