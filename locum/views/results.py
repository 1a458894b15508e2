"""The travelling model's test scores, and the transfer figures that sum them up."""

from dataclasses import dataclass
from itertools import chain
from typing import Any

from locum.audit.facts import VersionTrained
from locum.audit.scores import DiceByLabel, Interval, mean_of_measured
from locum.audit.state import State
from locum.metrics.transfer import (
    Omega,
    Transfer,
    baseline_scores,
    dice_of,
    first_visits,
    mean_if_complete,
    omega,
    transfers,
)

DiceBySite = dict[str, float | None]


@dataclass(frozen=True)
class VersionResult:
    version: int
    parent: int | None
    trained_at: str
    recalled: bool
    dice: DiceBySite
    labels: dict[str, DiceByLabel]
    intervals: dict[str, Interval | None]
    details: dict[str, dict[str, Any]]
    """The detailed scores, by site and label."""
    groups: dict[str, dict[str, Any]]
    """The scores of patient groups, by site, column and value."""
    steps: int
    seconds_per_step: float
    trajectory: list[dict[str, Any]]


@dataclass(frozen=True)
class SiteResult:
    trains: bool
    visit_dice: float | None
    """The test Dice right after the site's first visit."""
    final_dice: float | None
    bwt: float | None
    relative_bwt: float | None
    fwt: float | None
    relative_fwt: float | None
    forgetting: float | None
    served_version: int | None
    served_dice: float | None


@dataclass(frozen=True)
class Summary:
    """Means over the sites that train.

    A mean that lacks a site's figure is None, and `partial` has it over the remaining sites.
    """

    visit_dice: float | None
    final_dice: float | None
    bwt: float | None
    relative_bwt: float | None
    fwt: float | None
    relative_fwt: float | None
    forgetting: float | None
    served_dice: float | None
    validation_dice: float | None
    """The final Dice on validation cases: the figure to choose settings by."""
    partial: dict[str, float]


@dataclass(frozen=True)
class Results:
    versions: list[VersionResult]
    sites: dict[str, SiteResult]
    summary: Summary
    final_version: int | None
    omega: Omega | None
    baselines: dict[str, DiceBySite]
    inter_task: dict[str, DiceBySite]
    """For a model trained at one site alone, its Dice at every site."""
    stages: list[Transfer]
    simulated_sites: list[str]


def results_of(state: State) -> Results:
    firsts = first_visits(state)
    line = state.lineage
    stages = {
        (name, label): list(transfers(state, line, name, label).values())
        for name, site in state.sites.items()
        for label in (None, *site.holdings.labels)
    }
    sites = {name: _site(state, name, stages[name, None]) for name in state.sites}
    alone = [baseline.site for baseline in state.baselines_of("independent")]
    return Results(
        versions=[_version(state, version) for version in state.versions.values()],
        sites=sites,
        summary=_summary(state, sites, firsts),
        final_version=state.newest.version if state.newest else None,
        omega=omega(state),
        baselines={
            name: {
                site: dice_of(
                    baseline_scores(state, name, site, site if name == "independent" else None)
                )
                for site in state.sites
            }
            for name in state.scenario.baselines
        },
        inter_task={
            trained_at: {
                site: dice_of(baseline_scores(state, "independent", site, trained_at))
                for site in state.sites
            }
            for trained_at in alone
        },
        stages=sorted(chain(*stages.values()), key=lambda stage: stage.version),
        simulated_sites=[site.name for site in state.scenario.sites if site.simulate],
    )


def _version(state: State, version: VersionTrained) -> VersionResult:
    found = {name: site.scores.get(version.version) for name, site in state.sites.items()}
    scores = {name: scored.model_dump() for name, scored in found.items() if scored}
    return VersionResult(
        version=version.version,
        parent=version.parent,
        trained_at=version.site,
        recalled=version.version in state.recalled,
        dice={name: dice_of(scored) for name, scored in found.items()},
        labels={name: fields["test"] for name, fields in scores.items()},
        intervals={name: fields["interval"] for name, fields in scores.items()},
        details={name: fields["details"] for name, fields in scores.items()},
        groups={name: fields["groups"] for name, fields in scores.items() if fields["groups"]},
        steps=version.steps,
        seconds_per_step=version.seconds / version.steps,
        trajectory=[point.model_dump() for point in version.trajectory],
    )


def _site(state: State, name: str, stages: list[Transfer]) -> SiteResult:
    site = state.sites[name]
    visit, final = (stages[0], stages[-1]) if stages else (None, None)
    return SiteResult(
        trains=site.trains,
        visit_dice=visit.dice if visit else None,
        final_dice=dice_of(site.scores.get(state.newest.version)) if state.newest else None,
        bwt=final.bwt if final else None,
        relative_bwt=final.relative_bwt if final else None,
        forgetting=final.forgetting if final else None,
        fwt=visit.fwt if visit else None,
        relative_fwt=visit.relative_fwt if visit else None,
        served_version=site.version,
        served_dice=dice_of(site.scores.get(site.version or 0)),
    )


def _summary(
    state: State, sites: dict[str, SiteResult], firsts: dict[str, VersionTrained]
) -> Summary:
    # A site whose visit was lost still counts, and one that has yet to get its visit does not.
    everyone = list(dict.fromkeys([*firsts, *state.lost]))
    earlier = [name for name, visit in firsts.items() if visit is not state.newest]
    later = [name for name, visit in firsts.items() if visit.parent or state.origin]
    sites_by_figure = {
        **dict.fromkeys(("visit_dice", "final_dice", "served_dice"), everyone),
        **dict.fromkeys(("bwt", "relative_bwt", "forgetting"), earlier),
        **dict.fromkeys(("fwt", "relative_fwt"), later),
    }
    figures = {
        key: [getattr(sites[name], key) for name in names] for key, names in sites_by_figure.items()
    }
    final = [
        state.sites[name].scores.get(state.newest.version) for name in everyone if state.newest
    ]
    figures["validation_dice"] = [scores.validation_dice if scores else None for scores in final]
    partial = {
        key: mean
        for key, values in figures.items()
        if None in values and (mean := mean_of_measured(values)) is not None
    }
    return Summary(
        **{key: mean_if_complete(values) for key, values in figures.items()}, partial=partial
    )
