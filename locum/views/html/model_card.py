"""A version's model card, and a run's record of changes. Both come from the ledger alone."""

import math
from collections.abc import Iterator
from functools import partial

from locum.audit import facts
from locum.audit.ledger import Ledger
from locum.audit.state import State
from locum.metrics.gate import USUAL_DICE, USUAL_GAIN, detectable_drop
from locum.support.errors import listing
from locum.support.tables import figure
from locum.views import account
from locum.views.drift import story
from locum.views.html import figures
from locum.views.html.colours import colours_of
from locum.views.html.lanes import lanes_of
from locum.views.html.lineage import tree_of
from locum.views.html.plot import shortened
from locum.views.html.rendering import render
from locum.views.html.run_page import change_plan
from locum.views.results import results_of
from locum.views.status import status_of
from locum.views.text.log import sentence

CHANGES = (
    *(facts.RunStarted, facts.ScenarioAmended, facts.StartedFrom, facts.PlanFixed),
    *(facts.SiteJoined, facts.DataArrived, facts.DataAmended, facts.VersionTrained),
    *(facts.VisitDiscarded, facts.VisitRequested, facts.GateDecided, facts.Intervention),
    *(facts.Applied, facts.SignerChanged),
)
# A case, or a group of patients, this far below its site's mean is a known failure.
WEAK_CASE, WEAK_GROUP = 0.2, 0.05


def model_card(ledger: Ledger, number: int) -> str:
    state = ledger.state
    trained = state.versions[number]
    signed = [
        entry
        for entry in ledger.entries
        if entry.fact is trained
        or (isinstance(entry.fact, facts.Approved) and entry.fact.version == number)
    ]
    sites = {
        name: site
        for name, site in state.sites.items()
        if number in site.scores or name in trained.visited
    }
    return render(
        "card.html",
        state=state,
        trained=trained,
        first=state.ancestry(number)[0].version,
        sites=sites,
        recall=account.recall_of(state, number),
        at_site=partial(account.at_site, state, number),
        scans={name: _scans(state, name, number) for name in sites},
        power={name: _power(state, name) for name in sites},
        failures=list(_failures(state, number)),
        alarms={
            name: [" ".join(story(state, name, episode)) for episode in site.episodes]
            for name, site in sites.items()
        },
        signed=[(entry, sentence(entry)) for entry in signed],
    )


def change_record(ledger: Ledger) -> str:
    changes = [
        (entry, sentence(entry)) for entry in ledger.entries if isinstance(entry.fact, CHANGES)
    ]
    name = ledger.state.scenario.name
    return render("changes.html", name=name, plan=dict(change_plan(ledger)), changes=changes)


def overview(ledger: Ledger) -> str:
    """The page on which `locum ui` opens: what sites serve, the lineage, Dice and forgetting."""
    state = ledger.state
    results, colours = results_of(state), colours_of(state.sites)
    return render(
        "overview.html",
        state=state,
        status=status_of(state),
        results=results,
        colours=colours,
        shortened=shortened,
        tree=tree_of(ledger.entries, state),
        dice=figures.dice_by_version(state, lanes_of(ledger.entries), colours, most_by_label=0),
        forgetting=figures.forgetting(state, results, colours),
    )


def _scans(state: State, name: str, number: int) -> str:
    if not (profile := state.sites[name].profile_for(number)):
        return "no profile"
    spacing = " x ".join(f"{math.exp(spread.mean):.2g}" for spread in reversed(profile.spacing))
    return f"{'CT' if any(profile.is_ct) else 'not CT'}, with voxels of about {spacing}"


def _power(state: State, name: str) -> str:
    gate, patients = state.scenario.gate, state.sites[name].holdings.patients.get("validation")
    if not (gate.enabled and patients):
        return "-"
    drops = (
        detectable_drop(patients, gate.max_dice_drop, spread) for spread in (USUAL_GAIN, USUAL_DICE)
    )
    return " to ".join(f"{drop:.2f}" for drop in drops)


def _failures(state: State, number: int) -> Iterator[str]:
    if withheld := state.withheld_labels(number):
        yield f"No gate has passed {listing(withheld)}, which is left out of every mask."
    for name, site in state.sites.items():
        decision, scores = site.decisions.get(number), site.scores.get(number)
        if decision and (
            not all((decision.labels or {}).values()) or not (decision.serves or decision.waits)
        ):
            yield f"At {name}: {decision.words}."
        if not scores or scores.dice is None:
            continue
        for label, details in scores.details.items():
            if details.worst_dice < (scores.test[label] or 0) - WEAK_CASE:
                worst = figure(details.worst_dice)
                yield f"At {name}, the worst test case has a Dice of {worst} for {label}."
        for column, groups in scores.groups.items():
            for value, group in groups.items():
                if group.dice is not None and group.dice < scores.dice - WEAK_GROUP:
                    yield f"At {name}, Dice is {figure(group.dice)} where {column} is {value}."
