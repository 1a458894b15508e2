import json

import numpy as np
import pytest

from tests.making import write


def serving(locum, run):
    sites = json.loads(locum("status", run, "--json").out)["sites"]
    return {name: (site["version"], site["pinned"]) for name, site in sites.items()}


def test_a_rollback_restores_the_earlier_masks_at_that_site_only(run, locum, tmp_path):
    # Versions agree on clean images, and noise tells them apart.
    noise = np.random.default_rng(0).integers(1, 255, (64, 64), np.uint8)
    image = write(tmp_path / "noise.png", noise)

    def mask(site, *options):
        options += ("--overwrite", "--force")  # Noise is refused otherwise.
        locum("predict", run, image, "--site", site, "--out", run / "m", *options)
        return (run / "m/noise.png").read_bytes()

    first, second = mask("north", "--version", 1), mask("north")
    results = json.loads(locum("results", run, "--json").out)
    locum("rollback", run, "--site", "north", "--reason", "misses\n\x1b[2Jsmall lesions")
    assert mask("north") == first != second == mask("south")
    assert serving(locum, run) == {"north": (1, True), "south": (2, False), "west": (3, False)}
    assert json.loads(locum("results", run, "--json").out)["versions"] == results["versions"]
    assert r"pinned north to version 1: misses\n\x1b[2Jsmall" in locum("audit", "log", run).out
    locum("audit", "verify", run)


def test_a_release_lets_the_gate_decide_again(run, locum):
    locum("rollback", run, "--site", "north", "--to", 1, "--reason", "doubt")
    locum("release", run, "--site", "north", "--reason", "resolved")
    assert serving(locum, run)["north"] == (2, False)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("rollback", "--site", "north", "--to", 3, "--reason", "x"), "never served version 3"),
        (("rollback", "--site", "west", "--reason", "x"), "never served an earlier version"),
        (("rollback", "--site", "nrth", "--reason", "x"), "Did you mean 'north'?"),
        (("rollback", "--site", "north", "--reason", " "), "--reason is empty"),
        (("release", "--site", "north", "--reason", "x"), "is not pinned"),
    ],
)
def test_a_refused_command_records_nothing(run, locum, arguments, message):
    before = (run / "ledger.jsonl").read_bytes()
    assert message in locum(*arguments, run, expect=2).err
    assert (run / "ledger.jsonl").read_bytes() == before
