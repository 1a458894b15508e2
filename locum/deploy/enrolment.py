"""Prepare a deployment, amend it, and change which sites belong to it."""

import shutil
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from locum import __version__
from locum.audit import facts
from locum.audit.ledger import FAILURE_FILE, Ledger
from locum.audit.recorded_scenario import RecordedScenario, public
from locum.deploy.certificates import make_site_key, read_public_key
from locum.deploy.folders import Connection, CoordinatorFolder, Kit
from locum.deploy.image import write_context
from locum.deploy.services import coordinator_services, site_service, write_compose
from locum.scenario.amendment import changed_settings
from locum.scenario.document import write_yaml
from locum.scenario.schema import Scenario, Site
from locum.scenario.timeline import arrivals
from locum.scenario.validation import first_cause
from locum.server.interventions import reason_and_user
from locum.support.errors import Problems, UserError, refuse_garbled_names, suggestion
from locum.support.files import refuse_unless_empty
from locum.support.users import current_user

AMENDABLE = {
    "intended_use",
    "method",
    "network",
    "training",
    "plan",
    "gate",
    "baselines",
    "analysis",
    "seed",
}
NO_DATA = "/path/to/the/cases"
SETTINGS_NOTE = (
    "This hospital's own settings, which the coordinator can neither see nor override.\n"
    "Say under 'sites' where the cases are and how to read them. Leave the rest as it is."
)


def init(
    scenario: str | Path,
    *,
    out: Path,
    address: str,
    own_keys: bool = False,
    overrides: Sequence[str] = (),
) -> CoordinatorFolder:
    """Write the coordinator's folder, and a kit for each site.

    With `own_keys`, kits have no key, and each hospital sends the public half of its own.
    """
    from locum.methods.scenario import load
    from locum.server.origin import record, start_of

    wanted = _deployed(load(scenario, overrides, with_data=False))
    connection = Connection.at(address, f"locum-{wanted.name[:24]}-{uuid.uuid4().hex[:6]}")
    start = start_of(wanted, {})
    refuse_unless_empty(out)
    refuse_garbled_names([out.resolve()])
    home = CoordinatorFolder(out.resolve() / "coordinator")
    home.create(connection)
    home.certificates.issue(connection.host)
    write_context(home.image)
    write_compose(home.compose, connection.name, coordinator_services(home))
    home.run.mkdir()
    ledger = Ledger(home.run)
    started = facts.RunStarted(
        scenario=RecordedScenario.of(wanted), locum=__version__, user=current_user(), deployed=True
    )
    ledger.append(started)
    record(ledger, wanted, start)
    for site in wanted.sites:
        kit = _write_kit(home, wanted, site)
        if not own_keys:
            _enrol(ledger, site.name, make_site_key(kit.key))
    return home


def amend(folder: Path, scenario: str | Path, *, overrides: Sequence[str] = ()) -> list[str]:
    """Adopt `scenario`'s intended use, and its training settings while there is no model yet.

    Returns the changes.
    """
    from locum.methods.scenario import load
    from locum.server.lending import purge

    ledger = Ledger.open(CoordinatorFolder.open(folder).run)
    wanted = public(_deployed(load(scenario, overrides, with_data=False)))
    with ledger.writing():
        state = ledger.state
        recorded = state.scenario
        known = {site.name for site in recorded.sites}
        fixed = changed_settings(
            recorded, wanted, set(Scenario.model_fields) - AMENDABLE - {"sites"}
        )
        fixed += [f"site '{site.name}' is new" for site in wanted.sites if site.name not in known]
        Problems(
            f"{scenario}: {change}, which an amendment cannot change. Undo that, or for a site "
            "use `locum deploy add`."
            for change in fixed
        ).raise_if_any()
        if not (changes := changed_settings(recorded, wanted, AMENDABLE)):
            return []
        replanned = changed_settings(recorded, wanted, AMENDABLE - {"intended_use"})
        if replanned and state.models:
            raise UserError(
                f"{folder}: has a model already, so its plan stands, and {replanned[0]}. Make a "
                "new deployment, which can `start_from` this one's run."
            )
        amended = recorded.model_copy(update={key: getattr(wanted, key) for key in AMENDABLE})
        ledger.append(
            facts.ScenarioAmended(
                scenario=RecordedScenario.of(amended),
                changes=tuple(changes),
                user=current_user(),
                replans=bool(replanned),
            )
        )
        for name in state.sites if replanned else ():
            purge(ledger, name)  # Shared cases were preprocessed by the old plan.
    (ledger.run / FAILURE_FILE).unlink(missing_ok=True)
    return changes


def add(
    folder: Path,
    site: str,
    *,
    public_key: Path | None = None,
    own_key: bool = False,
    trains: bool = True,
) -> Kit | None:
    """Enrol a new site, or give one a new key.

    Returns the site's kit, or None if a known site only brought a public key.
    """
    home = CoordinatorFolder.open(folder)
    ledger = Ledger.open(home.run)
    key = read_public_key(public_key) if public_key else None
    with ledger.writing():
        state = ledger.state
        if site in state.keys:
            raise UserError(f"Site '{site}' is enrolled. To change its key, revoke it first.")
        if key in state.keys_ever_enrolled:
            raise UserError(
                f"{public_key}: was enrolled before. Each site needs a new key of its own."
            )
        scenario = state.scenario
        is_new = site not in (known.name for known in scenario.sites)
        if is_new:
            try:
                sites = (*scenario.sites, {"name": site, "trains": trains})
                scenario = Scenario.model_validate(dict(scenario) | {"sites": sites})
            except ValidationError as error:
                cause = first_cause(error)
                raise UserError(f"The name '{site}' cannot be used: it {cause}.") from None
        kit = _write_kit(home, scenario, scenario.site(site)) if is_new or not key else None
        if is_new:
            changes = (f"added '{site}'",)
            ledger.append(
                facts.ScenarioAmended(
                    scenario=RecordedScenario.of(scenario), changes=changes, user=current_user()
                )
            )
        if kit and not (key or own_key):
            key = make_site_key(kit.key)
        if key:
            _enrol(ledger, site, key)
    return kit


def revoke(folder: Path, site: str, *, reason: str) -> None:
    """Refuse the site's key from now on, and delete the cases that it shared."""
    from locum.server.lending import purge

    ledger = Ledger.open(CoordinatorFolder.open(folder).run)
    with ledger.writing():
        keys = ledger.state.keys
        if site not in keys:
            raise UserError(f"No site '{site}' is enrolled. {suggestion(site, keys)}")
        ledger.append(facts.SiteRevoked(site=site, **reason_and_user(reason)))
        if site in ledger.state.sites:
            purge(ledger, site)


def visit(folder: Path, site: str) -> None:
    """Send the model to a site again: for its new cases, or to make up for a lost visit."""
    ledger = Ledger.open(CoordinatorFolder.open(folder).run)
    with ledger.writing():
        if not ledger.state.site(site).trains:
            raise UserError(f"Site '{site}' only evaluates. Name one that trains.")
        if site not in ledger.state.due:
            ledger.append(facts.VisitRequested(site=site, user=current_user()))


def _deployed(scenario: Scenario) -> Scenario:
    """Adapt a scenario to a deployment: sites have no dates, and approval is manual by default."""
    if scenario.events:
        raise UserError(
            "events: belong to a simulation, and a deployment has real ones. Remove them."
        )
    gate = scenario.gate
    if "approval" not in gate.model_fields_set:
        gate = gate.model_copy(update={"approval": "manual"})
    sites = tuple(
        site.model_copy(update={"joins": None, "leaves": None}) for site in arrivals(scenario)
    )
    return scenario.model_copy(update={"gate": gate, "sites": sites})


def _enrol(ledger: Ledger, site: str, key: str) -> None:
    ledger.append(facts.SiteEnrolled(site=site, key=key, user=current_user()))


def _write_kit(home: CoordinatorFolder, scenario: Scenario, site: Site) -> Kit:
    """Write a site's kit. An existing one is kept, since a site may be running from it."""
    kit = Kit(home.path.parent / "sites" / site.name)
    if kit.path.exists():
        return kit
    kit.create(
        home.connection.model_copy(update={"name": f"{home.connection.name}-{site.name[:24]}"})
    )
    shutil.copyfile(home.certificates.authority, kit.certificates.authority)
    shutil.copytree(home.image, kit.image)
    # Consent is the hospital's to give, whatever the scenario says.
    own: dict[str, Any] = site.model_dump(mode="json", exclude_defaults=True) | {"shares": []}
    data = {} if site.data or (site.simulate and site.simulate.phantom) else {"data": NO_DATA}
    common = scenario.model_dump(
        mode="json",
        include={"name", "labels", "overlapping", "split_seed", "fold"},
        exclude_none=True,
    )
    write_yaml(
        kit.settings, common | {"sites": [{"name": site.name, **data, **own}]}, SETTINGS_NOTE
    )
    service = site_service(kit, [site.data] if site.data else [], {}, "auto")
    write_compose(kit.compose, kit.connection.name, [service])
    return kit
