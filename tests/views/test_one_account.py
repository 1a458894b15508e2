"""`status`, the report and MLflow, on random timelines with random orders."""

import html
import json
import re
from contextlib import suppress
from random import Random

import pytest

import mlflow
from locum.audit import facts
from locum.audit.state import State
from locum.server import interventions
from locum.server.gate import decide_waiting
from locum.support.errors import UserError
from locum.views.html import figures
from locum.views.html.lanes import lanes_of
from tests.making import small_plan, small_recipe
from tests.records import add_version, started

SITES = ("a", "b", "c")


def planned(folder, **keys):
    ledger = started(folder, dict.fromkeys(SITES, ("lesion",)), **keys)
    ledger.append(facts.PlanFixed(site="a", plan=small_plan(), recipe=small_recipe(), traffic=None))
    return ledger


def eventful(folder, random):
    ledger = planned(folder, gate={"approval": random.choice(["automatic", "manual"])})
    state = ledger.state
    for step in range(30):
        site, version = random.choice(SITES), random.randint(1, len(state.versions) + 1)
        why = {"reason": f"step {step}"}
        if step % 5 == 0:
            add_version(
                ledger,
                site,
                {name: {"lesion": random.uniform(0.45, 0.6) + step / 100} for name in state.online},
            )
            continue
        orders = [
            (interventions.rollback, {"site": site, "to": None}),
            (interventions.release, {"site": site}),
            *[
                (
                    interventions.approve,
                    {"site": site, "version": max(state.sites[site].awaiting, default=1)},
                )
            ]
            * 2,
            *[(interventions.recall, {"version": version})] * (step % 6 == 1),
        ]
        order, arguments = random.choice(orders)
        with suppress(UserError):
            ledger.append(order(ledger, **arguments, **why))
        if step % 7 == 0:
            ledger.append(
                facts.PresenceChanged(
                    site=site, now="offline" if state.sites[site].online else "online"
                )
            )
        decide_waiting(ledger)
    return ledger


def rows_of(page):
    table = page.partition('id="served"')[2].partition("</table>")[0]
    rows = [re.findall(r"<td.*?>(.*?)</td>", row, re.S) for row in table.split("<tr>")]
    return [
        [html.unescape(re.sub("<.*?>", "", cell)).strip() for cell in row] for row in rows if row
    ]


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 8))]
)
def test_the_three_views_agree(tmp_path, locum, seed):
    ledger = eventful(tmp_path, Random(seed))
    sites = json.loads(locum("status", tmp_path, "--json").out)["sites"]
    lines = locum("status", tmp_path).out.splitlines()[2:5]
    locum("report", tmp_path)
    locum("sync", tmp_path)
    page = (tmp_path / "report.html").read_text()
    client = mlflow.MlflowClient(*[f"sqlite:///{tmp_path}/mlflow.db"] * 2)
    model = client.get_registered_model("a")
    landing = rows_of(next(tmp_path.rglob("lineage.html")).read_text())
    for name, line, row, landed in zip(SITES, lines, rows_of(page), landing, strict=True):
        version, why = sites[name]["version"], sites[name]["reason"]
        serves = f"version {version}" if version else "nothing"
        assert serves in line and line.endswith(why)
        assert (row[1].partition(",")[0], row[-1]) == (serves, why) == tuple(landed[1:])
        assert model.tags[f"site/{name}"] == f"{serves}: {why}"
        assert int(model.aliases.get(name, 0)) == (version or 0)
    cards = dict(re.findall(r'id="version-(\d+)"(.*?)</section>', page, re.S))
    described = {str(found.version): found.description for found in client.search_model_versions()}
    state = State.before(ledger.entries[0])
    for entry in ledger.entries:
        fact = entry.fact
        if fact.kind in ("rolled_back", "released"):  # Each is shown on the version that it left.
            number = str(state.sites[fact.site].version)
            assert fact.reason in cards[number] and fact.reason in described[number]
        for number in map(str, getattr(fact, "versions", ())):
            assert "recalled" in cards[number] and described[number].startswith("RECALLED")
        state.apply(entry)


def test_a_recall_is_drawn_and_flagged_as_it_happened(tmp_path, locum):
    ledger = planned(tmp_path)
    add_version(ledger, "a", {"a": {"lesion": 0.84}, "b": {"lesion": 0.1}})
    add_version(ledger, "b", {"a": {"lesion": 0.96}, "b": {"lesion": 0.9}})
    ledger.append(interventions.recall(ledger, version=2, reason="Mirrored"))
    assert "a has got worse: lesion has 0.840" in locum("status", tmp_path).out
    add_version(ledger, "c", {"a": {"lesion": 0.7}, "b": {"lesion": 0.2}})
    lanes = lanes_of(ledger.entries)
    at_a, at_b = figures.dice_by_version(ledger.state, lanes, dict.fromkeys(SITES, ""))
    lines = [(series.name, [point[:2] for point in series.points]) for series in at_a.series]
    assert lines == [
        ("travelling", [(1, 0.84), (3, 0.7)]),
        ("recalled", [(1, 0.84), (2, 0.96)]),
        ("served", [(1, 0.84), (2, 0.84), (3, 0.84)]),
    ]
    assert "served" not in [series.name for series in at_b.series]
    assert "recall" in [mark.kind for mark in lanes.sites["a"].marks]


def test_cards_and_figures_come_from_the_record(run, locum, tmp_path):
    locum("audit", "export", run, "--out", tmp_path / "export")
    card = (tmp_path / "export/card-3.html").read_text()
    results = json.loads(locum("results", run, "--json").out)["versions"]
    change = results[2]["dice"]["north"] - results[1]["dice"]["north"]
    assert f"({change:+.3f})" in card and "At north: refused" in card and "complian" not in card
    in_mlflow = [path.read_text().strip() for path in run.rglob("model_card.html")]
    assert card.strip() in in_mlflow
    assert "north refused version 3" in (tmp_path / "export/changes.html").read_text()
    assert 'id="overlays"' not in (tmp_path / "export/summary.html").read_text()
    for kind, start in (("svg", b"<?xml"), ("pdf", b"%PDF")):
        locum("figures", run, "--out", tmp_path / kind, "--format", kind)
        assert (tmp_path / kind / f"forgetting.{kind}").read_bytes().startswith(start)
    assert ">north</text>" in (tmp_path / "svg/dice.svg").read_text()
