"""The state of a run, as a fold over its ledger."""

from dataclasses import dataclass, field
from datetime import date

from locum.audit import facts
from locum.audit.facts import Entry, GateDecided, Holdings, VersionScored, VersionTrained
from locum.errors import UserError, listing, suggestion
from locum.scenario.schema import Scenario
from locum.scenario.training import Plan, Recipe


@dataclass
class SiteState:
    holdings: Holdings
    online: bool = True
    version: int | None = None
    """The version that it serves."""
    reason: str = "no version has passed its gate"
    pinned: bool = False
    has_served: set[int] = field(default_factory=set)
    scores: dict[int, VersionScored] = field(default_factory=dict)
    decisions: dict[int, GateDecided] = field(default_factory=dict)
    undecided: list[int] = field(default_factory=list)
    """Versions that are scored and wait for the gate, oldest first."""

    @property
    def earlier_versions(self) -> list[int]:
        return sorted(version for version in self.has_served if version < (self.version or 0))

    def serve(self, version: int, reason: str) -> None:
        self.version, self.reason = version, reason
        self.has_served.add(version)


@dataclass
class State:
    scenario: Scenario
    day: date | None = None
    planned: facts.PlanFixed | None = None
    sites: dict[str, SiteState] = field(default_factory=dict)
    versions: dict[int, VersionTrained] = field(default_factory=dict)

    @property
    def plan(self) -> Plan:
        assert self.planned
        return self.planned.plan

    @property
    def recipe(self) -> Recipe:
        assert self.planned
        return self.planned.recipe

    @property
    def newest(self) -> VersionTrained | None:
        """The travelling model."""
        return self.versions.get(len(self.versions))

    def ancestry(self, version: int | None) -> list[VersionTrained]:
        """From the first version to this one."""
        line = []
        while version:
            line.append(self.versions[version])
            version = line[-1].parent
        return line[::-1]

    def visited(self, version: int | None) -> tuple[str, ...]:
        return tuple(ancestor.site for ancestor in self.ancestry(version))

    def learnt_labels(self, version: int) -> set[str]:
        return {
            label for name in self.visited(version) for label in self.sites[name].holdings.labels
        }

    def site(self, name: str) -> SiteState:
        if name not in self.sites:
            raise UserError(f"No site '{name}' has joined this run. {suggestion(name, self.sites)}")
        return self.sites[name]

    def version(self, number: int) -> VersionTrained:
        if number not in self.versions:
            raise UserError(f"There is no version {number}. Choose from: {listing(self.versions)}.")
        return self.versions[number]

    def apply(self, entry: Entry) -> None:
        self.day = entry.simulated_date
        match fact := entry.fact:
            case facts.ScenarioExtended():
                self.scenario = fact.scenario
            case facts.SiteJoined():
                self.sites[fact.site] = SiteState(fact.holdings)
            case facts.SiteLeft():
                self.sites[fact.site].online = False
            case facts.PlanFixed():
                self.planned = fact
            case facts.VersionTrained():
                self.versions[fact.version] = fact
            case facts.VersionScored():
                self.sites[fact.site].scores[fact.version] = fact
                self.sites[fact.site].undecided.append(fact.version)
            case facts.GateDecided():
                site = self.sites[fact.site]
                site.decisions[fact.version] = fact
                site.undecided.remove(fact.version)
                if fact.serves:
                    site.serve(fact.version, fact.reason)
            case facts.RolledBack():
                self.sites[fact.site].serve(fact.version, f"rolled back: {fact.reason}")
                self.sites[fact.site].pinned = True
            case facts.Released():
                site = self.sites[fact.site]
                site.pinned, site.reason = False, "released; no newer version has passed its gate"
                site.undecided = [it for it in site.scores if it > (site.version or 0)]
