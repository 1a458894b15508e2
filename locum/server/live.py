"""The coordinator of a deployment: connections are its timeline, and it runs until stopped."""

import math
import time
from collections.abc import Callable, Collection, Mapping
from functools import cache, partial
from typing import Literal, NamedTuple

from cryptography.hazmat.primitives import serialization
from flwr.serverapp import Grid

from locum import protocol
from locum.audit import facts
from locum.audit.activity import Activity
from locum.audit.card import Card
from locum.audit.ledger import FAILURE_FILE, Ledger
from locum.audit.model_store import ModelStore
from locum.server.coordinator import Coordinator, Outdated
from locum.server.events import count_cases, join
from locum.server.lending import purge
from locum.server.link import Link, Node, SiteFailure
from locum.server.monitoring import record_daily_work, record_profiles
from locum.support.errors import RunError, UserError, listing
from locum.support.progress import say

SECONDS_BETWEEN_LOOKS = 0.5
SECONDS_AFTER_A_FAULT = 300
SECONDS_BETWEEN_REPORTS = 300
RETRY_PAUSES = (30, 60, 120, 300, 900, 1800, math.inf)

Instruction = tuple[int | None, tuple[int, ...], list[str], bool]
"""The version to serve, those that are recalled, the labels to withhold, and if it is profiled."""


class _Setback(NamedTuple):
    """How often a node has failed, and until when it is left alone."""

    node: Node | None
    failures: int
    until: float


class _Setbacks(dict[str, _Setback]):
    """A connected site that fails is tried ever more rarely, and at once when it starts again."""

    def add(self, site: str, node: Node | None) -> None:
        failures = self[site].failures if site in self and self[site].node == node else 0
        pause = RETRY_PAUSES[min(failures, len(RETRY_PAUSES) - 1)]
        self[site] = _Setback(node, failures + 1, time.monotonic() + pause)

    def pauses(self, site: str, node: Node) -> bool:
        return site in self and self[site].node == node and time.monotonic() < self[site].until


class LiveCoordinator:
    def __init__(self, ledger: Ledger, grid: Grid, *, hours_per_request: float) -> None:
        self._ledger, self._state, self._grid = ledger, ledger.state, grid
        self._link = Link(grid, self._roster, patience=3600 * hours_per_request)
        self._link.while_waiting = self._attend
        self._coordinator = Coordinator(ledger, self._link)
        self._met: dict[str, Node] = {}
        # Not from the ledger: a site may have lost a reply, or been restored from a backup.
        self._confirmed: dict[str, tuple[Node, Instruction]] = {}
        self._work_setbacks, self._order_setbacks = _Setbacks(), _Setbacks()
        self._next_reports: dict[str, float] = {}
        self._is_attending = False
        self._halted_until = 0.0
        self._announced_absent: list[str] | None = None
        self._activity = Activity.of(ledger.run)

    def run(self) -> None:
        while True:
            self.step()
            time.sleep(SECONDS_BETWEEN_LOOKS)

    def step(self) -> None:
        state = self._state
        self._attend(())
        if self._coordinator.is_outdated:
            self._take_up_amendment()
        if time.monotonic() >= self._halted_until and self._attempt(self._work):
            (self._ledger.run / FAILURE_FILE).unlink(missing_ok=True)
            for site in state.online:
                self._work_setbacks.pop(site, None)
        self._show_activity()
        absent = [name for name in state.keys if name not in state.online]
        if absent != self._announced_absent:
            say(f"Waiting for {listing(absent, most=50)}" if absent else "Every site is connected")
            self._announced_absent = absent

    def _take_up_amendment(self) -> None:
        """Tries everything again at once, since the amendment may have mended what failed."""
        self._coordinator = Coordinator(self._ledger, self._link)
        self._halted_until = 0.0
        self._work_setbacks.clear()
        for site in self._state.sites:
            purge(self._ledger, site)  # A parcel of the old plan may have been on its way.

    def _show_activity(self) -> None:
        self._activity = self._activity.updated(self._ledger.run, self._link.busy)

    def _work(self) -> None:
        self._coordinator.settle()
        if all(name in self._state.sites for name in self._state.keys):
            self._coordinator.finish()
        record_profiles(self._state.online, self._ledger, self._link)

    def _attend(self, busy: Collection[str]) -> None:
        """Records which sites have come and gone, and delivers orders to those that are not busy.

        It also runs while other sites work, so that no arrival or rollback waits for a visit.
        """
        self._show_activity()
        if self._is_attending:
            return
        state = self._state
        nodes = self._roster()
        self._is_attending = True
        try:
            for site in state.online:
                if site not in nodes and site not in busy:
                    self._record_presence(site, "offline", "is not connected")
            for site, node in sorted(nodes.items(), key=lambda item: item[1].session):
                if site in busy:
                    continue
                is_met = site in state.online and self._met.get(site) == node
                if not (is_met or self._work_setbacks.pauses(site, node)):
                    self._attempt(partial(self._meet, site, node))
                if site not in state.sites or self._order_setbacks.pauses(site, node):
                    continue
                if self._attempt(partial(self._deliver_order, site, node)):
                    self._order_setbacks.pop(site, None)
                else:
                    self._order_setbacks.add(site, node)
                if site in state.online and time.monotonic() >= self._next_reports.get(site, 0):
                    self._next_reports[site] = time.monotonic() + SECONDS_BETWEEN_REPORTS
                    self._attempt(partial(self._hear_report, site))
        finally:
            self._is_attending = False

    def _attempt(self, job: Callable[[], None]) -> bool:
        """Returns whether the job succeeded. A failure is survived, as orders must still go out."""
        try:
            job()
        except Outdated:
            say("The scenario was amended, so the work that had begun is dropped.")
        except SiteFailure as failure:
            self._work_setbacks.add(failure.site, self._roster().get(failure.site))
            if failure.site in self._state.online:
                self._record_presence(failure.site, "offline", failure.cause)
            else:
                say(str(failure))
        except (UserError, RunError) as error:
            say(f"error: {error}")
            (self._ledger.run / FAILURE_FILE).write_text(str(error), encoding="utf-8")
            self._halted_until = time.monotonic() + SECONDS_AFTER_A_FAULT
        else:
            return True
        return False

    def _roster(self) -> Mapping[str, Node]:
        """Returns the connected sites, identified by key alone, whatever a node calls itself."""
        self._ledger.refresh()
        nodes = {
            node.public_key: Node(node.node_id, node.last_activated_at)
            for node in self._grid.get_nodes()
        }
        return {
            site: nodes[_pem(key)] for site, key in self._state.keys.items() if _pem(key) in nodes
        }

    def _meet(self, site: str, node: Node) -> None:
        """Counts the cases of a site that has connected, and records it as joined or online."""
        if site in self._state.sites:
            count_cases([site], self._ledger, self._link)
            self._record_presence(site, "online")
        else:
            joined = join(site, self._ledger, self._link)
            with self._ledger.writing():
                if site in self._state.keys:
                    self._ledger.append(joined)
        self._met[site] = node
        self._next_reports.pop(site, None)

    def _hear_report(self, site: str) -> None:
        if self._state.sites[site].history:  # One that has never served has nothing to report.
            record_daily_work(site, self._ledger, self._link)

    def _deliver_order(self, name: str, node: Node) -> None:
        state = self._state
        site = state.sites[name]
        version = site.version
        recalled = tuple(sorted(state.recalled))
        withheld = state.withheld_labels(version) if version else []
        order = version, recalled, withheld, version in site.profiles
        if not (site.history or recalled) or self._confirmed.get(name) == (node, order):
            return
        self._confirmed.pop(name, None)
        card = Card.of(state, version).for_site(name) if version else None
        model = ModelStore(self._ledger.run).get(card.model) if card else None
        request = protocol.Serve(
            card=card, recalled=tuple(state.versions[number].model for number in recalled)
        )
        answer = self._link.ask(name, request, model)
        if answer.body.model != (card.model if card else None):
            raise SiteFailure(name, "stored another model than it was sent")
        if (version, recalled) != site.applied or answer.body.before != answer.body.model:
            self._ledger.append(
                facts.Applied(site=name, version=version, recalled=recalled, traffic=answer.traffic)
            )
            say(f"{name} now serves " + (f"version {version}" if version else "nothing"))
        self._confirmed[name] = node, order

    def _record_presence(
        self, site: str, now: Literal["online", "offline"], cause: str | None = None
    ) -> None:
        with self._ledger.writing():
            if self._state.sites[site].presence != now and site in self._state.keys:
                self._ledger.append(facts.PresenceChanged(site=site, now=now, cause=cause))
                say(f"{site} is {now}" + (f": it {cause}" if cause else ""))


@cache
def _pem(key: str) -> bytes:
    """Converts an SSH public key to PEM, the form in which Flower reports it."""
    return serialization.load_ssh_public_key(key.encode()).public_bytes(
        serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    )
