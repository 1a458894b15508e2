"""Whatever a user types is refused, or is read back from the record as it was typed."""

import json
from contextlib import nullcontext
from copy import deepcopy

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from locum.api import interventions
from locum.audit import facts, keys
from locum.audit.ledger import Ledger
from locum.audit.recorded_scenario import public
from locum.scenario.loading import load_scenario
from locum.server.origin import record
from locum.support.errors import RunError, UserError
from locum.views.status import status_of
from locum.views.text.log import log_text
from tests.records import add_version, signed_line, started

ANY_TEXT = st.text(st.characters() | st.characters(categories=["Cs", "Cc", "Zl"]), max_size=12)
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | ANY_TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(ANY_TEXT, inner, max_size=3),
    max_leaves=4,
)
SCENARIO = {
    "name": "trial",
    "labels": ["lesion"],
    "method": {"name": "sequential", "setting": "1"},
    "seed": 0,
    "sites": [
        {"name": "a", "title": "A", "group_by": ["sex"], "channels": ["T1"], "joins": "2024-01-01"}
    ],
    "events": [{"date": "2024-02-01", "site": "a", "do": "rollback", "reason": "doubt"}],
}
ORDERS = {
    "rollback": {"site": "a", "to": 1},
    "release": {"site": "b"},
    "approve": {"site": "a", "version": 2},
    "recall": {"version": 1},
}


def leaves(content):
    """Each scalar, as its container and its key."""
    for key, value in content.items() if isinstance(content, dict) else enumerate(content):
        yield from leaves(value) if isinstance(value, dict | list) else [(content, key)]


def waiting_for_orders(folder):
    ledger, scores = started(folder, {"a": "x", "b": "x"}, gate={"approval": "manual"}), {"x": 0.9}
    for site in "ab":
        add_version(ledger, site, {"a": scores, "b": scores})
        ledger.append(facts.Approved(site=site, version=1, reason="seen", user="tester"))
    ledger.append(facts.RolledBack(site="b", version=1, reason="doubt", user="tester"))
    return ledger


@given(st.sampled_from(list(ORDERS)), ANY_TEXT)
@example("rollback", "zu gro\udcdf")
@example("recall", "zu gro\xdf \U0001fac0\n\u2028\0")
def test_a_reason_is_refused_or_read_back_equal(tmp_path_factory, order, reason):
    ledger = waiting_for_orders(tmp_path_factory.mktemp("run"))
    before = ledger.path.read_bytes()
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("locum.views.mlflow.follower._start", nullcontext)
            getattr(interventions, order)(ledger.run, reason=reason, **ORDERS[order])
    except UserError as error:
        assert "--reason" in str(error) and ledger.path.read_bytes() == before
        assert not reason.strip() or reason != reason.encode(errors="ignore").decode()
    else:
        assert Ledger(ledger.run).entries[len(ledger.entries)].fact.reason == reason


@settings(max_examples=200)
@given(st.data(), ANY_TEXT)
def test_a_scenario_is_refused_or_read_back_equal(tmp_path_factory, data, text):
    folder, content, overrides = tmp_path_factory.mktemp("run"), deepcopy(SCENARIO), []
    if key := data.draw(st.none() | st.sampled_from(["sites.a.title", "labels", "method.other"])):
        overrides = [f"{key}={text}"]
    else:
        container, key = data.draw(st.sampled_from(list(leaves(content))))
        container[key] = text
    (folder / "scenario.yaml").write_text(json.dumps(content))
    try:
        scenario = public(load_scenario(folder / "scenario.yaml", overrides, with_data=False))
    except UserError:
        return
    record(Ledger(folder), scenario, None)
    assert Ledger(folder, every_signature=True).state.scenario == scenario


def test_the_ledger_itself_writes_nothing_that_it_would_read_otherwise(tmp_path):
    ledger = started(tmp_path, {"a": "x"})
    with pytest.raises(UserError, match="was not written"):
        ledger.append(facts.PresenceChanged(site="a", now="offline", cause="gro\udcdf"))
    assert len(Ledger(tmp_path).entries) == 2


def test_a_run_that_an_undecoded_byte_had_locked_opens_again(tmp_path, locum):
    ledger = waiting_for_orders(tmp_path)
    fact = {"reason": "zu gro\udcdf", "user": "tester", "kind": "released", "site": "b"}
    with ledger.path.open("ab") as file:
        file.write(signed_line(ledger, keys.Signer(), fact=fact, format=1))
    assert "released b: zu gro?" in locum("audit", "log", tmp_path).out
    locum("audit", "verify", tmp_path)


def test_a_login_or_a_folder_with_such_a_byte_spoils_nothing(tmp_path, locum, monkeypatch):
    monkeypatch.setenv("LOGNAME", "m\udcfcller")
    run = tmp_path / "run"
    run.mkdir()
    waiting_for_orders(run)
    locum("release", run, "--site", "b", "--reason", "seen")
    assert "ller released b" in locum("audit", "log", run).out
    run = run.rename(tmp_path / "gro\udcdf")
    refusal = locum("recall", run, "--version", 1, "--reason", "wrong", expect=2).err
    assert "not UTF-8" in refusal and not Ledger(run).state.recalled


@settings(max_examples=300)
@given(st.data(), ANY_JSON)
def test_a_signed_line_of_any_content_is_read_or_refused(finished, tmp_path_factory, data, value):
    """With a true hash and signature, a line reaches all of the reader."""
    lines = (finished / "run/ledger.jsonl").read_bytes().splitlines(keepends=True)
    folder, kept = tmp_path_factory.mktemp("fuzzed"), data.draw(st.integers(1, len(lines) - 1))
    (folder / "ledger.jsonl").write_bytes(b"".join(lines[:kept]))
    fact = json.loads(data.draw(st.just(lines[kept]) | st.sampled_from(lines)))["fact"]
    container, key = data.draw(st.sampled_from(list(leaves(fact))))
    container[key] = value
    line = signed_line(Ledger(folder), keys.Signer(), fact=fact)
    (folder / "ledger.jsonl").write_bytes(b"".join(lines[:kept]) + line)
    try:
        ledger = Ledger(folder)
    except RunError as error:
        assert f"entry {kept + 1} " in str(error)
    else:
        assert len(log_text(ledger.entries).splitlines()) == kept + 2
        assert status_of(ledger.state).name == "trial"


@given(st.binary(max_size=300).filter(lambda line: b"\n" not in line))
@example(b"[" * 100_000)
def test_any_bytes_are_refused_as_an_entry(tmp_path_factory, line):
    folder = tmp_path_factory.mktemp("fuzzed")
    folder.joinpath("ledger.jsonl").write_bytes(line + b"\n")
    with pytest.raises(RunError, match="entry 1 "):
        Ledger(folder)
