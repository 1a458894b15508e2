import base64
import io
import re
import shutil
from html.parser import HTMLParser

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from locum.audit import facts as kinds
from locum.audit.ledger import Ledger
from locum.clients.client import SiteClient
from locum.server import previews
from locum.views.html.lanes import lanes_of
from locum.views.html.lineage import tree_of
from locum.views.html.plot import Axis
from locum.views.html.writing import report
from tests.making import facts, scenario_file, sites_in
from tests.records import add_version, started

HOSTILE = '</td></svg><script>alert("x")</script><img src=//host onerror=1> {{ 7*7 }} \u202e'
QUICK = {"training": {"steps": 4}, "plan": {"width": 4}, "gate": False}


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.words = [], []
        self.feed(path.read_text(encoding="utf-8"))
        self.text = " ".join("".join(self.words).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.words.append(data)

    @property
    def pictures(self):
        return [attributes["src"] for tag, attributes in self.tags if tag == "img"]


def test_a_run_writes_a_report_that_leads_with_the_answer_and_loads_nothing(finished):
    page, state = Page(finished / "run/report.html"), Ledger(finished / "run").state
    served = [site.scores[site.version].dice for site in state.sites.values()]
    assert (
        f"3 of 3 sites serve a model, with a mean test Dice of {np.mean(served):.3f}" in page.text
    )
    assert "north, south: refused version 3, and kept an earlier one." in page.text
    assert re.search(
        r"north refused version 3: Dice changed by -0\.\d{3} from version 2", page.text
    )
    assert all(version.model in page.text for version in state.versions.values())
    assert "are intact, and signed by a trusted key" in page.text
    addresses = [
        attributes.get(key)
        for _, attributes in page.tags
        for key in ("src", "href")
        if key in attributes
    ]
    targets = {f"#{attributes['id']}" for _, attributes in page.tags if "id" in attributes}
    assert addresses and set(addresses) <= targets
    assert str(finished) not in page.text and "case0" not in page.text


def test_an_order_renews_the_report_and_its_reason_stays_text(run, locum):
    before = {tag for tag, _ in Page(run / "report.html").tags}
    locum("rollback", run, "--site", "north", "--reason", HOSTILE)
    page = Page(run / "report.html")
    assert "north: pinned to version 1" in page.text
    assert HOSTILE[:-2] in page.text and "\u202e" not in page.text
    assert {tag for tag, _ in page.tags} == before


def test_a_changed_model_is_reported_first_and_fails_the_command(run, locum):
    next(run.glob("models/*.*")).write_bytes(b"other")
    assert "fails verification" in locum("report", run, expect=1).err
    text = Page(run / "report.html").text
    assert text.index("fails verification") < text.index("sites serve") and "intact" not in text


def test_a_report_replaces_no_file_of_another_kind(run, locum):
    assert "End it in .html" in locum("report", run, "--out", run / "ledger.jsonl", expect=2).err


def test_lanes_show_arrivals_outages_refusals_and_rollbacks(tmp_path):
    ledger = started(tmp_path, {"a": ["x"], "b": ["x"]})
    add_version(ledger, "a", {"a": {"x": 0.8}, "b": {"x": 0.2}})
    add_version(ledger, "b", {"a": {"x": 0.8}, "b": {"x": 0.9}})
    ledger.append(kinds.PresenceChanged(site="b", now="offline"))
    ledger.append(kinds.RolledBack(site="a", version=1, reason="r", user="u"))
    a, b = lanes_of(ledger.entries).sites.values()
    assert [(span.value, span.start, span.end) for span in a.served] == [
        *((None, 0, 2), (1, 2, 3)),
        *((2, 3, 5), (1, 5, 6)),
    ]
    assert [(mark.column, mark.kind) for mark in a.marks] == [(0, "arrival"), (5, "rollback")]
    assert [(mark.column, mark.kind) for mark in b.marks] == [(1, "arrival"), (2, "refusal")]
    assert [(span.value, span.start) for span in b.presence] == [("online", 1), ("offline", 4)]
    assert (a.while_newest, b.while_newest) == ({1: 1, 2: 1}, {1: None, 2: 2})


def test_recalled_versions_branch_off_and_a_decline_without_a_gate_needs_attention(tmp_path):
    ledger = started(tmp_path, {"a": ["x"]}, gate=False)
    for dice in (0.9, 0.9, 0.9):
        add_version(ledger, "a", {"a": {"x": dice}})
    ledger.append(kinds.Recalled(versions=[2, 3], reason="r", user="u"))
    add_version(ledger, "a", {"a": {"x": 0.6}})
    assert [node.branch for node in tree_of(ledger.entries, ledger.state).values()] == [0, 1, 1, 0]
    text = Page(report(tmp_path).path).text
    assert (
        "a has got worse: x has 0.600 on its validation cases, and had 0.900 in version 1" in text
    )


@given(st.lists(st.floats(-1e6, 1e6), min_size=1))
def test_an_axis_holds_its_values_between_a_few_ticks(values):
    axis = Axis.around("", values)
    assert 2 <= len(axis.ticks) <= 8
    assert all(-1e-5 <= axis.share(value) <= 1 + 1e-5 for value in values)


def test_a_scan_is_shown_only_with_consent_and_on_request_and_can_be_withdrawn(tmp_path, locum):
    sites, run = sites_in(tmp_path, "ab"), tmp_path / "run"

    def go():
        locum("run", scenario_file(tmp_path, sites, **QUICK), "--out", run)

    go()
    assert "no site has shared any" in locum("report", run, "--previews", expect=2).err
    sites[0]["shares"] = "previews"
    go()
    entries = len(Ledger(run).entries)
    go()
    assert len(Ledger(run).entries) == entries and not Page(run / "report.html").pictures
    locum("report", run, "--previews")
    page = Page(run / "report.html")
    assert len(page.pictures) == 3 and "holds patients' images, from a." in page.text
    assert [(fact.site, fact.purpose) for fact in facts(run, "cases_collected")] == [
        ("a", "previews")
    ] * 2
    locum("audit", "export", run, "--out", tmp_path / "bundle")
    assert not Page(tmp_path / "bundle/summary.html").pictures
    sites[0]["shares"] = []
    go()
    assert not list(run.glob("shared/**/*.png")) and not Page(run / "report.html").pictures
    assert "2 pictures (deleted)" in Page(run / "report.html").text


@pytest.mark.parametrize("claim", ["patient", "phantom"])
def test_a_site_sends_no_picture_whatever_the_coordinator_asks(tmp_path, locum, monkeypatch, claim):
    monkeypatch.setattr("locum.server.previews.wanted_from", lambda *_: claim)
    locum(
        "run", scenario_file(tmp_path, sites_in(tmp_path, "a"), **QUICK), "--out", tmp_path / "run"
    )
    assert not list(tmp_path.glob("run/**/*.png"))


def test_a_picture_that_was_not_asked_for_is_refused(tmp_path, locum, monkeypatch):
    monkeypatch.setattr(SiteClient, "_may_show", lambda *_: True)
    scenario = scenario_file(tmp_path, sites_in(tmp_path, "a"), **QUICK)
    assert "more than its scores" in locum("run", scenario, "--out", tmp_path / "run", expect=1).err


def test_a_revoked_site_is_not_counted_and_its_late_picture_is_not_kept(tmp_path):
    ledger = started(tmp_path, {"a": ["x"], "b": ["x"]})
    add_version(ledger, "a", {"a": {"x": 0.8}, "b": {"x": 0.6}})
    site = ledger.state.sites["b"]
    site.holdings = site.holdings.model_copy(update={"shares": ("previews",)})
    ledger.append(kinds.SiteEnrolled(site="b", key="k", user="u"))
    ledger.append(kinds.SiteRevoked(site="b", reason="r", user="u"))
    text = Page(report(tmp_path).path).text
    assert "1 of 1 remaining site serves a model, with a test Dice of 0.800 at a." in text
    previews.keep(ledger, "b", 1, b"a picture")
    assert [entry.fact.kind for entry in ledger.entries[-2:]] == ["cases_collected", "cases_purged"]
    assert not [*tmp_path.glob("shared/**/*.png"), *tmp_path.glob("report.html")]


def test_phantoms_get_overlays_and_the_papers_figures(tmp_path, locum):
    sites = [
        {
            "name": name,
            "title": HOSTILE,
            "labels": {label: label},
            "drop": "others",
            "simulate": {"phantom": "cardiac", "cases": 4},
        }
        for name, label in (("a", "myocardium"), ("b", "left ventricle"))
    ]
    keys = {"method": "aclseg", "baselines": "independent", "analysis": {"trajectory": 2}}
    scenario = scenario_file(
        tmp_path, sites, labels=["myocardium", "left ventricle"], **QUICK | keys
    )
    run = tmp_path / "run"
    locum("run", scenario, "--out", run)
    shutil.rmtree(run / "sites")
    page = Page(report(run).path)
    for title in ("inter-task matrix", "Trajectories", "labels are added", "Private codes"):
        assert title in page.text
    assert not facts(run, "cases_collected") and "patients' images" not in page.text
    assert len(page.pictures) == 6 and "script" not in {tag for tag, _ in page.tags}
    truth = Image.open(io.BytesIO(base64.b64decode(page.pictures[0].partition(",")[2])))
    red, _, blue = np.moveaxis(np.asarray(truth, int), -1, 0)
    labelled = np.asarray(Image.open(run / "phantoms/a/1.png"))[..., 1] == 1
    (run / "phantoms/b/1.png").write_bytes(b"")
    assert len(Page(report(run).path).pictures) == 5
    assert (blue - red)[labelled].mean() > 60 > 5 > abs((blue - red)[~labelled].mean())


def test_a_study_has_its_ranking_orders_head_settings_cost_and_a_table_for_papers(tmp_path, locum):
    scenario, study = scenario_file(tmp_path, sites_in(tmp_path, "ab"), **QUICK), tmp_path / "study"
    options = ("--methods", "sequential,independent", "--grid", "method.heads=shared,per_site")
    locum("compare", scenario, *options, "--orders", "all", "--out", study)
    page = Page(study / "report.html")
    # Two orders of one seed are too alike for a spread or a test.
    assert re.search(r"ends highest.*?, with a final Dice of \d\.\d{3}\. ", page.text)
    assert "too few seeds or patients to tell a difference from chance" in page.text
    assert "b → a" in page.text and "Highest less lowest" in page.text
    assert page.text.partition("Head settings")[2].count("sequential heads=per_site") == 2
    latex = (study / "summary.tex").read_text()
    assert "method & runs & a & b & validation & final Dice" in latex
    assert "Under 5 test patients at a, b" in page.text
    assert r"heads=per\_site" in latex and r"$\pm$" not in latex and latex.isascii()

    options = ("--methods", "sequential", "--seeds", 3, "--out", tmp_path / "seeds")
    locum("compare", scenario, *options)
    text = Page(tmp_path / "seeds/report.html").text
    assert re.search(r"ends highest, with a final Dice of \d\.\d{3} ± \d\.\d{3}", text)
    latex = (tmp_path / "seeds/summary.tex").read_text()
    assert r"$\pm$" in latex and latex.isascii()
