"""A hospital's side of a deployment."""

import os
import re
import shutil
import socket
import ssl
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock, Timeout

from locum.clients.arrivals import Simulator, survey_own
from locum.clients.folder import SiteFolder, SiteSettings, load
from locum.clients.inventory import Inventory
from locum.deploy.certificates import make_site_key, read_site_key
from locum.deploy.folders import Kit
from locum.deploy.services import Service, site_service, write_compose
from locum.scenario.loading import load_scenario
from locum.scenario.schema import Site
from locum.scenario.source import names_a_table
from locum.support.errors import UserError
from locum.support.files import is_locked, make_private, make_private_folder
from locum.support.progress import relaying, say

LOCK_NAME = ".lock"
PROGRESS = "progress.log"
"""The name of the progress file, which exists once the site starts to connect."""


@dataclass(frozen=True)
class Readiness:
    """What `locum site check` found."""

    site: Site
    inventory: Inventory
    labels: tuple[str, ...]
    address: str
    unreachable: str | None
    """Why the coordinator does not answer."""
    has_key: bool
    is_running: bool
    has_changed: bool
    """Whether the cases or settings differ from those that the running site started with."""


def make_key(folder: Path) -> Path:
    """Make the site's key, and return the file with its public half."""
    kit = Kit.open(folder)
    if kit.key.exists():
        raise UserError(f"{kit.key}: exists. To replace it, delete it and have it revoked.")
    make_site_key(kit.key)
    return kit.key.with_suffix(".pub")


def check(folder: Path, *, simulate: Simulator, sheet: Path | None = None) -> Readiness:
    """Reads the cases, and opens one connection to the coordinator, over which nothing is sent."""
    kit = Kit.open(folder)
    folder_in_use = SiteFolder(kit.state)
    is_running = kit.state.exists() and is_locked(kit.state / LOCK_NAME)
    with _copy_of(folder_in_use) if is_running else _locked(kit) as copy:
        place = copy if isinstance(copy, SiteFolder) else folder_in_use
        before = _cases_and_settings(place) if is_running and place.inventory.exists() else None
        site, inventory = _survey(kit, simulate, place)
        has_changed = before not in (None, _cases_and_settings(place))
        settings = load(place.settings, SiteSettings)
        if sheet:
            from locum.views.sheet import write_site_sheet

            write_site_sheet(sheet, inventory, settings)
    return Readiness(
        site=site,
        inventory=inventory,
        labels=settings.labels,
        address=str(kit.connection),
        unreachable=_unreachable(kit),
        has_key=kit.key.exists(),
        is_running=is_running,
        has_changed=has_changed,
    )


@contextmanager
def _copy_of(folder: SiteFolder) -> Iterator[SiteFolder]:
    """Yields a copy of what a survey reads, so that the running site's files stay unchanged."""
    with TemporaryDirectory(prefix=".check-", dir=folder.path) as scratch:
        copy = SiteFolder(Path(scratch))
        copy.cache.mkdir()
        for file in (folder.settings, folder.inventory, folder.split, folder.deal, folder.findings):
            if file.exists():
                shutil.copyfile(file, copy.path / file.relative_to(folder.path))
        if folder.history.exists():
            copy.history.mkdir()
        yield copy


def _cases_and_settings(folder: SiteFolder) -> tuple[str, dict[str, object]]:
    """The digest of a site's cases, and its settings without the path to the data.

    The path is left out because it changes with where simulated cases were written.
    """
    settings = load(folder.settings, SiteSettings).model_dump(exclude={"source": {"data"}})
    return load(folder.inventory, Inventory).digest, settings


def start(folder: Path, *, simulate: Simulator, docker: bool = False, device: str = "auto") -> None:
    """Run the site until interrupted, or with `docker` start a container that keeps running."""
    kit = Kit.open(folder)
    if not kit.key.exists():
        raise UserError(f"{kit.key}: is missing. Run `locum site key`, and send the public half.")
    if docker and kit.connection.interface != "0.0.0.0":
        raise UserError(
            f"--docker: in a container, {kit.connection.host} is the container itself. Run `deploy "
            "init` with an --address that containers reach, such as 172.17.0.1 on one machine."
        )
    make_private(kit.key)
    read_site_key(kit.key)
    with _locked(kit):
        (kit.state / PROGRESS).unlink(missing_ok=True)
        site, inventory = _survey(kit, simulate)
        if not docker:
            from locum.deploy.supervisors import keep_connecting
            from locum.learning.device import Device

            Device.choose(device)
            say(f"{site.name} connects to {kit.connection}. Press Ctrl-C to stop.")
            progress = kit.state / PROGRESS
            with relaying(progress):
                keep_connecting(kit, device, progress)
    from locum.deploy import containers

    containers.start(kit.connection.name, kit.image, [_service(kit, site, inventory, device)])
    containers.wait_until(kit.connection.name, (kit.state / PROGRESS).exists)


def prepare_compose(folder: Path, *, simulate: Simulator, device: str = "auto") -> Path:
    """Returns the Compose file, written for this machine's paths."""
    from locum.deploy.containers import give_to_container_user

    kit = Kit.open(folder)
    with _locked(kit):
        give_to_container_user([_service(kit, *_survey(kit, simulate), device)])
    return kit.compose


def stop(folder: Path) -> None:
    from locum.deploy import containers

    kit = Kit.open(folder)
    containers.stop(kit.connection.name)
    if kit.state.exists() and is_locked(kit.state / LOCK_NAME):
        raise UserError(
            f"{kit.path}: still runs. Stop it where it was started: by Ctrl-C, or Compose."
        )


def _locked(kit: Kit) -> AbstractContextManager[object]:
    make_private_folder(kit.state)
    try:
        return FileLock(kit.state / LOCK_NAME).acquire(blocking=False)
    except Timeout:
        raise UserError(
            f"{kit.path}: is running. Stop it first; nothing is lost by that."
        ) from None


def _survey(
    kit: Kit, simulate: Simulator, folder: SiteFolder | None = None
) -> tuple[Site, Inventory]:
    scenario = load_scenario(kit.settings)
    if len(scenario.sites) > 1:
        raise UserError(f"{kit.settings}: lists several sites. Keep only this hospital.")
    return scenario.sites[0], survey_own(scenario, folder or SiteFolder(kit.state), simulate)


def _service(kit: Kit, site: Site, inventory: Inventory, device: str) -> Service:
    """Describe the site's container with every folder of its cases, and write its Compose file."""
    named = [path for path in (site.data, site.table, site.split) if path]
    if site.patient and names_a_table(site.patient):
        named.append(Path(site.patient))
    files = [path for item in inventory.items for path in item.case.files]
    text = kit.settings.read_text(encoding="utf-8-sig")
    used = re.findall(r"\$\{(\w+)\}", text)
    if "~" in text:
        used.append("HOME")
    variables = {name: os.environ[name] for name in used if name in os.environ}
    folders = [*named, *(path.parent for file in files for path in (file, file.resolve()))]
    service = site_service(kit, folders, variables, device)
    write_compose(kit.compose, kit.connection.name, [service])
    return service


def _unreachable(kit: Kit) -> str | None:
    host = kit.connection.host
    trust = ssl.create_default_context(cafile=kit.certificates.authority)
    try:
        with socket.create_connection((host, kit.connection.port), timeout=10) as connection:
            trust.wrap_socket(connection, server_hostname=host).close()
    except ssl.SSLCertVerificationError:
        return "something answers there, but without the coordinator's certificate"
    except OSError as error:
        return error.strerror or "it does not answer"
    return None
