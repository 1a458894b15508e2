"""The coordinator's commands in a deployment."""

import json
import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from locum.cli import options
from locum.cli.stopping import until_stopped
from locum.support.errors import UserError, listing, printable

Folder = Annotated[Path, Argument(help="The folder that `deploy init` wrote.")]
SiteName = Annotated[str, Argument(help="The site's name.")]


def init(
    scenario: options.Scenario,
    address: Annotated[str, Option(help="HOST:PORT, as hospitals reach it.")] = "127.0.0.1:8443",
    out: Annotated[Path, Option(help="The folder to write.")] = Path("deployment"),
    own_keys: Annotated[bool, Option("--own-keys", help="Let each hospital make its key.")] = False,
    overrides: options.Overrides = None,
) -> None:
    """Write the coordinator's folder, and a kit for each site."""
    from locum.deploy import enrolment

    enrolment.init(scenario, out=out, address=address, own_keys=own_keys, overrides=overrides or ())
    folder = shlex.quote(str(out))
    print(f"Wrote {out / 'coordinator'}, and a kit for each site in {out / 'sites'}.")
    if own_keys:
        print(f"For each key that comes back: locum deploy add {folder} SITE --public-key FILE")
    else:
        print("A kit holds its site's private key: hand it over safely, and delete your copy.")
    print(f"Next:\n  locum deploy up {folder}")


def up(
    folder: Folder,
    docker: Annotated[bool, Option("--docker", help="In containers, with MLflow.")] = False,
    foreground: Annotated[bool, Option("--foreground", help="Stay, as for systemd.")] = False,
    listen: Annotated[str | None, Option(help="The interface, if not the address's.")] = None,
) -> None:
    """Start the coordinator. It runs until `deploy down`."""
    from locum.deploy import coordinator

    if docker and (foreground or listen):
        raise UserError("--docker: takes neither --foreground nor --listen. Leave them out.")
    if foreground:
        with until_stopped():
            coordinator.serve(folder, listen=listen)
    else:
        coordinator.up(folder, docker=docker, listen=listen)
        status(folder)


def status(folder: Folder, as_json: options.Json = False) -> None:
    """Show whether it runs, who is busy or awaited, and what each site serves."""
    from locum.deploy import coordinator
    from locum.support.progress import duration
    from locum.views.text.status import status_text

    found = coordinator.status(folder)
    if as_json:
        print(json.dumps(asdict(found), indent=2))
        return
    print(f"The coordinator at {found.address} is {'running' if found.running else 'stopped'}.")
    if found.fault:
        print(f"Training is held up: {printable(found.fault)}")
        if not found.status.newest_version:
            print(f"After an edit: locum deploy amend {shlex.quote(str(folder))} SCENARIO")
    for name, busy in found.busy.items():
        print(f"{name} has been {busy.doing} for {duration(busy.seconds)}.")
    for name, state in found.containers.items():
        print(f"  {name}: {state}")
    for words, sites in (("Not connected", found.waiting_for), ("No key", found.without_key)):
        if sites:
            print(f"{words}: {listing(sites, most=50)}.")
    print(f"\n{status_text(found.status, run=Path(found.run))}")
    print(f"\nFor the other commands, its run is {found.run}")


def down(folder: Folder) -> None:
    """Stop the coordinator. Sites go on serving."""
    from locum.deploy import coordinator

    print("Stopped." if coordinator.down(folder) else "It was not running.")


def compose(folder: Folder) -> None:
    """Prepare the Compose bundle for this machine, to start it with Docker Compose."""
    from locum.deploy import coordinator

    file = coordinator.prepare_compose(folder)
    print(f"Next:\n  docker compose --file {shlex.quote(str(file))} up --detach")


def amend(folder: Folder, scenario: options.Scenario, overrides: options.Overrides = None) -> None:
    """Change the method, training, plan or gate, until the first model has been trained."""
    from locum.deploy import enrolment

    changes = enrolment.amend(folder, scenario, overrides=overrides or ())
    for change in changes:
        print(f"Amended: {printable(change)}.")
    print("The plan is made anew when a site is connected." if changes else "Nothing has changed.")


def add(
    folder: Folder,
    site: SiteName,
    public_key: Annotated[Path | None, Option(help="The hospital's own. Else one is made.")] = None,
    own_key: Annotated[bool, Option("--own-key", help="Only write a kit without a key.")] = False,
    trains: Annotated[bool, Option("--trains/--only-evaluates")] = True,
) -> None:
    """Enrol a site, or a new key for one. It takes effect at once."""
    from locum.deploy import enrolment

    kit = enrolment.add(folder, site, public_key=public_key, own_key=own_key, trains=trains)
    outcome = "waits for its public key" if own_key and not public_key else "is enrolled"
    kit_note = f" Its kit is {kit.path}." if kit else ""
    print(f"{site} {outcome}.{kit_note}")


def revoke(folder: Folder, site: SiteName, reason: options.Reason) -> None:
    """Refuse a site's key from now on."""
    from locum.deploy import enrolment

    enrolment.revoke(folder, site, reason=reason)
    print(f"{site} is revoked. It keeps the model that it has, and no order reaches it any more.")


def visit(folder: Folder, site: SiteName) -> None:
    """Train at a site again: on its new cases, or after a lost visit."""
    from locum.deploy import enrolment

    enrolment.visit(folder, site)
    print(f"The model visits {site} when it is next connected.")
