"""A version's card, which holds everything besides the weights that shapes its masks."""

from pydantic import Field

from locum.audit.facts import Channels, Digest, OnePiece
from locum.audit.profile import Profile
from locum.audit.state import State
from locum.audit.stored import Stored
from locum.scenario.fields import Identifier
from locum.scenario.schema import MethodChoice
from locum.scenario.training import Plan, Precision, Task, pruned_labels

FILE_NAME = "card.json"


class Card(Stored):
    format: int = 2
    name: Identifier
    version: int
    model: Digest
    plan: Plan
    precision: Precision
    method: MethodChoice
    tasks: tuple[Task, ...]
    channels: dict[str, Channels]
    """Each site's channels. A site yet to join has those of the site that trained the version."""
    one_piece: OnePiece = Field(default_factory=dict)
    withheld: tuple[str, ...] = ()
    """The labels that no gate has passed, and that masks therefore lack."""
    weak: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """By site, the labels that its masks lack besides, since they failed its own gate."""
    objections: dict[str, str] = Field(default_factory=dict)
    """Each site that has not accepted this version, or was rolled back from it, with the reason."""
    recall: str | None = None
    """The reason for the recall, if the version was recalled."""

    profiles: dict[str, Profile] = Field(default_factory=dict)
    """What verdicts compare a scan with, by site."""

    @classmethod
    def of(cls, state: State, number: int) -> "Card":
        version = state.versions[number]
        trainer = state.sites[version.site]
        return cls(
            name=state.scenario.name,
            version=number,
            model=version.model,
            plan=state.plan,
            precision=state.recipe.precision,
            method=state.scenario.method,
            tasks=tuple(map(state.task, version.visited)),
            channels={
                site.name: state.sites.get(site.name, trainer).holdings.channels
                for site in state.scenario.sites
            },
            one_piece=version.one_piece,
            withheld=tuple(state.withheld_labels(number)),
            weak={
                name: tuple(labels)
                for name, site in state.sites.items()
                if number in site.has_served and (labels := state.weak_labels(name, number))
            },
            objections={
                site.name: objection
                for site in state.scenario.sites
                if (objection := _objection(state, site.name, number))
            },
            recall=state.recalled[number].reason if number in state.recalled else None,
            profiles={
                name: profile
                for name, site in state.sites.items()
                if (profile := site.profile_for(number))
            },
        )

    def for_site(self, site: str) -> "Card":
        """Return the card to send to a site: with only its own channels, and no objections."""
        needed = {self.profile_source(site, label) for label in (None, *self.plan.labels)}
        profiles = {name: profile for name, profile in self.profiles.items() if name in needed}
        own = {"channels": {site: self.channels[site]}, "weak": {site: self.weak.get(site, ())}}
        return self.model_copy(update=own | {"objections": {}, "profiles": profiles})

    def profile_source(self, site: str, label: str | None = None) -> str | None:
        """Return the site itself if its profile has the label, or else its newest teacher."""
        names = (site, *(task.site for task in reversed(self.tasks)))
        known = (name for name in names if name in self.profiles)
        return next((name for name in known if label in (None, *self.profiles[name].labels)), None)

    def pruned_at(self, site: str) -> tuple[int, ...]:
        return pruned_labels(self.tasks, self.one_piece, site)

    def withheld_at(self, site: str) -> tuple[str, ...]:
        """Return the labels that masks lack at a site.

        A user who insists on a version that the site objects to gets every label.
        """
        both = (*self.withheld, *self.weak.get(site, ()))
        return () if site in self.objections else tuple(dict.fromkeys(both))


def _objection(state: State, name: str, number: int) -> str | None:
    site = state.sites.get(name)
    if site and number in site.has_served:
        if number > (site.version or 0):
            return f"'{name}' was rolled back from version {number} to version {site.version}"
        return None
    decision = site.decisions.get(number) if site else None
    if not decision:
        return f"version {number} has not been through the gate at '{name}'"
    if not decision.is_refusal:
        return f"version {number} has not been approved at '{name}'"
    return f"'{name}' refused version {number}: {decision.reason}"
