"""Methods, baselines and consent through whole runs."""

import json
import shutil

import numpy as np
import pytest
import safetensors.numpy

from locum.audit.card import Card
from locum.audit.ledger import Ledger
from locum.audit.model_store import ModelStore
from locum.clients import lending
from locum.clients.client import SiteClient
from locum.learning.checkpoint import Checkpoint
from locum.metrics.masks import dice
from locum.networks.heads import by_head
from locum.server.lending import Lender
from tests.making import (
    facts,
    models,
    paired_site,
    read,
    scenario_file,
    sites_in,
    slow_except,
    write,
)
from tests.visits import same

EVERYTHING = ["rehearsal", "pooling"]


def run_with(locum, folder, sites, name="run", **keys):
    keys.setdefault("training", {"steps": 12})
    locum("run", scenario_file(folder, sites, **keys), "--out", folder / name)
    return folder / name, json.loads(locum("results", folder / name, "--json").out)


@pytest.mark.parametrize(
    ("keys", "consent"),
    [
        ({"method": "rehearsal"}, "rehearsal"),
        ({"method": "joint"}, "pooling"),
        ({"baselines": "joint"}, "pooling"),
    ],
)
def test_without_every_sites_consent_nothing_starts(tmp_path, locum, keys, consent):
    sites = sites_in(tmp_path, count=4, shares=EVERYTHING)
    sites[1]["shares"] = [share for share in EVERYTHING if share != consent]
    outcome = locum(
        "run", scenario_file(tmp_path, sites, **keys), "--out", tmp_path / "run", expect=2
    )
    assert f"'{consent}' is missing from the 'shares' of b." in outcome.err
    assert not (tmp_path / "run/ledger.jsonl").exists()


def test_a_site_refuses_by_itself_whatever_the_coordinator_believes(tmp_path, locum, monkeypatch):
    monkeypatch.setattr("locum.sim.preflight.missing_consent", lambda *_: [])
    monkeypatch.setattr(Lender, "collect", lambda lender: lender._collect_from("a"))
    scenario = scenario_file(tmp_path, sites_in(tmp_path, "a", 4), method="rehearsal")
    locum("run", scenario, "--out", tmp_path / "run", expect=1)
    assert "'shares' does not list" in (tmp_path / "run/sites/a/site.log").read_text()
    assert not (tmp_path / "run/shared").exists()


def test_each_transfer_is_recorded_and_no_voxel_is(tmp_path, locum, monkeypatch):
    seen, borrowed = [], lending.borrowed

    def recording(*arguments):
        cases = borrowed(*arguments)
        seen.append(cases)
        return cases

    monkeypatch.setattr(lending, "PARCEL_BYTES", 1)
    monkeypatch.setattr(lending, "borrowed", recording)
    run, _ = run_with(
        locum, tmp_path, sites_in(tmp_path, count=9, shares="rehearsal"), method="rehearsal"
    )
    # A quarter of five training cases, whose names are the same at every site.
    assert [fact.site for fact in facts(run, "cases_collected")] == list("aabbcc")
    routes = [fact.site + fact.to for fact in facts(run, "cases_delivered")]
    assert routes == ["ab", "ab", "ac", "ac", "bc", "bc"]
    assert [len(cases) for cases in seen] == [2, 2, 2]
    assert list(facts(run, "version_trained")[-1].data) == ["a", "b", "c"]
    assert not list(run.glob("sites/*/borrowed"))
    locum("sync", run)
    locum("audit", "export", run, "--out", tmp_path / "bundle")
    places = [
        *tmp_path.glob("bundle/**/*"),
        *run.glob("*"),
        *run.glob("models/**/*"),
        *run.glob("artifacts/**/*"),
    ]
    record = [path.read_bytes() for path in places if path.is_file()]
    parcels = list(run.glob("shared/*/*/*"))
    assert len(parcels) == 6
    for parcel in parcels:
        row = safetensors.numpy.load_file(parcel)["0.image"][0, 0, 9].tobytes()
        assert row in parcel.read_bytes() and not any(row in content for content in record)


@pytest.mark.slow
def test_baselines_get_the_same_steps_and_give_the_transfer_scores(tmp_path, locum):
    baselines = ["independent", "joint", "fedavg"]
    sites = sites_in(tmp_path, count=8, shares="pooling")
    run, results = run_with(locum, tmp_path, sites, baselines=baselines, training={"steps": 20})
    trained = facts(run, "baseline_trained")
    steps = [sum(fact.steps for fact in trained if fact.baseline == name) for name in baselines]
    assert steps == [60] * 3
    matrix, versions = results["inter_task"], results["versions"]
    assert [list(row) for row in matrix.values()] == [list("abc")] * 3
    assert matrix["a"]["a"] == versions[0]["dice"]["a"]
    gains = [
        versions[index]["dice"][site] - matrix[site][site] for index, site in ((1, "b"), (2, "c"))
    ]
    assert results["summary"]["fwt"] == pytest.approx(np.mean(gains))
    assert min(dice for by_site in results["baselines"].values() for dice in by_site.values()) > 0.6
    assert 0.7 < results["omega"]["all"] < 1.3
    entries = len(Ledger(run).entries)
    run_with(locum, tmp_path, sites, baselines=baselines, training={"steps": 20})
    assert len(Ledger(run).entries) == entries
    assert "trained at one site alone" in locum("results", run, "--details").out
    locum("audit", "verify", run)


def test_fedavg_averages_by_cases_among_the_sites_that_are_online(tmp_path, locum, monkeypatch):
    sites = sites_in(tmp_path, "ab", 8) + sites_in(tmp_path / "more", "abc", 12)[2:]
    sites[0] |= {"joins": "2024-01-01", "leaves": "2024-02-01"}
    sites[2] |= {"joins": "2024-03-01"}
    replies, train = [], SiteClient.train

    def watched(site, request, model):
        reply = train(site, request, model)
        replies.append((site.settings.name, Checkpoint.from_bytes(reply[1]).weights))
        return reply

    monkeypatch.setattr(SiteClient, "train", watched)
    run, _ = run_with(locum, tmp_path, sites, method={"name": "fedavg", "rounds": 2})
    assert "".join(name for name, _ in replies) == "a" + "abab" + "bcbc"
    last = facts(run, "version_trained")[-1]
    (_, b), (_, c) = replies[-2:]
    # Of 8 and 12 cases, 4 and 7 are for training.
    for name, tensor in Checkpoint.from_bytes(ModelStore(run).get(last.model)).weights.items():
        assert np.allclose(tensor, (4 * b[name] + 7 * c[name]) / 11, atol=1e-6)
    assert last.steps == 12


@pytest.fixture(scope="module")
def organs(tmp_path_factory):
    """Two sites that each outline one of two discs, and a picture with both."""
    folder = tmp_path_factory.mktemp("organs")
    random, (y, x) = np.random.default_rng(0), np.indices((32, 32))

    def picture():
        centres = random.uniform(-3, 3, (2, 2)) + np.array([[16, 8], [16, 24]])
        mask = sum(
            value * (np.hypot(y - at[0], x - at[1]) < 5) for value, at in enumerate(centres, 1)
        )
        image = np.array([100, 220, 20])[mask] + random.normal(0, 4, mask.shape)
        return image.astype(np.uint8), mask.astype(np.uint8)

    for name in ("a", "b", "judge"):
        for index in range(8):
            for part, array in zip(("images", "labels"), picture(), strict=True):
                write(folder / name / part / f"{index}.png", array)
    shared = {"drop": "others", "shares": EVERYTHING}
    return folder, [
        {"name": "a", "data": folder / "a", "labels": {"bright": 1}, **shared},
        {"name": "b", "data": folder / "b", "labels": {"dark": 2}, **shared},
        {
            "name": "judge",
            "data": folder / "judge",
            "labels": {"bright": 1, "dark": 2},
            "trains": False,
        },
    ]


@pytest.mark.parametrize(
    "method",
    slow_except(
        ["adapters"],
        ["adapters", "sequential", "mib", "lwf", "rehearsal", "joint", "independent", "aclseg"],
    ),
)
def test_one_mask_has_all_labels_learnt_so_far(organs, method, tmp_path, locum):
    folder, sites = organs
    keys = {
        "labels": ["bright", "dark"],
        "method": method,
        "training": {"steps": 80},
        "plan": {"width": 8},
    }
    run, results = run_with(locum, tmp_path, sites, **keys)
    version = len(results["versions"])
    assert results["versions"][0]["dice"]["judge"] is not None  # Although it joined last.
    image = folder / "judge/images/0.png"
    locum("predict", run, image, "--site", "a", "--version", version, "--out", tmp_path / "masks")
    mask, truth = read(tmp_path / "masks/0.png"), read(folder / "judge/labels/0.png")
    found = [dice(mask == label, truth == label) > 0.7 for label in (1, 2)]
    assert found == [method != "sequential", True]


def test_no_mask_has_a_label_that_failed_its_only_gate(organs, tmp_path, locum):
    folder, (a, b, _) = organs
    b = b | {"data": shutil.copytree(b["data"], tmp_path / "b"), "split": "split.csv"}
    (tmp_path / "split.csv").write_text(
        "case,split\n0,validation\n1,test\n" + "".join(f"{n},training\n" for n in range(2, 8))
    )
    write(tmp_path / "b/labels/0.png", read(tmp_path / "b/labels/0.png")[:, ::-1])
    keys = {"labels": ["bright", "dark"], "training": {"steps": 80}, "plan": {"width": 8}}
    run, _ = run_with(locum, tmp_path, [a, b], gate={"max_dice_drop": 0.5}, **keys)
    withheld = "Left out of the masks at a, since it has not passed the gate: dark."
    assert withheld in locum("status", run).out

    def labels_at(site, *options):
        image, out = folder / "judge/images/0.png", tmp_path / site / "masks"
        locum("predict", run, image, "--site", site, "--out", out, *options)
        return set(np.unique(read(out / "0.png")))

    assert labels_at("a") == {0, 1} and labels_at("b", "--version", 2) == {0, 1, 2}


def test_trajectories_groups_and_details_change_no_model(tmp_path, locum):
    sites = sites_in(tmp_path, "ab", 12, test=0.5)
    # Masks that are a little off give the patients different scores, and the interval a width.
    for index in range(12):
        path = tmp_path / f"b/labels/case{index}.png"
        write(path, np.roll(read(path), index % 4, axis=0))
    plain, _ = run_with(locum, tmp_path, sites, "plain", method="lwf")
    (tmp_path / "people.csv").write_text(
        "case,Sex\n" + "".join(f"case{index},F\n" for index in range(12))
    )
    sites[0] |= {"table": "people.csv", "group_by": "sex"}
    run, results = run_with(locum, tmp_path, sites, method="lwf", analysis={"trajectory": 3})
    assert models(run) == models(plain)
    last = results["versions"][-1]
    assert [point["step"] for point in last["trajectory"]] == [4, 8, 12]
    scored = {
        fact.site: fact.validation_dice
        for fact in facts(run, "version_scored")
        if fact.version == 2
    }
    assert last["trajectory"][-1]["validation"] == scored
    assert last["groups"] == {"a": {"sex": {"f": {"patients": 6, "dice": last["dice"]["a"]}}}}
    details = last["details"]["b"]["lesion"]
    assert (
        details["worst_dice"] <= details["interval"][0] < last["dice"]["b"] < details["interval"][1]
    )
    assert "without small groups" in locum("results", run, "--details").out


def test_the_papers_recipe_is_resolved_and_a_given_setting_wins(tmp_path, locum):
    keys = {
        "method": {"name": "aclseg", "recipe": "paper"},
        "training": {"steps": 3, "learning_rate": 0.5},
    }
    run, _ = run_with(locum, tmp_path, sites_in(tmp_path, "a", 4), plan={"width": 2}, **keys)
    recipe = Ledger(run).state.recipe
    assert (recipe.loss, recipe.optimiser, recipe.schedule) == ("cross_entropy", "adam", "plateau")
    assert (recipe.augment, recipe.learning_rate) == (0, 0.5)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"method": {"name": "ewc", "split": 9}}, "method.split: is 9"),
        ({"method": "aclseg", "plan": {"patch": [8, 16, 16]}}, "aclseg trains on slices"),
        ({"method": {"name": "aclseg", "heads": "shared"}}, "unknown key 'method.heads'"),
    ],
)
def test_what_a_method_cannot_do_is_refused_before_training(tmp_path, locum, keys, message):
    scenario = scenario_file(tmp_path, [{"name": "a", "data": paired_site(tmp_path / "a")}], **keys)
    assert message in locum("run", scenario, "--out", tmp_path / "run", expect=2).err
    assert not (tmp_path / "run/ledger.jsonl").exists()


def test_deleted_parcels_of_a_site_that_left_are_not_used_again(tmp_path, locum):
    sites = sites_in(tmp_path, count=4, shares="rehearsal")
    sites[0] |= {"joins": "2024-01-01", "leaves": "2024-02-01"}
    sites[2] |= {"joins": "2024-03-01"}
    run, _ = run_with(locum, tmp_path, sites[:2], method="rehearsal")
    shutil.rmtree(run / "shared")
    run_with(locum, tmp_path, sites, method="rehearsal")
    assert list(facts(run, "version_trained")[-1].data) == ["b", "c"]


@pytest.mark.parametrize("body", ["plastic", "frozen"])
def test_rehearsal_combines_with_heads(tmp_path, locum, body):
    method = {"name": "rehearsal", "heads": "per_site", "body": body}
    run, results = run_with(
        locum, tmp_path, sites_in(tmp_path, "ab", shares="rehearsal"), method=method
    )
    is_frozen = body == "frozen"
    assert (results["summary"]["bwt"] == 0, not facts(run, "cases_collected")) == (is_frozen,) * 2


def test_a_site_is_sent_only_its_own_adapter_to_score_and_predicts_the_same(tmp_path, locum):
    run, results = run_with(locum, tmp_path, sites_in(tmp_path), training={"steps": 30})
    assert Ledger(run).state.scenario.method.name == "adapters"
    sent = [fact.traffic.bytes_to_site for fact in facts(run, "version_scored")]
    assert max(sent) < 1.01 * min(sent)
    split = json.loads((run / "sites/a/split.json").read_text())
    (case,) = [name for name, subset in split["patients"].items() if subset == "test"]
    image = next(tmp_path.glob(f"a/images/{case}.*"))
    locum("predict", run, image, "--site", "a", "--version", 3, "--out", tmp_path / "masks")
    mask, truth = (read(tmp_path / folder / image.name) > 0 for folder in ("masks", "a/labels"))
    assert dice(mask, truth) == pytest.approx(results["versions"][-1]["dice"]["a"])


def test_refit_trains_the_earlier_sites_that_are_online_and_counts_their_steps(tmp_path, locum):
    sites = sites_in(tmp_path)
    sites[0] |= {"joins": "2024-01-01", "leaves": "2024-02-01"}
    sites[2] |= {"joins": "2024-03-01"}
    run, _ = run_with(locum, tmp_path, sites, method="refit", analysis={"trajectory": 1})
    versions = facts(run, "version_trained")
    assert [(version.steps, sorted(version.data)) for version in versions] == [
        (12, ["a"]),
        (15, ["a", "b"]),
        (15, ["b", "c"]),
    ]
    second, third = (
        by_head(Checkpoint.from_bytes(ModelStore(run).get(version.model)).weights)
        for version in versions[1:]
    )
    assert same(second["at_a"], third["at_a"]) and not same(second["at_b"], third["at_b"])


def test_a_run_keeps_its_method_when_the_default_changes_and_another_can_adopt_it(tmp_path, locum):
    sites = sites_in(tmp_path)
    run, _ = run_with(locum, tmp_path, sites[:2], method="ewc")
    run_with(locum, tmp_path, sites)
    assert Ledger(run).state.scenario.method.name == "ewc" and len(models(run)) == 3
    origin = {"run": "run", "version": 2}
    later, results = run_with(locum, tmp_path, sites[2:], "later", start_from=origin)
    assert facts(later, "version_trained")[0].visited == ("a", "b", "c")
    assert results["summary"]["final_dice"] > 0.5


def test_the_record_and_not_the_code_says_how_adapters_mix(tmp_path, locum):
    mixing = {"budget": 0.5, "outputs": 2.0, "inputs": 0.1, "taps": 1.0}
    sites = sites_in(tmp_path, "ab")
    run, results = run_with(locum, tmp_path, sites, method={"mixing": mixing}, gate=False)
    assert Card.of(Ledger(run).state, 2).method.mixing == mixing
    assert results["versions"][1]["dice"]["b"] > 0.5
    other = {"start_from": "run", "method": {"mixing": mixing | {"taps": 0.2}}}
    refusal = locum("run", scenario_file(tmp_path, sites, **other), "--out", run / "2", expect=2)
    assert "cannot continue" in refusal.err
