"""Test Dice of the travelling model, and the transfer metrics of the Lifelong nnU-Net paper."""

from dataclasses import dataclass

from locum.audit.facts import DiceByLabel, mean_of_measured
from locum.audit.state import State


@dataclass(frozen=True)
class VersionResult:
    version: int
    parent: int | None
    trained_at: str
    dice: dict[str, float | None]
    labels: dict[str, DiceByLabel]


@dataclass(frozen=True)
class SiteResult:
    trains: bool
    visit_dice: float | None
    """Right after its own visit."""
    final_dice: float | None
    bwt: float | None
    forgetting: float | None
    served_version: int | None
    served_dice: float | None


@dataclass(frozen=True)
class Summary:
    """Means over the sites that train. One that misses a site is None, and is in `partial`."""

    visit_dice: float | None
    final_dice: float | None
    bwt: float | None
    fwt: float | None
    forgetting: float | None
    partial: dict[str, float]


@dataclass(frozen=True)
class Results:
    versions: list[VersionResult]
    sites: dict[str, SiteResult]
    summary: Summary
    simulated_sites: list[str]


def results_of(state: State) -> Results:
    final = len(state.versions)
    visited = state.visited(final)
    first_visits = {it.site: it.version for it in reversed(state.ancestry(final))}
    sites = {}
    for name, site in state.sites.items():
        visit, last = dice_at(state, name, first_visits.get(name)), dice_at(state, name, final)
        sites[name] = SiteResult(
            trains=name in visited,
            visit_dice=visit,
            final_dice=last,
            bwt=_difference(last, visit) if name in visited[:-1] else None,
            forgetting=forgetting_at(state, name, final),
            served_version=site.version,
            served_dice=dice_at(state, name, site.version),
        )

    figures = {
        "visit_dice": [sites[name].visit_dice for name in visited],
        "final_dice": [sites[name].final_dice for name in visited],
        "bwt": [sites[name].bwt for name in visited[:-1]],
        "forgetting": [sites[name].forgetting for name in visited[:-1]],
    }
    means = {name: mean_of_measured(values) for name, values in figures.items()}
    partial = {
        name: mean for name, mean in means.items() if mean is not None and None in figures[name]
    }
    whole = {name: None if name in partial else mean for name, mean in means.items()}
    versions = [
        VersionResult(
            version=number,
            parent=version.parent,
            trained_at=version.site,
            dice={name: dice_at(state, name, number) for name in state.sites},
            labels={
                name: site.scores[number].test
                for name, site in state.sites.items()
                if number in site.scores
            },
        )
        for number, version in state.versions.items()
    ]
    simulated = [site.name for site in state.scenario.sites if site.simulate]
    # FWT compares with models trained at one site alone, and a run has none.
    return Results(versions, sites, Summary(**whole, fwt=None, partial=partial), simulated)


def dice_at(state: State, site: str, version: int | None) -> float | None:
    scored = state.sites[site].scores.get(version or 0)
    return mean_of_measured(scored.test.values()) if scored else None


def forgetting_at(state: State, site: str, version: int) -> float | None:
    """The drop from the best earlier value since the site's visit. Negative is a gain."""
    earlier = state.ancestry(version)[:-1]
    start = next((index for index, it in enumerate(earlier) if it.site == site), len(earlier))
    values = [dice_at(state, site, it.version) for it in earlier[start:]]
    best = max((value for value in values if value is not None), default=None)
    return _difference(best, dice_at(state, site, version))


def _difference(first: float | None, second: float | None) -> float | None:
    return None if first is None or second is None else first - second
