"""What the ledger says about one site."""

from dataclasses import dataclass, field
from datetime import date
from typing import Literal, NamedTuple

from locum.audit import facts
from locum.audit.facts import Entry


class Deployment(NamedTuple):
    """From this entry on, the site served this version, or nothing."""

    version: int | None
    reason: str
    day: date


@dataclass
class SiteState:
    holdings: facts.Holdings
    trains: bool
    presence: Literal["online", "offline", "left"] = "online"
    deliveries: int = 0
    """How often new data has arrived."""
    visits: int = 0
    pinned: bool = False
    applied: tuple[int | None, tuple[int, ...]] = (None, ())
    """The version and the recalls that a deployed site has stored."""
    history: list[Deployment] = field(default_factory=list)
    has_served: set[int] = field(default_factory=set)
    """But for versions that were recalled."""
    scores: dict[int, facts.VersionScored] = field(default_factory=dict)
    """On the cases that it has now."""
    stale: set[int] = field(default_factory=set)
    """Versions that it has scored only on cases that have changed since."""
    decisions: dict[int, facts.GateDecided] = field(default_factory=dict)
    undecided: list[int] = field(default_factory=list)
    """Versions that are scored and wait for the gate, oldest first."""
    awaiting: set[int] = field(default_factory=set)
    """Versions that passed the gate and wait for a person."""
    references: dict[str, facts.BaselineScored] = field(default_factory=dict)
    """The scores of baselines, by their models' hashes."""
    lent: dict[str, list[facts.CasesCollected]] = field(default_factory=dict)

    @property
    def online(self) -> bool:
        return self.presence == "online"

    @property
    def version(self) -> int | None:
        """The one that it serves."""
        return self.history[-1].version if self.history else None

    @property
    def earlier_versions(self) -> list[int]:
        return sorted(version for version in self.has_served if version < (self.version or 0))

    def serve(self, version: int | None, reason: str, entry: Entry) -> None:
        self.history.append(Deployment(version, reason, entry.day))
        self.has_served |= {version} if version else set()
        self.awaiting = {it for it in self.awaiting if it > (version or 0)}

    def hold(self, holdings: facts.Holdings) -> None:
        """Scores from other cases can be compared with no new one."""
        if holdings.digest != self.holdings.digest:
            self.stale |= set(self.scores)
            self.scores, self.references, self.lent = {}, {}, {}
        self.holdings = holdings

    def withdraw(self, versions: set[int], reason: str, entry: Entry) -> None:
        for kept in (self.has_served, self.stale, self.awaiting):
            kept -= versions
        self.undecided = [it for it in self.undecided if it not in versions]
        if self.version in versions:
            served = (it.version for it in reversed(self.history) if it.version in self.has_served)
            self.serve(next(served, None), f"version {self.version} was recalled: {reason}", entry)
            self.pinned = False
            # Those that were passed over for the recalled one can be approved after all.
            passed = {it for it, decision in self.decisions.items() if decision.waits}
            self.awaiting |= {it for it in passed - versions if it > (self.version or 0)}
