"""The state of a run, as a fold over its ledger."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date

from locum.audit import criteria, facts
from locum.audit.facts import Entry, VersionTrained
from locum.audit.scores import FEWEST_FOR_AN_INTERVAL
from locum.audit.site_state import ServingChange, SiteState
from locum.scenario.schema import Scenario
from locum.scenario.training import Plan, Recipe, Task
from locum.support.errors import UserError, listing, suggestion


@dataclass
class State:
    """What a run's entries add up to. `apply` takes in one entry at a time."""

    scenario: Scenario
    is_deployed: bool = False
    keys: dict[str, str] = field(default_factory=dict)
    """The public key of each site that may connect."""
    keys_ever_enrolled: set[str] = field(default_factory=set)
    """Every key that was ever enrolled, including those that were revoked."""
    day: date | None = None
    events: int = 0
    """How many of the timeline's moments have happened."""
    origin: facts.StartedFrom | None = None
    planned: facts.PlanFixed | None = None
    replans: int = 0
    """How often an amendment has dropped the plan."""
    sites: dict[str, SiteState] = field(default_factory=dict)
    versions: dict[int, VersionTrained] = field(default_factory=dict)
    newest: VersionTrained | None = None
    """The travelling model: the latest version that has not been recalled."""
    recalled: dict[int, facts.Recalled] = field(default_factory=dict)
    baselines: list[facts.BaselineTrained] = field(default_factory=list)
    failed_baselines: list[facts.VisitDiscarded] = field(default_factory=list)
    due: dict[str, facts.Trigger] = field(default_factory=dict)
    """The sites that wait for a visit."""
    lost: dict[str, str] = field(default_factory=dict)
    """The sites whose visit the travelling model lacks, and why."""
    outdated: dict[int, set[str]] = field(default_factory=dict)
    """Versions that learnt from cases which were changed or removed since, and at which sites."""
    torn: set[str] = field(default_factory=set)
    """The hashes of the unfinished lines that were set aside."""
    _verdicts: dict[int, dict[str, bool]] = field(default_factory=dict)
    """By version, each label that a gate has judged, and whether any gate has passed it."""
    _learnt: dict[int, set[str]] = field(default_factory=dict)

    @classmethod
    def before(cls, first: Entry) -> "State":
        """Return the empty state of the run that this entry starts."""
        assert isinstance(first.fact, facts.RunStarted)
        return cls(first.fact.scenario.restored())

    @property
    def plan(self) -> Plan:
        assert self.planned
        return self.planned.plan

    @property
    def recipe(self) -> Recipe:
        assert self.planned
        return self.planned.recipe

    @property
    def models(self) -> list[str]:
        """The hash of every file that the store must have."""
        named = [self.origin, *self.versions.values(), *self.baselines]
        return list(dict.fromkeys(fact.model for fact in named if fact))

    @property
    def lineage(self) -> list[VersionTrained]:
        return self.ancestry(self.newest.version if self.newest else None)

    def ancestry(self, version: int | None) -> list[VersionTrained]:
        """Return this version and its ancestors, oldest first."""
        line = []
        while version:
            line.append(self.versions[version])
            version = line[-1].parent
        return line[::-1]

    def with_descendants(self, versions: set[int]) -> list[int]:
        found = set(versions)
        for number, version in self.versions.items():
            if version.parent in found:
                found.add(number)
        return sorted(found)

    @property
    def online(self) -> list[str]:
        return [name for name, site in self.sites.items() if site.online]

    @property
    def next_due(self) -> str | None:
        return next((name for name in self.due if self.sites[name].online), None)

    def trainers(self, *, online: bool = False) -> list[str]:
        names = self.online if online else self.sites
        return [name for name in names if self.sites[name].trains]

    @property
    def host(self) -> str | None:
        """The site that trains on pooled cases. It is chosen by name, not by order of arrival."""
        return min(self.trainers(online=True), default=None)

    def task(self, site: str) -> Task:
        """Return the task of a site of this run, or of one that taught its starting version."""
        if self.origin and site not in self.trainers():
            return {task.site: task for task in self.origin.tasks}[site]
        return Task.of(site, self.sites[site].holdings.labels, self.scenario.labels)

    def learnt_labels(self, version: int) -> set[str]:
        if version not in self._learnt:
            tasks = map(self.task, self.versions[version].visited)
            labels = self.scenario.labels
            self._learnt[version] = {labels[value - 1] for task in tasks for value in task.labels}
        return self._learnt[version]

    def validated(self, site: str, version: int) -> dict[str, float]:
        """Return the site's validation Dice, for only the labels that the version was taught."""
        learnt = self.learnt_labels(version)
        scored = self.sites[site].scores.get(version)
        scores = scored.validation.items() if scored else ()
        return {label: dice for label, dice in scores if dice is not None and label in learnt}

    def best_of(self, site: str, versions: Iterable[int]) -> int | None:
        """Return the one with the highest sum of validation Dice over its labels at a site."""
        scores = {number: self.validated(site, number) for number in sorted(versions, reverse=True)}
        return max(scores, key=lambda number: sum(scores[number].values()), default=None)

    def references(self, name: str) -> list[int]:
        """Return what a gate compares with: the served version, and the best that was served."""
        site = self.sites[name]
        both = site.version, self.best_of(name, site.has_served & site.scores.keys())
        return [number for number in dict.fromkeys(both) if number and number in site.scores]

    def last_visit(self, version: int, site: str) -> int | None:
        """Return this version or its latest ancestor that learnt from the site's cases."""
        taught = (trained for trained in reversed(self.ancestry(version)) if site in trained.data)
        return next((trained.version for trained in taught), None)

    def weak_labels(self, site: str, version: int) -> list[str]:
        """Return the labels that a site leaves out of a version, since they failed its gate."""
        judged = self.sites[site].passed_labels.get(version, {})
        return [label for label, passed in judged.items() if not passed]

    def failed_labels(self, site: str, version: int) -> dict[str, str]:
        """Return the labels that fail by their means alone, which is all that format 1 has."""
        served = {number: self.validated(site, number) for number in self.sites[site].has_served}
        return criteria.failed_labels(self.scenario.gate, self.validated(site, version), served)

    def withheld_labels(self, version: int) -> list[str]:
        """Return the labels that the version has learnt but that no gate has passed.

        A label that no gate could judge keeps its verdict from the parent version.
        """
        verdicts: dict[str, bool] = {}
        if self.origin:
            labels = self.scenario.labels
            taught = {labels[value - 1] for task in self.origin.tasks for value in task.labels}
            verdicts = dict.fromkeys(taught - set(self.origin.withheld), True)
        for ancestor in self.ancestry(version):
            verdicts |= self._verdicts.get(ancestor.version, {})
        learnt = self.learnt_labels(version) if self.scenario.gate.enabled else ()
        return [
            label for label in self.scenario.labels if label in learnt and not verdicts.get(label)
        ]

    def baselines_of(self, name: str) -> list[facts.BaselineTrained]:
        return [trained for trained in self.baselines if trained.baseline == name]

    def site(self, name: str) -> SiteState:
        if name not in self.sites:
            raise UserError(f"No site '{name}' has joined this run. {suggestion(name, self.sites)}")
        return self.sites[name]

    def version(self, number: int) -> VersionTrained:
        """Return a version, or raise UserError if it does not exist or was recalled."""
        if number not in self.versions:
            raise UserError(f"There is no version {number}. Choose from: {listing(self.versions)}.")
        if recall := self.recalled.get(number):
            raise UserError(f"Version {number} was recalled ({recall.reason}). Choose another.")
        return self.versions[number]

    def apply(self, entry: Entry) -> None:
        self.day = entry.simulated_date
        if entry.scripted:
            self.events += 1
        # The commonest kinds come first, since the cases are tried in order.
        match fact := entry.fact:
            case facts.VersionScored():
                site = self.sites[fact.site]
                is_small = site.holdings.patients.get("test", 0) < FEWEST_FOR_AN_INTERVAL
                # Format 1 gave an interval for as few as two patients.
                site.scores[fact.version] = (
                    fact.without_intervals() if is_small and fact.interval else fact
                )
                site.stale.discard(fact.version)
                self._offer(site)
            case facts.GateDecided():
                site = self.sites[fact.site]
                site.decisions[fact.version] = fact
                if fact.serves or fact.version not in site.has_served:
                    site.passed_labels[fact.version] = fact.labels or {}
                if site.trains or fact.version in site.undecided:  # Others may take an earlier one.
                    site.undecided.remove(fact.version)
                self._judge_labels(fact)
                if fact.serves:
                    site.serve(fact.version, fact.reason, entry)
                elif fact.waits:
                    site.awaiting.add(fact.version)
            case facts.ScansMonitored():
                self.sites[fact.site].monitor(fact, entry.day)
            case facts.VersionProfiled():
                self.sites[fact.site].profiles[fact.version] = fact.profile
                self.sites[fact.site].population = fact.population
            case facts.Approved() | facts.RolledBack() | facts.Released() | facts.Recalled():
                self._intervene(fact, entry)
            case facts.SiteJoined() | facts.PresenceChanged() | facts.DataArrived():
                self._arrive(fact)
            case facts.DataAmended():
                self.sites[fact.site].hold(fact.holdings)
                for version in fact.versions:
                    self.outdated.setdefault(version, set()).add(fact.site)
            case facts.VersionTrained():
                self.versions[fact.version] = self.newest = fact
                self.sites[fact.site].visits += 1
                for name in fact.turns:
                    self.due.pop(name, None)
                    self.lost.pop(name, None)
                    if episode := self.sites[name].episode:
                        episode.visit = fact.version
                if inherited := self.outdated.get(fact.parent or 0):
                    self.outdated[fact.version] = set(inherited)
            case facts.VisitDiscarded() if fact.baseline:
                self.failed_baselines.append(fact)
            case facts.VisitDiscarded() if fact.cause == "diverged":
                self.sites[fact.site].visits += 1
                for name in fact.turns:
                    self.due.pop(name, None)
                    self.lost[name] = "training diverged"
            case facts.VisitRequested():
                self.due[fact.site] = "repeat"
                self.lost.pop(fact.site, None)
                if episode := self.sites[fact.site].episode:
                    episode.is_visit_requested = True
            case facts.BaselineTrained():
                self.baselines.append(fact)
            case facts.BaselineScored():
                self.sites[fact.site].references[fact.model] = fact
            case facts.CasesCollected():
                lent = self.sites[fact.site].lent
                lent[fact.purpose] = [*lent.get(fact.purpose, [])[: fact.parcel], fact]
            case facts.CasesPurged():
                self.sites[fact.site].lent.pop(fact.purpose, None)
            case facts.Applied():
                self.sites[fact.site].applied = fact.version, fact.recalled
            case facts.SiteEnrolled():
                self.keys[fact.site] = fact.key
                self.keys_ever_enrolled.add(fact.key)
            case facts.SiteRevoked():
                del self.keys[fact.site]
                if fact.site in self.sites:
                    self.sites[fact.site].presence = "left"
            case facts.RunStarted():
                self.is_deployed = fact.deployed
            case facts.ScenarioAmended():
                self.scenario = fact.scenario.restored()
                if fact.replans:
                    self._replan()
            case facts.StartedFrom():
                self.origin = fact
            case facts.PlanFixed():
                self.planned = fact
            case facts.TornLineSetAside():
                self.torn.add(fact.sha256)

    def _replan(self) -> None:
        """Drop the plan, and queue the visits that diverged again."""
        self.planned = None
        self.replans += 1
        self.due |= dict.fromkeys(self.lost, "repeat")
        self.lost = {}
        self.failed_baselines = []

    def _judge_labels(self, decision: facts.GateDecided) -> None:
        """Record which of the version's labels passed this site's gate.

        A label can pass although the version is refused for another label, or the site is pinned.
        """
        site, version = decision.site, decision.version
        verdicts = self._verdicts.setdefault(version, {})
        if decision.labels is not None:
            verdicts |= {
                label: passed or verdicts.get(label, False)
                for label, passed in decision.labels.items()
            }
        elif pending := [
            label for label in self.validated(site, version) if not verdicts.get(label)
        ]:
            has_passed = decision.serves or decision.waits
            failed = () if has_passed else self.failed_labels(site, version)
            verdicts |= {label: label not in failed for label in pending}

    def _offer(self, site: SiteState) -> None:
        """Queue the travelling model for the site's gate, once, after the site has scored it."""
        number = self.newest.version if self.newest else 0
        if number in site.scores and number not in site.decisions and number not in site.undecided:
            site.undecided.append(number)

    def _arrive(self, fact: facts.SiteJoined | facts.PresenceChanged | facts.DataArrived) -> None:
        match fact:
            case facts.SiteJoined():
                self.sites[fact.site] = SiteState(
                    fact.holdings, self.scenario.site(fact.site).trains
                )
            case facts.DataArrived():
                self.sites[fact.site].hold(fact.holdings)
                self.sites[fact.site].deliveries += 1
            case facts.PresenceChanged():
                self.sites[fact.site].presence = fact.now
                return
        if self.sites[fact.site].trains:
            self.due[fact.site] = "new_data" if self.sites[fact.site].deliveries else "joined"

    def _intervene(
        self,
        fact: facts.Approved | facts.RolledBack | facts.Released | facts.Recalled,
        entry: Entry,
    ) -> None:
        if isinstance(fact, facts.Recalled):
            self._recall(fact, entry)
            return
        site = self.sites[fact.site]
        site.pinned = isinstance(fact, facts.RolledBack)
        if isinstance(fact, facts.Released):
            offered = (*site.decisions, *site.undecided)
            newer = {number for number in offered if number > (site.version or 0)}
            site.undecided = sorted(newer - set(self.recalled))
            site.awaiting = set()
            site.releases.append(
                ServingChange(site.version, f"released by {fact.user}: {fact.reason}", entry.day)
            )
        else:
            decision = site.decisions.get(fact.version)
            if decision and decision.is_undecided:  # A person has settled what the gate could not.
                unjudged = self.validated(fact.site, fact.version).keys() - (decision.labels or {})
                self._verdicts[fact.version] |= dict.fromkeys(unjudged, True)
            verb = "rolled back" if site.pinned else "approved"
            site.serve(fact.version, f"{verb} by {fact.user}: {fact.reason}", entry)

    def _recall(self, fact: facts.Recalled, entry: Entry) -> None:
        lost = [version for version in self.lineage if version.version in fact.versions]
        self.recalled |= dict.fromkeys(fact.versions, fact)
        kept = self.versions.keys() - self.recalled.keys()
        self.newest = self.versions.get(max(kept, default=0))
        for version in lost:
            for name in version.turns:
                if name not in self.due:
                    self.lost[name] = f"version {version.version} was recalled"
        for site in self.sites.values():
            site.withdraw(set(self.recalled), fact.reason, entry)
            self._offer(site)
