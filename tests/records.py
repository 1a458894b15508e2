"""Ledgers with chosen scores, for testing what is derived from them."""

import hashlib
import json

from locum.audit import facts
from locum.audit.ledger import Ledger
from locum.audit.model_store import ModelStore
from locum.audit.recorded_scenario import RecordedScenario
from locum.scenario.schema import Scenario
from locum.scenario.training import in_order
from locum.server.gate import decide_waiting

TRAFFIC = facts.Traffic(site="a", message="test", bytes_to_site=0, bytes_from_site=0)


def started(folder, sites, judges=(), joined=None, **keys):
    """`sites` maps each name to the labels that it annotates. The first `joined` have joined."""
    labels = sorted({label for annotated in sites.values() for label in annotated})
    scenario = Scenario(
        name="a",
        labels=labels,
        sites=[{"name": name, "trains": name not in judges} for name in sites],
        **keys,
    )
    ledger = Ledger(folder)
    ledger.append(
        facts.RunStarted(scenario=RecordedScenario.of(scenario), locum="0", user="tester")
    )
    for name, annotated in list(sites.items())[:joined]:
        holdings = facts.Holdings(
            digest="",
            cases={},
            patients={},
            disjoint_by="",
            labels=dict.fromkeys(annotated, ()),
            dropped_values=(),
            dropped_structures=0,
            channels=facts.Channels(stored=1, picked=[0], files=[], has_time_frames=False),
        )
        ledger.append(facts.SiteJoined(site=name, holdings=holdings, traffic=TRAFFIC))
    return ledger


def _training(ledger, site, visited):
    return {
        "site": site,
        "visited": visited,
        "data": {site: ""},
        "seed": 0,
        "loss": 0,
        "steps": 1,
        "model": ModelStore(ledger.run).put(b"%d" % len(ledger.entries)),
        "seconds": 0,
        "environment": {},
        "trajectory": (),
        "traffic": (),
    }


def add_version(ledger, trained_at, scores, *, test=None):
    """`scores` maps sites to Dice by label, on validation and, unless given, on test data."""
    number, parent = len(ledger.state.versions) + 1, ledger.state.newest
    training = _training(
        ledger, trained_at, in_order(parent.visited if parent else (), [trained_at])
    )
    ledger.append(
        facts.VersionTrained(
            trigger="joined",
            turns=[trained_at],
            version=number,
            parent=parent.version if parent else None,
            **training,
        )
    )
    for site, dice in scores.items():
        ledger.append(
            facts.VersionScored(
                version=number, site=site, validation=dice, test=test or dice, traffic=TRAFFIC
            )
        )
    return decide_waiting(ledger)


def add_baseline(ledger, name, trained_at, scores):
    data = dict.fromkeys(ledger.state.trainers() if name == "joint" else [trained_at], "")
    training = _training(ledger, trained_at, ()) | {"data": data}
    trained = facts.BaselineTrained(baseline=name, method={}, **training)
    ledger.append(trained)
    for site, dice in scores.items():
        fields = {"site": site, "validation": {}, "test": dice, "traffic": TRAFFIC}
        ledger.append(facts.BaselineScored(baseline=name, model=trained.model, **fields))


def signed_line(ledger, signer, **fields):
    """The next line, by the documented format and with none of the ledger's checks."""
    body = ledger.entries[-1].model_dump(mode="json", exclude={"hash", "signature"})
    body |= {"index": len(ledger.entries) + 1, "previous": ledger.entries[-1].hash, **fields}
    digest = hashlib.sha256(json.dumps(body)[:-1].encode()).hexdigest()
    return json.dumps(body | {"hash": digest, "signature": signer.sign(digest)}).encode() + b"\n"
