"""What the ledger says about one site."""

from dataclasses import dataclass, field
from datetime import date
from typing import Literal, NamedTuple

from locum.audit import facts
from locum.audit.facts import Entry
from locum.audit.monitoring import Alarm, Block, Episode, Monitored
from locum.audit.profile import Profile

ALIKE_DICE = 0.02
"""Versions whose validation Dice differs by no more can share a calibration."""


class ServingChange(NamedTuple):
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
    """The site was rolled back, and takes no newer version by itself until it is released."""
    applied: tuple[int | None, tuple[int, ...]] = (None, ())
    """The version and the recalls that a deployed site has stored."""
    history: list[ServingChange] = field(default_factory=list)
    has_served: set[int] = field(default_factory=set)
    """The versions that the site has served, except those that were recalled."""
    scores: dict[int, facts.VersionScored] = field(default_factory=dict)
    """Each version's scores on the cases that the site has now."""
    stale: set[int] = field(default_factory=set)
    """Versions that the site has scored only on cases that have changed since."""
    decisions: dict[int, facts.GateDecided] = field(default_factory=dict)
    passed_labels: dict[int, dict[str, bool]] = field(default_factory=dict)
    """By version. A later refusal takes no label from a version that the site has served."""
    undecided: list[int] = field(default_factory=list)
    """Versions that are scored and wait for the gate, oldest first."""
    awaiting: set[int] = field(default_factory=set)
    """Versions that passed the gate and wait for a person."""
    references: dict[str, facts.BaselineScored] = field(default_factory=dict)
    """The scores of baselines, by their models' hashes."""
    lent: dict[str, list[facts.CasesCollected]] = field(default_factory=dict)
    """The parcels of cases that the site has shared, by purpose."""

    profiles: dict[int, Profile | None] = field(default_factory=dict)
    """By version, the latest last."""
    population: facts.Population = field(default_factory=dict)
    releases: list[ServingChange] = field(default_factory=list)
    """Each release, with the version that the site was pinned to."""
    blocks: list[Block] = field(default_factory=list)
    episodes: list[Episode] = field(default_factory=list)

    @property
    def unsettled(self) -> list[int]:
        """The newer versions for which the gate had too little evidence."""
        return [
            number
            for number, decision in sorted(self.decisions.items())
            if decision.is_undecided and number > (self.version or 0)
        ]

    @property
    def episode(self) -> Episode | None:
        """The drift alarm that stands."""
        return self.episodes[-1] if self.episodes and not self.episodes[-1].ended else None

    @property
    def scans_reported(self) -> int:
        return self.blocks[-1].last if self.blocks else 0

    def is_news(self, alarm: Alarm | None) -> bool:
        """Whether this is not the alarm that stands, or the lack of one."""
        return (alarm and alarm.scan) != (self.episode and self.episode.alarm.scan)

    def monitor(self, found: Monitored, day: date) -> None:
        self.blocks += found.blocks
        if self.episode and self.is_news(found.alarm):
            self.episodes[-1].ended = day
        if found.alarm and not self.episode:
            self.episodes.append(Episode(found.alarm, day))

    def profile_for(self, version: int) -> Profile | None:
        """Returns that version's profile, or else what holds for it of the latest one."""
        if version in self.profiles or not self.profiles:
            return self.profiles.get(version)
        latest, profile = next(reversed(self.profiles.items()))
        if not profile:
            return None
        own, theirs = (
            self.scores[number].validation if number in self.scores else {}
            for number in (version, latest)
        )
        labels = {
            label: usual
            for label, usual in profile.labels.items()
            if (dice := own.get(label)) and abs(dice - (theirs.get(label) or 0)) <= ALIKE_DICE
        }
        return profile.model_copy(update={"features": (), "labels": labels})

    @property
    def online(self) -> bool:
        return self.presence == "online"

    @property
    def version(self) -> int | None:
        """The version that the site serves."""
        return self.history[-1].version if self.history else None

    @property
    def earlier_versions(self) -> list[int]:
        return sorted(version for version in self.has_served if version < (self.version or 0))

    def serve(self, version: int | None, reason: str, entry: Entry) -> None:
        if version and (episode := self.episode) and not episode.answer:
            is_rollback = version < (self.version or 0)
            if is_rollback or version >= (episode.visit or version + 1):
                episode.answer = version, entry.day
        self.history.append(ServingChange(version, reason, entry.day))
        if version:
            self.has_served.add(version)
        self.awaiting = {number for number in self.awaiting if number > (version or 0)}

    def hold(self, holdings: facts.Holdings) -> None:
        """Record the site's data. If it has changed, drop its scores, references and parcels."""
        if holdings.digest != self.holdings.digest:
            # Scores on the old cases cannot be compared with new ones.
            self.stale |= set(self.scores)
            self.scores, self.references, self.lent = {}, {}, {}
        self.holdings = holdings

    def withdraw(self, versions: set[int], reason: str, entry: Entry) -> None:
        for kept in (self.has_served, self.stale, self.awaiting):
            kept -= versions
        self.undecided = [number for number in self.undecided if number not in versions]
        if self.version in versions:
            latest_first = (deployment.version for deployment in reversed(self.history))
            served = (version for version in latest_first if version in self.has_served)
            self.serve(next(served, None), f"version {self.version} was recalled: {reason}", entry)
            self.pinned = False
            # Versions that were passed over for the recalled one can be approved after all.
            passed = {number for number, decision in self.decisions.items() if decision.waits}
            self.awaiting |= {
                number for number in passed - versions if number > (self.version or 0)
            }
