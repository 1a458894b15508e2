"""The coordinator of a deployment: connections are its timeline, and it runs until stopped."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Literal

from cryptography.hazmat.primitives import serialization
from flwr.serverapp import Grid

from locum import protocol
from locum.audit import facts
from locum.audit.card import Card
from locum.audit.ledger import Ledger
from locum.audit.store import ModelStore
from locum.errors import listing
from locum.progress import say
from locum.server.coordinator import Coordinator
from locum.server.events import join, take_stock
from locum.server.link import Link, Node, SiteFailure

SECONDS_BETWEEN_LOOKS = 1
FIRST_PAUSE, LONGEST_PAUSE = 30, 1800


@dataclass
class _Setback:
    """A connected site that failed is tried again after a pause, or when it starts again."""

    node: Node | None
    pause: float
    until: float


class LiveCoordinator:
    def __init__(self, ledger: Ledger, grid: Grid) -> None:
        self._ledger, self._state, self._grid = ledger, ledger.state, grid
        self._link = Link(grid, self._roster)
        self._link.while_waiting = self._deliver_orders
        self._coordinator = Coordinator(ledger, self._link)
        self._met: dict[str, Node] = {}
        self._setbacks: dict[str, _Setback] = {}
        self._said: list[str] | None = None

    def run(self) -> None:
        while True:
            self.step()
            time.sleep(SECONDS_BETWEEN_LOOKS)

    def step(self) -> None:
        try:
            self._meet_sites()
            self._deliver_orders(set())
            self._coordinator.settle()
            if all(it in self._state.sites for it in self._state.keys):
                self._coordinator.finish()
        except SiteFailure as failure:
            self._set_aside(failure)
        absent = [name for name in self._state.keys if name not in self._state.online]
        if absent != self._said:
            say(f"Waiting for {listing(absent, most=50)}" if absent else "Every site is connected")
            self._said = absent

    def _roster(self) -> Mapping[str, Node]:
        """By key alone, whatever a node calls itself."""
        self._ledger.refresh()
        nodes = {
            it.public_key: Node(it.node_id, it.last_activated_at) for it in self._grid.get_nodes()
        }
        return {
            site: nodes[_pem(key)] for site, key in self._state.keys.items() if _pem(key) in nodes
        }

    def _meet_sites(self) -> None:
        nodes, state = self._roster(), self._state
        for site in state.online:
            if site not in nodes:
                self._record_presence(site, "offline", "is not connected")
        for site, node in nodes.items():
            if (site in state.online and self._met.get(site) == node) or self._pauses(site, node):
                continue
            if site not in state.sites:
                self._ledger.append(join(site, self._ledger, self._link))
            else:
                take_stock([site], self._ledger, self._link)
                self._record_presence(site, "online")
            self._met[site] = node

    def _deliver_orders(self, busy: set[str]) -> None:
        """Also while another site trains, so that a rollback does not wait for that."""
        state, recalled = self._state, tuple(sorted(self._state.recalled))
        self._link.while_waiting = lambda busy: None
        try:
            for name in state.online:
                site = state.sites[name]
                if name not in busy and site.applied != (site.version, recalled):
                    try:
                        self._deliver(name, site.version, recalled)
                    except SiteFailure as failure:
                        self._set_aside(failure)
        finally:
            self._link.while_waiting = self._deliver_orders

    def _deliver(self, site: str, version: int | None, recalled: tuple[int, ...]) -> None:
        card = Card.of(self._state, version).for_site(site) if version else None
        model = ModelStore(self._ledger.run).get(card.model) if card else None
        answer = self._link.ask(site, protocol.Serve(card=card, recalled=recalled), model)
        if answer.body.model != (card and card.model):
            raise SiteFailure(site, "stored another model than it was sent")
        fields = {"site": site, "version": version, "recalled": recalled}
        self._ledger.append(facts.Applied(**fields, traffic=answer.traffic))
        say(f"{site} now serves " + (f"version {version}" if version else "nothing"))

    def _set_aside(self, failure: SiteFailure) -> None:
        site, last = failure.site, self._setbacks.get(failure.site)
        pause = min(2 * last.pause, LONGEST_PAUSE) if last else FIRST_PAUSE
        self._setbacks[site] = _Setback(self._roster().get(site), pause, time.monotonic() + pause)
        if site in self._state.online:
            self._record_presence(site, "offline", failure.cause)
        else:
            say(str(failure))

    def _pauses(self, site: str, node: Node) -> bool:
        setback = self._setbacks.get(site)
        return bool(setback and setback.node == node and time.monotonic() < setback.until)

    def _record_presence(
        self, site: str, now: Literal["online", "offline"], cause: str | None = None
    ) -> None:
        with self._ledger.writing():
            if self._state.sites[site].presence != now and site in self._state.keys:
                self._ledger.append(facts.PresenceChanged(site=site, now=now, cause=cause))
                say(f"{site} is {now}" + (f": it {cause}" if cause else ""))


@cache
def _pem(key: str) -> bytes:
    """As Flower reports it."""
    return serialization.load_ssh_public_key(key.encode()).public_bytes(
        serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    )
