"""Random histories, against the rules as the manual states them."""

from contextlib import suppress
from dataclasses import dataclass, field

from hypothesis import given, settings
from hypothesis import strategies as st

from locum.audit import facts
from locum.audit.ledger import Ledger
from locum.server import interventions
from locum.server.gate import decide_waiting
from locum.support.errors import UserError
from locum.views.status import status_of
from tests.records import TRAFFIC, add_version, started


@dataclass
class Hospital:
    online: bool = True
    pinned: bool = False
    served: list = field(default_factory=list)
    """In the order of time."""
    dice: dict = field(default_factory=dict)
    offered: list = field(default_factory=list)
    waiting: set = field(default_factory=set)
    passed: set = field(default_factory=set)
    queue: list = field(default_factory=list)

    @property
    def version(self):
        return self.served[-1] if self.served else None

    def passes(self, version):
        floor = max(self.dice[served] for served in self.served) - 10 if self.served else 50
        return not self.pinned and self.dice[version] >= floor

    def serve(self, version):
        self.served.append(version)
        self.waiting = {waiting for waiting in self.waiting if waiting > version}

    def gate(self, manual):
        while self.queue and self.online:
            version = self.queue.pop(0)
            self.passed.discard(version)
            if self.passes(version) and manual:
                self.waiting.add(version)
                self.passed.add(version)
            elif self.passes(version):
                self.serve(version)


class World:
    def __init__(self, folder, manual):
        gate = {"max_dice_drop": 0.1, "approval": "manual" if manual else "automatic"}
        self.ledger = started(folder, {"a": "x", "b": "x"}, gate=gate)
        self.sites = {"a": Hospital(), "b": Hospital()}
        self.line = []
        self.count = 0
        self.manual = manual

    def train(self, name, version, dice):
        add_version(self.ledger, name, {})
        assert self.ledger.state.newest.parent == (self.line or [None])[-1]
        self.count += 1
        self.line.append(self.count)

    def toggle(self, name, version, dice):
        self.sites[name].online ^= True
        now = "online" if self.sites[name].online else "offline"
        self.ledger.append(facts.PresenceChanged(site=name, now=now))

    def rollback(self, name, version, dice):
        site = self.sites[name]
        to = version or max(
            (served for served in site.served if served < site.version), default=None
        )
        if self.ordered(interventions.rollback, to in site.served, site=name, to=version or None):
            site.serve(to)
            site.pinned = True

    def release(self, name, version, dice):
        site = self.sites[name]
        if self.ordered(interventions.release, site.pinned, site=name):
            site.pinned, site.waiting = False, set()
            site.queue = [offered for offered in sorted(site.offered) if offered > site.version]

    def approve(self, name, version, dice):
        site = self.sites[name]
        version = max(site.waiting, default=version) if dice > 40 else version
        allowed = version in site.waiting and site.passes(version)
        if self.ordered(interventions.approve, allowed, site=name, version=version):
            site.serve(version)

    def recall(self, name, version, dice):
        if self.ordered(interventions.recall, version in self.line, version=version):
            self.line = [kept for kept in self.line if kept < version]
            for site in self.sites.values():
                falls = site.version and site.version not in self.line
                for versions in (site.served, site.offered, site.queue):
                    versions[:] = [kept for kept in versions if kept in self.line]
                if falls:
                    site.pinned = False
                    site.waiting |= {
                        passed for passed in site.passed if passed > (site.version or 0)
                    }
                site.waiting &= set(self.line)

    def ordered(self, order, allowed, **options):
        before = len(self.ledger.entries)
        with suppress(UserError):
            self.ledger.append(order(self.ledger, reason="r", **options))
        assert len(self.ledger.entries) - before == allowed
        decide_waiting(self.ledger)
        return allowed

    def score(self, dice):
        for name, site in self.sites.items():
            if site.online and self.line and (newest := self.line[-1]) not in site.dice:
                site.dice[newest], dice = dice, (dice * 7) % 100
                scores = {
                    "validation": {"x": site.dice[newest] / 100},
                    "test": {},
                    "traffic": TRAFFIC,
                }
                self.ledger.append(facts.VersionScored(version=newest, site=name, **scores))
                site.offered.append(newest)
                site.queue.append(newest)
            site.gate(self.manual)
        decide_waiting(self.ledger)


ACTIONS = ["train"] * 4 + ["approve", "rollback"] * 2 + ["toggle", "release", "recall"]
steps = st.tuples(
    st.sampled_from(ACTIONS), st.sampled_from("ab"), st.integers(0, 6), st.integers(30, 99)
)


@settings(max_examples=80)
@given(st.booleans(), st.lists(steps, min_size=10, max_size=30))
def test_what_each_site_serves_follows_the_rules(tmp_path_factory, manual, history):
    world = World(tmp_path_factory.mktemp("rules"), manual)
    for action, name, version, dice in history:
        getattr(world, action)(name, version, dice)
        world.score(dice)
        status = status_of(world.ledger.state)
        assert status.newest_version == (world.line or [None])[-1]
        assert {
            name: (s.version, s.pinned, set(s.awaiting_approval))
            for name, s in status.sites.items()
        } == {name: (s.version, s.pinned, s.waiting) for name, s in world.sites.items()}
    assert status_of(Ledger(world.ledger.run).state) == status
