"""Which trials a study holds after another `compare`, and the settings that tell them apart."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from locum.audit.facts import RunStarted
from locum.audit.ledger import Ledger
from locum.audit.study import StudyIndex, Trial
from locum.scenario.timeline import arrivals
from locum.support.files import digest_of
from locum.views.comparison import outcome_of

SECTIONS = {"labels", "overlapping", "method", "training", "plan", "gate", "analysis", "split_seed"}
# These keys of a site affect no model, or change with the order of the sites.
IGNORED_SITE_KEYS = {"name", "title", "shares", "joins", "leaves"}


def finished_trials(folder: Path) -> list[Trial]:
    """Finds the finished trials, even of format 1, whose index listed only the latest command's."""
    listed = StudyIndex.open(folder).trials if StudyIndex.is_in(folder) else ()
    known = {trial.run: trial for trial in listed}
    found = []
    for path in sorted(folder.glob("runs/*/")):
        ledger = Ledger(path)
        trial = known.get(path.name)
        if ledger.entries and ledger.entries[0].format == 1:
            trial = _of_format_1(ledger, trial.setting if trial else {})
        if trial and ledger.entries and outcome_of(trial, ledger.state):
            found.append(trial)
    return found


def joined(folder: Path, earlier: Sequence[Trial], wanted: Sequence[Trial]) -> tuple[Trial, ...]:
    """Merges the two lists, and gives each trial every setting in which the trials differ."""
    ledgers = {trial.run: Ledger(trial.folder(folder)) for trial in (*earlier, *wanted)}
    settings = {trial.run: settings_of(trial, ledgers[trial.run]) for trial in (*earlier, *wanted)}
    # Of two runs that train the same models, the one with more baselines has more figures.
    candidates = sorted(
        [*earlier, *wanted], key=lambda trial: len(ledgers[trial.run].state.scenario.baselines)
    )
    trials = {
        (trial.method, trial.order, trial.seed, trial.fold, digest_of(settings[trial.run])): trial
        for trial in candidates
    }.values()

    values: dict[tuple[str, str], set[str]] = defaultdict(set)
    as_typed: dict[tuple[str, str, str | None], str] = {}
    for trial in candidates:
        for key, value in settings[trial.run].items():
            values[_scope(trial, key), key].add(value)
        for key, text in trial.setting.items():
            as_typed.setdefault((trial.method, key, settings[trial.run].get(key)), text)
    gridded = {(method, key) for method, key, _ in as_typed}

    def named(trial: Trial) -> Trial:
        distinguishing = {
            key: as_typed.get((trial.method, key, value), value)
            for key, value in settings[trial.run].items()
            if len(values[_scope(trial, key), key]) > 1 or (trial.method, key) in gridded
        }
        return trial.model_copy(update={"setting": trial.setting | distinguishing})

    return tuple(map(named, trials))


def settings_of(trial: Trial, ledger: Ledger) -> dict[str, str]:
    """Returns all that shapes a trial except its method's name, order and seed, by `--set` key."""
    scenario = ledger.state.scenario
    started = ledger.entries[0].fact
    assert isinstance(started, RunStarted)
    content = scenario.model_dump(mode="json", include=SECTIONS)
    del content["method"]["name"]
    content["sites"] = {
        site.name: site.model_dump(mode="json", exclude=IGNORED_SITE_KEYS)
        for site in scenario.sites
    }
    content["events"] = digest_of([event.model_dump() for event in scenario.events])[:8]
    content["start_from"] = ledger.state.origin.model[:8] if ledger.state.origin else None
    content["folds"] = None
    content["planned_from"] = ledger.state.planned.site if ledger.state.planned else None
    return dict(_dotted(content)) | trial.inputs | {"locum": started.locum}


def _dotted(content: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in content.items():
        if isinstance(value, dict):
            yield from _dotted(value, f"{prefix}{key}.")
        elif value is None:
            yield prefix + key, "default"
        else:
            yield prefix + key, value if isinstance(value, str) else json.dumps(value)


def _scope(trial: Trial, key: str) -> str:
    """A method's own settings are compared only among its own trials."""
    return trial.method if key.startswith("method.") else ""


def _of_format_1(ledger: Ledger, setting: dict[str, str]) -> Trial:
    scenario = ledger.state.scenario
    data = {name: site.holdings.digest for name, site in ledger.state.sites.items()}
    return Trial(
        method=scenario.method.name,
        setting=setting,
        order=tuple(site.name for site in arrivals(scenario) if site.trains),
        seed=scenario.seed,
        run=ledger.run.name,
        inputs={"data": digest_of(data)[:8]},
    )
