"""Events, amendments and other runs' versions, through whole runs."""

import json
import shutil

import pytest

from locum.audit.ledger import Ledger
from locum.clients.client import SiteClient
from locum.scenario.loading import load_scenario
from tests.making import blob, facts, models, paired_site, scenario_file, sites_in, write

QUICK = {"method": "sequential", "gate": False, "training": {"steps": 4}, "plan": {"width": 4}}


def dated(folder, names="abc", count=5, **keys):
    """They join in January, March and May."""
    sites = sites_in(folder, names, count, **keys)
    return [site | {"joins": f"2024-0{2 * index + 1}-01"} for index, site in enumerate(sites)]


def event(month, site, do, **keys):
    return {"date": f"2024-{month:02}-15", "site": site, "do": do, **keys}


@pytest.fixture
def go(tmp_path, locum):
    def run(sites, *options, out="run", expect=0, **keys):
        scenario = scenario_file(tmp_path, sites, **QUICK | keys)
        return locum("run", scenario, "--out", tmp_path / out, *options, expect=expect)

    return run


@pytest.fixture
def read(tmp_path, locum):
    return lambda *command: json.loads(locum(*command, tmp_path / "run", "--json").out)


def serving(status):
    return {name: site["version"] for name, site in status["sites"].items()}


def split_of(run, site, *folders):
    return json.loads(run.joinpath("sites", site, *folders, "split.json").read_text())["patients"]


def test_an_offline_site_keeps_its_version_and_catches_up(tmp_path, go, read):
    go(dated(tmp_path), events=[event(2, "a", "offline"), event(6, "a", "online")])
    unmeasured = [version["dice"]["a"] is None for version in read("results")["versions"]]
    assert unmeasured == [False, True, False]
    assert serving(read("status", "--at", "2024-06-14")) == {"a": 1, "b": 3, "c": 3}
    assert serving(read("status", "--at", "2024-06-15"))["a"] == 3
    assert serving(read("status", "--at", "2023-12-31")) == {}
    found = read("audit", "log", "--site", "a", "--version", 3, "--since", "2024-06-01")
    kinds = [entry["fact"]["kind"] for entry in found]
    assert kinds == ["version_scored", "gate_decided", "version_profiled"]
    assert not read("audit", "log", "--version", 3, "--until", "2024-04-30")


def test_scripted_orders_work_as_the_commands_do(tmp_path, go, read):
    events = [
        event(1, "a", "rollback"),
        event(3, "a", "rollback", reason="wide"),
        event(7, "a", "release"),
    ]
    go(dated(tmp_path), events=events)
    pinned = read("status", "--at", "2024-07-01")["sites"]["a"]
    assert (pinned["version"], pinned["pinned"], pinned["reason"][-4:]) == (1, True, "wide")
    assert serving(read("status"))["a"] == 3
    assert "never served" in facts(tmp_path / "run", "event_skipped")[0].cause


def test_a_run_stops_goes_on_and_is_amended_to_the_same_models(tmp_path, go, read):
    sites, events = dated(tmp_path), [event(4, "b", "new_data")]
    go(sites, out="whole", events=events)
    go(sites[:2], "--until", "2024-02-20")
    assert (read("status")["simulated_date"], read("status")["waiting"]) == ("2024-02-20", ["b"])
    assert (
        "'a' offline on 2024-02-15, before 2024-02-20"
        in go(sites, events=[event(2, "a", "offline")], expect=2).err
    )
    assert "is before its date" in go(sites, "--until", "2024-01-20", expect=2).err
    go(sites, events=events)
    assert models(tmp_path / "run") == models(tmp_path / "whole")
    (amended,) = facts(tmp_path / "run", "scenario_amended")
    assert amended.changes == ("added 'b' new_data on 2024-04-15", "added 'c' joins on 2024-05-01")
    assert (
        "'events' has 'c' joins on 2024-05-01 where the record has 'b' new_data"
        in go(sites, expect=2).err
    )


def test_new_data_moves_no_patient_and_all_is_compared_on_the_same_cases(tmp_path, go, read):
    sites, run = dated(tmp_path, "ab", 10), tmp_path / "run"
    more = paired_site(tmp_path / "more", 20, seed=7, suffix=".png", invert=True)
    events = [event(6, "a", "new_data", data=more)]
    go(sites, "--until", "2024-06-01", events=events, training={"steps": 20})
    before = read("results")["versions"][0]["dice"]["a"]
    go(sites, events=events, training={"steps": 20})
    first, second = split_of(run, "a"), split_of(run, "a", "deliveries", "1")
    assert first.items() <= second.items() and list(second.values()).count("test") == 4
    last = facts(run, "version_trained")[-1]
    assert (last.site, last.trigger, last.visited) == ("a", "new_data", ("b", "a"))
    results = read("results")
    case_counts = [version["details"]["a"]["lesion"]["cases"] for version in results["versions"]]
    assert case_counts == [6, 6, 6]
    dice = [version["dice"]["a"] for version in results["versions"]]
    assert dice[0] < before and results["sites"]["a"]["bwt"] == dice[2] - dice[0]
    assert len([fact for fact in facts(run, "gate_decided") if fact.site == "a"]) == 3


def test_a_corrected_or_withdrawn_case_is_recorded_purged_and_traced(tmp_path, go, read):
    sites, run = dated(tmp_path, count=10, shares="rehearsal"), tmp_path / "run"
    method = {"name": "rehearsal", "share": 1}
    go(sites, method=method)
    split = split_of(run, "b")
    trained, tested = (
        next(name for name in split if split[name] == subset) for subset in ("training", "test")
    )
    cached, shared = (
        set(run.glob(pattern)) for pattern in ("sites/b/cache/samples*/*/*", "shared/b/*/*")
    )

    write(tmp_path / f"b/labels/{tested}.png", blob(77, (32, 36))[1])
    go(sites, method=method)
    for path in tmp_path.glob(f"b/*/{trained}.png"):
        path.unlink()
    for part, array in zip(("images", "labels"), blob(78, (32, 36)), strict=True):
        write(tmp_path / f"b/{part}/new.png", array)
    remedy = f"version 2, 3. `locum recall {run} --version 2 --reason WHY`"
    assert remedy in go(sites, method=method).out
    counts = [
        (fact.added, fact.changed, fact.removed, fact.versions)
        for fact in facts(run, "data_amended")
    ]
    assert counts == [(0, 1, 0, ()), (1, 0, 1, (2, 3))]
    assert len({path.name[:32] for path in cached if not path.exists()}) == 2
    assert shared and not any(path.exists() for path in shared)
    assert split.items() <= split_of(run, "b").items() and len(models(run)) == 3

    sites[0]["shares"] = []
    go(sites, method=method, events=[event(9, "c", "new_data")])
    assert not list(run.glob("shared/a/*")) and facts(run, "cases_purged")[-1].site == "a"
    assert list(facts(run, "version_trained")[-1].data) == ["b", "c"]


def test_a_recall_overrides_pins_branches_and_lists_the_lost_visits(tmp_path, go, read, locum):
    sites, run = dated(tmp_path), tmp_path / "run"
    go(sites)
    locum("rollback", run, "--site", "a", "--reason", "doubt")
    assert "Lost visits: b" in locum("recall", run, "--version", 2, "--reason", "bad masks").out
    assert serving(read("status")) == {"a": 1, "b": 1, "c": None}
    image = tmp_path / "a/images/case0.png"
    refused = locum(
        "predict", run, image, "--site", "a", "--version", 3, "--out", tmp_path, expect=2
    )
    assert "was recalled (bad masks)" in refused.err
    for _ in range(2):
        go(sites, "--repeat", "c")
    lineage = [
        (version["parent"], version["recalled"]) for version in read("results")["versions"][1:]
    ]
    assert lineage == [(1, True), (2, True), (1, False)]
    assert (serving(read("status")), list(read("status")["lost_visits"])) == (
        dict.fromkeys("abc", 4),
        ["b"],
    )


def test_orders_during_a_visit_are_obeyed(tmp_path, go, read, locum, monkeypatch):
    run, train = tmp_path / "run", SiteClient.train

    def interfering(site, request, model):
        if len(request.visited) == 2 and not Ledger(run).state.recalled:
            locum("rollback", run, "--site", "a", "--reason", "while c trains")
            locum("recall", run, "--version", 2, "--reason", "while c trains")
        return train(site, request, model)

    monkeypatch.setattr(SiteClient, "train", interfering)
    go(dated(tmp_path))
    assert [(fact.site, fact.parent) for fact in facts(run, "version_trained")][-1] == ("c", 1)
    assert facts(run, "visit_discarded")[0].cause == "recalled"
    assert serving(read("status")) == {"a": 1, "b": 3, "c": 3}


def test_with_manual_approval_a_candidate_waits(tmp_path, go, read, locum):
    run = tmp_path / "run"
    assert (
        "locum approve" in go(dated(tmp_path, "a"), gate={"approval": "manual", "min_dice": 0}).out
    )
    assert serving(read("status")) == {"a": None}
    locum("approve", run, "--site", "a", "--version", 1, "--reason", "reviewed")
    assert serving(read("status")) == {"a": 1}
    assert (
        "does not wait"
        in locum("approve", run, "--site", "a", "--version", 1, "--reason", "x", expect=2).err
    )


def test_status_flags_a_label_that_a_site_serves_but_cannot_validate(tmp_path, go, read):
    a, b = dated(tmp_path, "ab")
    outcome = go([a | {"labels": {"x": 1}}, b | {"labels": {"y": 1}}], labels=["x", "y"])
    assert read("status")["sites"]["a"]["unvalidated_labels"] == ["y"]
    assert "Served at b without validation there: x." in outcome.out


def test_a_run_starts_from_anothers_version_as_that_run_would_have_gone_on(
    tmp_path, go, read, locum
):
    sites, keys = dated(tmp_path), {"method": {"name": "ewc", "heads": "per_site", "samples": 2}}
    go(sites, out="first", **keys)
    keys |= {"start_from": {"run": "first", "version": 2}, "plan": {}}
    assert "cannot continue" in go(sites[2:], **keys | {"method": "sequential"}, expect=2).err
    assert "has the labels lesion" in go(sites[2:], **keys, labels=["other"], expect=2).err
    go(sites[2:], **keys)
    first, (origin,) = tmp_path / "first", facts(tmp_path / "run", "started_from")
    assert models(tmp_path / "run") == models(first)[2:]
    assert (origin.head, origin.model) == (Ledger(first).entries[-1].hash, models(first)[1])
    assert str(tmp_path) not in (tmp_path / "run/ledger.jsonl").read_text()
    shutil.rmtree(first)
    go(sites[2:], **keys)
    locum("audit", "verify", tmp_path / "run")
    assert read("results")["summary"]["final_dice"] is not None


@pytest.mark.parametrize(
    ("events", "message"),
    [
        ([event(2, "z", "offline")], "there is no site 'z'"),
        ([event(2, "b", "offline")], "'b' is not there yet on 2024-02-15"),
        ([event(2, "a", "online")], "'a' is online on 2024-02-15"),
        ([event(2, "a", "offline", data="x")], "has 'data', which only new_data takes"),
        ([event(2, "a", "new_data", images="{case}.png")], "has only one of 'images' and 'masks'"),
        ([event(9, "a", "new_data", data="nowhere")], "nowhere: is not a folder"),
    ],
)
def test_an_impossible_event_is_refused_before_training(tmp_path, go, events, message):
    assert message in go(dated(tmp_path, "ab"), events=events, expect=2).err
    assert not (tmp_path / "run/ledger.jsonl").exists()


def test_a_sites_first_new_scanner_is_a_stream_and_later_ones_bring_data(tmp_path, locum):
    locum("generate", "--years", 12, "--out", tmp_path / "long.yaml")
    changes = {}
    for found in load_scenario(tmp_path / "long.yaml").events:
        if found.do not in ("offline", "online"):
            changes.setdefault(found.site, []).append(found.do)
    assert {first for first, *_ in changes.values()} == {"stream"}
    assert {action for _, *later in changes.values() for action in later} == {"new_data"}


def test_generated_timelines_are_seeded_valid_and_run(tmp_path, locum):
    texts = []
    for index, seed in enumerate([0, 0, 1, 2, 3]):
        path = tmp_path / f"{index}.yaml"
        locum("generate", "--seed", seed, "--out", path)
        scenario = load_scenario(path)
        assert len(scenario.sites) == 30
        # Only a site's second new scanner is new_data, and not every seed draws one.
        actions = {event.do for event in scenario.events} - {"new_data"}
        assert actions == {"offline", "online", "stream"}
        texts.append(path.read_text())
    assert texts[0] == texts[1] and len(set(texts)) == 4
    like = scenario_file(tmp_path, sites_in(tmp_path, "a", 12), **QUICK)
    locum("generate", "--like", like, "--sites", 2, "--years", 12, "--out", tmp_path / "small.yaml")
    locum("run", tmp_path / "small.yaml", "--out", tmp_path / "run")
    assert facts(tmp_path / "run", "data_arrived")


def test_a_baseline_that_is_added_later_needs_consent_and_every_arrival(tmp_path, go):
    sites = dated(tmp_path, "ab")
    go(sites)
    assert "'pooling' is missing" in go(sites, baselines=["joint"], expect=2).err
    assert "needs to see every arrival" in go(sites, baselines=["fedavg"], expect=2).err
    go(sites, baselines=["independent"])
    assert len(facts(tmp_path / "run", "baseline_trained")) == 2


def test_renamed_files_and_a_smaller_source_move_no_case(tmp_path, go):
    sites = dated(tmp_path, "a", 10)
    source = paired_site(tmp_path / "source", 20, seed=5, suffix=".png")
    sites += [
        {"name": f"s{part}", "data": source, "simulate": {"share": f"{part}/2"}} for part in (1, 2)
    ]
    go(sites)
    before = [split_of(tmp_path / "run", site["name"]) for site in sites]
    for path in list(tmp_path.glob("a/*/*")):
        path.rename(path.with_name(f"new_{path.name}"))
    for path in source.glob("*/case0.png"):
        path.unlink()
    go(sites)
    renamed, *shares = (split_of(tmp_path / "run", site["name"]) for site in sites)
    assert {name: renamed[f"new_{name}"] for name in before[0]} == before[0] and shares == before[
        1:
    ]


def test_a_site_that_loses_its_last_test_patient_is_not_measured(tmp_path, go, read):
    sites = dated(tmp_path, "ab")
    go(sites)
    (tested,) = (
        name for name, subset in split_of(tmp_path / "run", "a").items() if subset == "test"
    )
    for path in tmp_path.glob(f"a/*/{tested}.png"):
        path.unlink()
    assert "no test case left" in go(sites).err
    assert read("results")["sites"]["a"]["final_dice"] is None


@pytest.mark.parametrize(("offline_from", "lenders"), [(2, ["b"]), (4, ["a", "b"])])
def test_a_withdrawn_case_never_travels_and_the_rest_do_if_they_can(
    tmp_path, go, offline_from, lenders
):
    sites, run = dated(tmp_path, count=6, shares="rehearsal"), tmp_path / "run"
    keys = {
        "method": {"name": "rehearsal", "share": 1},
        "events": [event(offline_from, "a", "offline")],
    }
    go(sites, "--until", "2024-04-01", **keys)
    withdrawn = next(name for name, subset in split_of(run, "a").items() if subset == "training")
    for path in tmp_path.glob(f"a/*/{withdrawn}.png"):
        path.unlink()
    go(sites, **keys)
    delivered = {fact.site: fact.cases for fact in facts(run, "cases_delivered") if fact.to == "c"}
    assert delivered == {name: 3 if name == "a" else 4 for name in lenders}


def test_joint_trains_once_when_the_last_site_has_arrived(tmp_path, go, read):
    sites = [site | {"leaves": "2025-01-01"} for site in dated(tmp_path, "ab", shares="pooling")]
    for _ in range(2):
        go(sites, method="joint")
    (version,) = facts(tmp_path / "run", "version_trained")
    assert (set(version.data), version.steps, read("status")["waiting"]) == ({"a", "b"}, 8, [])


def test_the_cases_of_a_past_event_cannot_be_dropped_from_it(tmp_path, go):
    sites, more = dated(tmp_path, "a"), paired_site(tmp_path / "more", seed=7, suffix=".png")
    go(sites, events=[event(6, "a", "new_data", data=more)])
    assert "Put its keys back" in go(sites, events=[event(6, "a", "new_data")], expect=2).err
    go(sites, events=[event(6, "a", "new_data", data=more)])


def test_a_diverged_baseline_stops_no_site(tmp_path, go):
    go(
        dated(tmp_path, "ab"),
        baselines=["independent"],
        training={"steps": 9, "learning_rate": 1e30},
        expect=1,
    )
    discarded = [(fact.site, fact.baseline) for fact in facts(tmp_path / "run", "visit_discarded")]
    assert discarded == [("a", None), ("a", "independent"), ("b", None), ("b", "independent")]
