"""The scenario: which sites join when, and how the model learns and is let through."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from locum.scenario.events import Event
from locum.scenario.fields import (
    AlsoWritten,
    Choice,
    Day,
    Fraction,
    Identifier,
    OneOrMore,
    Part,
    Settings,
    Text,
    plain,
)
from locum.scenario.simulation import Simulation
from locum.scenario.source import Source
from locum.scenario.training import NetworkChoice, PlanSettings, TrainingSettings
from locum.support.errors import suggestion

RESERVED_NAMES = r"latest|v\d+"

# Each takes a bit, and augmentation carries them in double precision.
MOST_OVERLAPPING = 52

Baseline = Literal["independent", "joint", "fedavg"]


class Site(Source):
    name: Identifier
    title: str | None = None
    joins: Day | None = None
    leaves: Day | None = None
    simulate: Simulation | None = None

    @field_validator("name")
    @classmethod
    def _is_a_free_alias(cls, name: str) -> str:
        if re.fullmatch(RESERVED_NAMES, name, re.IGNORECASE):
            raise ValueError("is reserved as an MLflow alias. Choose another name")
        return name

    @model_validator(mode="after")
    def _joins_before_leaving(self) -> Self:
        if self.leaves and not (self.joins and self.joins < self.leaves):
            raise ValueError("has 'leaves' but no earlier 'joins'. Correct the dates")
        return self

    def after(self, event: Event) -> "Site":
        """Return this site with the settings of the cases that the event brings."""
        given = {key: getattr(event, key) for key in event.delivered}
        if self.simulate and event.simulate:
            given["simulate"] = dict(self.simulate) | event.simulate.model_dump(exclude_unset=True)
        elif event.data and self.simulate and self.simulate.phantom:
            given["simulate"] = None
        return Site.model_validate(dict(self) | given)


class MethodChoice(Choice):
    """A method's name. The other keys are its settings, which the method checks."""

    name: Text = "adapters"


class Gate(Settings):
    enabled: bool = True
    max_dice_drop: Fraction = 0.01
    min_dice: Fraction = 0.5
    max_hd95: PositiveFloat | None = None
    """For a label that is new to a site. By default it is the label's own size, or 50 mm."""
    max_hd95_growth: float = Field(default=2, gt=1)
    """The factor by which a label's HD95 may grow."""
    approval: Literal["automatic", "manual"] = "automatic"


class Origin(Settings):
    run: Path | None = None
    version: PositiveInt | None = None
    """The default is that run's travelling model, which is its latest version not recalled."""


class Analysis(Settings):
    surface_tolerance: PositiveFloat = 2.0
    """The tolerance of surface Dice, in millimetres."""
    trajectory: int = Field(default=0, ge=0, le=100)
    """How often during a visit every online site scores the model on its validation cases."""


SHORTHANDS = {
    "method": "name",
    "network": "name",
    "training": "preset",
    "gate": "enabled",
    "start_from": "run",
}


def _shorthand(section: str) -> tuple[BeforeValidator, AlsoWritten]:
    """Let a single value stand for a mapping that has only the section's main key."""
    key = SHORTHANDS[section]
    return (
        BeforeValidator(lambda value: {key: value} if isinstance(value, str | bool) else value),
        AlsoWritten(lambda whole: [whole["properties"][key]]),
    )


class Scenario(Settings):
    name: Identifier
    labels: Annotated[OneOrMore[Text], Field(min_length=1, max_length=255)]
    overlapping: bool = False
    """Whether a voxel may have several labels. Otherwise the one that is listed later wins."""
    intended_use: Annotated[str, Field(max_length=4000)] | None = None
    """What the model is for, and for which patients. Every model card states it."""
    method: Annotated[MethodChoice, *_shorthand("method")] = MethodChoice()
    network: Annotated[NetworkChoice, *_shorthand("network")] = NetworkChoice()
    training: Annotated[TrainingSettings, *_shorthand("training")] = TrainingSettings()
    plan: PlanSettings = PlanSettings()
    gate: Annotated[Gate, *_shorthand("gate")] = Gate()
    baselines: OneOrMore[Baseline] = ()
    analysis: Analysis = Analysis()
    start_from: Annotated[Origin, *_shorthand("start_from")] | None = None
    seed: int = 0
    split_seed: int = 0
    fold: Part | None = None
    """'2/5' tests on the second fifth of each site's patients, whatever split it gives."""
    sites: tuple[Site, ...] = Field(min_length=1)
    events: tuple[Event, ...] = ()

    @field_validator("labels")
    @classmethod
    def _labels_are_distinct(cls, labels: tuple[str, ...]) -> tuple[str, ...]:
        _refuse_repeats(map(plain, labels))
        if "background" in map(plain, labels):
            raise ValueError("lists 'background', which is always 0. Remove it")
        return labels

    @field_validator("sites")
    @classmethod
    def _sites_are_distinct(cls, sites: tuple[Site, ...]) -> tuple[Site, ...]:
        _refuse_repeats(site.name.casefold() for site in sites)
        return sites

    @model_validator(mode="after")
    def _overlap_fits(self) -> Self:
        if self.overlapping and len(self.labels) > MOST_OVERLAPPING:
            raise ValueError(f"has over {MOST_OVERLAPPING} overlapping labels. Leave some out")
        return self

    def site(self, name: str) -> Site:
        return {site.name: site for site in self.sites}[name]

    def stream_at(self, site: str) -> Event | None:
        streams = (event for event in self.events if event.do == "stream")
        return next((event for event in streams if event.site == site), None)

    def unknown_labels(self) -> Iterable[tuple[int, str, str]]:
        """Yield the site's index, the label and a remedy for each label that only a site names."""
        for index, site in enumerate(self.sites):
            for label in site.labels:
                if label not in self.labels:
                    yield index, label, suggestion(label, self.labels)


def _refuse_repeats(names: Iterable[str]) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise ValueError(f"has '{name}' twice. Give each its own name")
        seen.add(name)
