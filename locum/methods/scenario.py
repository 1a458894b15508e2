"""Loads a scenario, and lets its method and network check their own keys."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from locum.audit.state import State
from locum.methods.registry import make_method, with_defaults
from locum.networks.registry import checked_choice
from locum.scenario.document import Document
from locum.scenario.loading import load_scenario
from locum.scenario.schema import MethodChoice, Scenario
from locum.support.errors import UserError, listing


def load(
    scenario: str | Path,
    overrides: Sequence[str] = (),
    *,
    with_data: bool = True,
    recorded: MethodChoice | None = None,
) -> Scenario:
    """Loads a scenario. Method settings that it leaves out are those that the run `recorded`."""

    def resolved(given: Scenario, document: Document) -> MethodChoice:
        choice = given.method
        if recorded and (choice.name == recorded.name or "name" not in choice.model_fields_set):
            choice = MethodChoice(**recorded.model_dump() | (choice.model_extra or {}))
            if make_method(choice, document) == make_method(recorded):
                return recorded  # Without the settings that a later release has added.
        return with_defaults(choice, document)

    resolvers = {"method": resolved, "network": checked_choice}
    loaded = load_scenario(scenario, overrides, resolvers=resolvers, with_data=with_data)
    if not any(site.trains for site in loaded.sites):
        raise UserError(f"{scenario}: has no site that trains. Remove one 'trains: false'.")
    return loaded


def missing_consent(scenario: Scenario, state: State | None = None) -> Iterator[str]:
    """Yields a message for each method that lacks a site's consent to move patient data.

    A site that has joined may withdraw its consent, and the run goes on without its cases.
    """
    for choice in (scenario.method, *(MethodChoice(name=name) for name in scenario.baselines)):
        consent = make_method(choice).consent
        sites = [site.name for site in scenario.sites if site.trains and consent not in site.shares]
        if state and choice.name in (state.scenario.method.name, *state.scenario.baselines):
            sites = [name for name in sites if name not in state.sites]
        if consent and sites:
            yield (
                f"{choice.name}: moves patient data between sites, and '{consent}' is missing from "
                f"the 'shares' of {listing(sites)}. Add it where the site has agreed, or do "
                f"without {choice.name}."
            )
