"""Tests between a study's methods, patient by patient. Only aggregates are stored."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from statistics import fmean

import numpy as np

from locum.audit.ledger import Ledger
from locum.audit.study import TESTS_FILE, PairedTest, PairedTests, StudyIndex
from locum.clients.evidence import CaseScores
from locum.clients.folder import SiteFolder
from locum.imaging.geometry import Array
from locum.metrics.intervals import Tested, holm, paired_test
from locum.views.comparison import (
    FEW_PATIENTS,
    FEWEST_TRAININGS,
    Outcome,
    compare_runs,
    paired_runs,
)

Dice = dict[tuple[str, str], float]
"""By site and patient."""


def write_tests(study: Path) -> None:
    comparison = compare_runs(study)
    trials = {trial.run: trial for trial in StudyIndex.open(study).trials}

    @cache
    def dice_in(run: str) -> Dice:
        return _final_dice(trials[run].folder(study), trials[run].sites_folder(study))

    def runs_of(entrant: str) -> list[Outcome]:
        return [run for run in comparison.runs if run.entrant == entrant]

    found = {}
    for pair in comparison.pairs:
        runs = paired_runs(runs_of(pair.first), runs_of(pair.second))
        if test := _test(
            [(ours.training, dice_in(ours.run), dice_in(theirs.run)) for ours, theirs in runs]
        ):
            found[pair] = test
    adjusted = holm([tested.p for _, tested in found.values()])
    tests = (
        PairedTest(
            first=pair.first, second=pair.second, patients=patients, interval=tested.interval, p=p
        )
        for (pair, (patients, tested)), p in zip(found.items(), adjusted, strict=True)
    )
    finished = tuple(run.run for run in comparison.runs)
    PairedTests(runs=finished, tests=tuple(tests)).write(study / TESTS_FILE)


def _test(runs: Sequence[tuple[object, Dice, Dice]]) -> tuple[int, Tested] | None:
    """Returns the number of patients and the test, or None if there is too little for one."""
    by_patient, by_training = defaultdict(list), defaultdict(list)
    for training, ours, theirs in runs:
        if leads := {key: ours[key] - theirs[key] for key in ours if key in theirs}:
            by_training[training].append(fmean(map(np.mean, _by_site(leads))))
            for key, lead in leads.items():
                by_patient[key].append(lead)
    sites = _by_site({key: fmean(leads) for key, leads in by_patient.items()})
    if (
        len(by_training) < FEWEST_TRAININGS
        or len(by_patient) < FEW_PATIENTS
        or min(map(len, sites)) < 2
    ):
        return None
    return len(by_patient), paired_test(sites, list(map(fmean, by_training.values())))


def _by_site(values: Dice) -> list[Array]:
    sites = dict.fromkeys(site for site, _ in values)
    return [np.array([values[key] for key in values if key[0] == site]) for site in sites]


def _final_dice(run: Path, common: Path) -> Dice:
    """Returns each test patient's Dice with the travelling model, at the sites that train."""
    state = Ledger.open(run).state
    assert state.newest
    scores: dict[tuple[str, str], list[float]] = defaultdict(list)
    for name in state.trainers():
        scored = state.sites[name].scores.get(state.newest.version)
        key = scored.evidence.key if scored and scored.evidence else None
        if key and (path := SiteFolder.in_run(run, name, common).case_scores(key)).exists():
            for case in CaseScores.read(path).cases:
                if case.subset == "test":
                    scores[name, case.patient] += [label.dice for label in case.labels.values()]
    return {key: fmean(values) for key, values in scores.items() if values}
