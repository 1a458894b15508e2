"""The state of a run, as a fold over its ledger."""

from dataclasses import dataclass, field
from datetime import date

from locum.audit import facts
from locum.audit.facts import Entry, GateDecided, Holdings, VersionScored, VersionTrained
from locum.errors import UserError, listing, suggestion
from locum.scenario.schema import Scenario
from locum.scenario.training import Plan, Recipe, Task


@dataclass
class SiteState:
    holdings: Holdings
    trains: bool
    online: bool = True
    visits: int = 0
    version: int | None = None
    """The version that it serves."""
    reason: str = "no version has passed its gate"
    pinned: bool = False
    has_served: set[int] = field(default_factory=set)
    scores: dict[int, VersionScored] = field(default_factory=dict)
    decisions: dict[int, GateDecided] = field(default_factory=dict)
    undecided: list[int] = field(default_factory=list)
    """Versions that are scored and wait for the gate, oldest first."""
    references: dict[str, facts.BaselineScored] = field(default_factory=dict)
    """The scores of baselines, by their models' hashes."""
    lent: dict[str, list[facts.CasesCollected]] = field(default_factory=dict)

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
    baselines: list[facts.BaselineTrained] = field(default_factory=list)
    due: list[str] = field(default_factory=list)
    """The sites that wait for a visit."""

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

    @property
    def lineage(self) -> list[VersionTrained]:
        return self.ancestry(self.newest.version if self.newest else None)

    def ancestry(self, version: int | None) -> list[VersionTrained]:
        """From the first version to this one."""
        line = []
        while version:
            line.append(self.versions[version])
            version = line[-1].parent
        return line[::-1]

    @property
    def online(self) -> list[str]:
        return [name for name, site in self.sites.items() if site.online]

    def trainers(self, *, online: bool = False) -> list[str]:
        return [it for it in (self.online if online else self.sites) if self.sites[it].trains]

    @property
    def host(self) -> str | None:
        """Where pooled cases train. Chosen by name, so that the order of arrival has no say."""
        return min(self.trainers(online=True), default=None)

    def task(self, site: str) -> Task:
        labels = self.sites[site].holdings.labels
        values = [value for value, it in enumerate(self.scenario.labels, 1) if it in labels]
        return Task(site=site, labels=tuple(values))

    def learnt_labels(self, version: int) -> set[str]:
        visited = self.versions[version].visited
        return {label for name in visited for label in self.sites[name].holdings.labels}

    def baselines_of(self, name: str) -> list[facts.BaselineTrained]:
        return [it for it in self.baselines if it.baseline == name]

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
                trains = self.scenario.site(fact.site).trains
                self.sites[fact.site] = SiteState(fact.holdings, trains)
                self.due += [fact.site] * trains
            case facts.SiteLeft():
                self.sites[fact.site].online = False
            case facts.PlanFixed():
                self.planned = fact
            case facts.VersionTrained():
                self.versions[fact.version] = fact
                self.due = [name for name in self.due if name not in fact.data]
                self.sites[fact.site].visits += 1
            case facts.BaselineTrained():
                self.baselines.append(fact)
            case facts.BaselineScored():
                self.sites[fact.site].references[fact.model] = fact
            case facts.CasesCollected():
                lent = self.sites[fact.site].lent
                lent[fact.purpose] = [*lent.get(fact.purpose, [])[: fact.parcel], fact]
            case facts.VersionScored():
                self.sites[fact.site].scores[fact.version] = fact
                if fact.version == len(self.versions):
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
                site.undecided = [it for it in site.decisions if it > (site.version or 0)]
