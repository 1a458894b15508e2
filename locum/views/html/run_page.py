"""A run's report."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from locum.audit import facts
from locum.audit.ledger import Ledger
from locum.audit.model_store import ModelStore
from locum.audit.verification import Verified
from locum.support.errors import listing
from locum.views.account import at_site
from locum.views.drift import story
from locum.views.html import attention, disclosure, figures
from locum.views.html.colours import ON_SCANS, colours_of
from locum.views.html.lanes import lanes_of
from locum.views.html.lineage import tree_of
from locum.views.html.plot import Plot, shortened
from locum.views.html.rendering import render
from locum.views.results import results_of
from locum.views.status import status_of
from locum.views.text.log import sentence


def run_page(
    ledger: Ledger, verification: Verified | str, *, phantoms: bool, previews: bool
) -> str:
    """Renders the report. If `verification` is a string, it says why verification failed.

    With `previews` the page shows patients' scans, and with `phantoms` synthetic ones.
    """
    state, entries = ledger.state, ledger.entries
    status, results, lanes = status_of(state), results_of(state), lanes_of(entries)
    colours = colours_of(state.sites)
    is_sound = isinstance(verification, Verified)
    consenting = [name for name, site in state.sites.items() if "previews" in site.holdings.shares]
    of_patients = _overlays(ledger, consenting if previews else [], of_patients=True)
    of_phantoms = _overlays(ledger, list(state.sites) if phantoms else [], of_patients=False)
    return render(
        "run.html",
        state=state,
        status=status,
        results=results,
        last=entries[-1],
        colours=colours,
        titles={site.name: site.title for site in state.scenario.sites},
        shortened=shortened,
        answer=" ".join(attention.answer(state, status, results)),
        concerns=list(attention.concerns(state, status)),
        lanes=lanes,
        tree=tree_of(entries, state),
        monitoring=[
            (
                name,
                figures.daily_scans(state, name, colours[name]),
                [" ".join(story(state, name, episode)) for episode in site.episodes],
            )
            for name, site in state.sites.items()
            if site.blocks or site.episodes
        ],
        dice_by_version=figures.dice_by_version(state, lanes, colours),
        trajectories=figures.trajectories(state, colours),
        transfer=figures.transfer(results, colours),
        growing_labels=figures.growing_labels(state),
        embeddings=_embeddings(ledger, colours) if is_sound else [],
        overlays=of_phantoms | of_patients,
        has_masks=phantoms or previews,
        at_site=partial(at_site, state),
        shows_patients=list(of_patients),
        label_colours=colours_of(state.scenario.labels, ON_SCANS),
        plan=dict(change_plan(ledger)),
        amendments=[
            (entry.day, sentence(entry))
            for entry in entries
            if isinstance(entry.fact, facts.ScenarioAmended)
        ],
        disclosures=disclosure.disclosures(entries),
        disclosure_columns=disclosure.COLUMNS,
        verified=verification if is_sound else None,
        fault=None if is_sound else verification,
    )


def failure_page(name: str, fault: str) -> str:
    """Renders the page for a record that cannot be read, which shows only the fault."""
    return render("failure.html", name=name, fault=fault)


def _overlays(ledger: Ledger, sites: list[str], *, of_patients: bool) -> dict[str, Any]:
    if not sites:
        return {}
    from locum.views.html.overlays import overlays

    found = {
        site: overlays(ledger.run, ledger.state, site, of_patients=of_patients) for site in sites
    }
    return {name: pictures for name, pictures in found.items() if pictures}


def _embeddings(ledger: Ledger, colours: dict[str, str]) -> list[Plot]:
    state = ledger.state
    if not state.newest:
        return []
    from locum.views.html.embeddings import embeddings

    return embeddings(ModelStore(ledger.run).get(state.newest.model), colours)


def change_plan(ledger: Ledger) -> Iterator[tuple[str, str]]:
    state, scenario = ledger.state, ledger.state.scenario
    yield "Fixed", f"{ledger.entries[0].time:%F %T} UTC, when {sentence(ledger.entries[0])}"
    yield "Intended use", scenario.intended_use or "not stated"
    yield "Labels", listing(scenario.labels, most=len(scenario.labels))
    yield "Method", _settings(scenario.method.model_dump())
    yield "Gate", _settings(scenario.gate.model_dump())
    yield (
        "Measures",
        "The gate sees Dice and HD95 outside the test set. Reported figures are of test cases.",
    )
    yield "Baselines", listing(scenario.baselines)
    yield "Seeds", _settings(scenario.model_dump(include={"seed", "split_seed"}))
    if origin := state.origin:
        yield "Starts from", f"version {origin.version} of '{origin.name}' ({origin.model})"
    if state.planned:
        yield "Training", _settings(state.recipe.model_dump())
        yield "Plan", _settings(state.plan.model_dump(mode="json", exclude={"labels"}))
    if state.newest:
        yield "Last trained with", _settings(state.newest.environment)


def _settings(values: dict[str, Any]) -> str:
    return "; ".join(f"{key}: {value}" for key, value in values.items())
