"""What must hold, and what must be done, before a simulated run goes on."""

from collections.abc import Sequence
from datetime import date

from locum.audit.ledger import Ledger
from locum.audit.state import State
from locum.scenario.amendment import changes_to_the_past
from locum.scenario.schema import Scenario
from locum.support.errors import Problems, UserError


def refuse_changes_to_the_past(ledger: Ledger, wanted: Scenario, until: date | None) -> None:
    state = ledger.state
    if state.is_deployed:
        raise UserError(f"{ledger.run}: belongs to a deployment. Use `locum deploy up`.")
    changes = changes_to_the_past(state.scenario, wanted, happened=state.events, today=state.day)
    if until and state.day and until < state.day:
        changes.append(f"--until {until} is before its date, {state.day}")
    Problems(
        f"{ledger.run}: already holds a run, and {change}. Undo that, or use another --out."
        for change in changes
    ).raise_if_any()


def purge_changed_offline_sites(ledger: Ledger) -> None:
    """Delete the shared cases of offline sites whose data has changed.

    Such a site reports the change only when it returns, and a withdrawn case must not travel
    until then.
    """
    from locum.clients.cases import SiteCases
    from locum.clients.folder import SiteFolder
    from locum.server.lending import purge

    for name, site in ledger.state.sites.items():
        if site.presence == "offline" and site.lent:
            cases = SiteCases(SiteFolder.in_run(ledger.run, name), site.deliveries)
            if cases.inventory.digest != site.holdings.digest:
                purge(ledger, name)


def lost_visits(state: State | None, wanted: Sequence[str]) -> list[str]:
    """Returns the sites in `wanted` whose lost visit is to be made again.

    A visit that was repeated already is passed over, so that the same command resumes.
    """
    if wanted and not state:
        raise UserError("--repeat: this run has not started, and has lost no visit. Leave it out.")
    if not state:
        return []
    for name in set(wanted) - {"all"}:
        if state.site(name).presence == "left":
            raise UserError(f"--repeat {name}: that site has left. Leave it out.")
    chosen = (name for name in state.lost if {name, "all"} & set(wanted))
    return [name for name in chosen if state.sites[name].presence != "left"]
