"""Run a study: several methods and settings, each over the same site orders and seeds."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

from locum import __version__
from locum.audit import facts
from locum.audit.ledger import Ledger
from locum.audit.recorded_scenario import public
from locum.audit.store import REPORT_FILE
from locum.audit.study import StudyIndex, Trial, fold_folder
from locum.learning.device import Device
from locum.methods.registry import METHODS, make_method
from locum.methods.scenario import load, missing_consent
from locum.networks.registry import NETWORKS
from locum.scenario import study as design
from locum.scenario.schema import MethodChoice, Scenario
from locum.server.origin import Start, record, start_of
from locum.sim.cluster import cluster
from locum.sim.output import claimed
from locum.sim.preflight import Preflight, plan_and_start, preflight
from locum.sim.runtimes import Runtime, run_apps
from locum.studies import reuse
from locum.studies.statistics import write_tests
from locum.support.errors import Problems, RunError, UserError, listing, suggestion
from locum.support.files import digest_of, write_durably
from locum.support.progress import say
from locum.views.comparison import Comparison, compare_runs
from locum.views.html.study_page import study_page
from locum.views.mlflow.follower import following
from locum.views.text.comparison import comparison_files
from locum.views.trials import finished_trials, joined


@dataclass(frozen=True)
class _Entrant:
    """A method with one setting from the grid, and the scenario that results."""

    setting: design.Setting
    scenario: Scenario


@dataclass(frozen=True)
class _Split:
    """The sites' cases as one fold divides them, and each entrant's plan for them."""

    fold: int | None
    found: Preflight
    plans: list[tuple[facts.PlanFixed | None, Start | None]]


def compare(
    scenario: str | Path,
    *,
    methods: Sequence[str] = (),
    grid: Sequence[str] = (),
    orders: Sequence[str] = (),
    seeds: int = 1,
    folds: int | None = None,
    out: Path | None = None,
    overrides: Sequence[str] = (),
    runtime: Runtime = "local",
    device: str = "auto",
) -> tuple[Path, Comparison]:
    """Run a study, and return its folder and the comparison.

    By default it takes every method that the sites allow.
    """
    if seeds < 1:
        raise UserError(f"seeds: is {seeds}. Give at least 1.")
    if folds is not None and folds < 2:
        raise UserError(f"folds: is {folds}. Give at least 2.")
    base = load(scenario, overrides)
    Device.choose(device)
    folder = out or Path("runs", f"{base.name}-study")
    names = _methods(base, methods)
    entrants = list(_entrants(scenario, base, names, design.grid_of(grid, names), overrides))
    sequences = design.orders_of(base, orders)
    design.refuse_too_many(len(entrants) * len(sequences) * seeds * (folds or 1))
    Problems(
        problem for entrant in entrants for problem in missing_consent(entrant.scenario)
    ).raise_if_any()
    workers = cluster(device) if runtime == "ray" else nullcontext(map)
    with claimed(folder, is_study=True), workers as map_runs:
        earlier = finished_trials(folder)
        if "independent" in {*names, *(trial.method for trial in earlier)}:
            entrants = [_with_independent(entrant) for entrant in entrants]
        splits = list(_splits(folder, entrants, folds))
        data = [
            inventory.digest for split in splits for inventory in split.found.inventories.values()
        ]
        inputs = {"data": digest_of(data)[:8], "folds": str(folds)} if folds else {}
        trials = [
            _start(folder, entrant, order, base.seed + seed, *planned, split, inputs)
            for split, seed, order in product(splits, range(seeds), sequences)
            for entrant, planned in zip(entrants, split.plans, strict=True)
        ]
        StudyIndex(name=base.name, trials=joined(folder, earlier, trials)).save(folder)
        failures = []
        with following(folder):
            outcomes = map_runs(partial(_finish, study=folder.resolve(), device=device), trials)
            for done, (trial, failure) in enumerate(zip(trials, outcomes, strict=True), start=1):
                name = f"{trial.entrant}, seed {trial.seed}, {' > '.join(trial.order)}"
                name += f", fold {trial.fold}" if trial.fold else ""
                say(f"[{done}/{len(trials)}] {name}: {failure or 'done'}")
                if failure:
                    failures.append(f"{name}: {failure}")
        write_tests(folder)
        comparison = compare_runs(folder)
        for name, text in comparison_files(comparison).items():
            write_durably(folder / name, f"{text}\n".encode())
        write_durably(folder / REPORT_FILE, study_page(comparison).encode())
    if failures:
        raise RunError(
            f"{len(failures)} of {len(trials)} runs failed; `locum results {folder}` shows the "
            f"others. The first was {failures[0]}"
        )
    return folder, comparison


def _methods(base: Scenario, wanted: Sequence[str]) -> list[str]:
    installed = METHODS.installed
    Problems(
        f"--methods: no method '{name}' is installed. {suggestion(name, installed)}"
        for name in wanted
        if name not in installed
    ).raise_if_any()
    if wanted:
        return list(dict.fromkeys(wanted))
    allowed = []
    for name in installed:
        scenario = base.model_copy(update={"method": MethodChoice(name=name)})
        problems = Problems(missing_consent(scenario))
        with problems.gathering():
            start_of(scenario, {})
            make_method(scenario.method).check_scenario(scenario)
        if problems and name != base.method.name:
            say(f"Leaving out {name}. {problems[0].partition('. ')[0]}.")
        else:
            allowed.append(name)
    return allowed


def _entrants(
    path: str | Path,
    base: Scenario,
    methods: Sequence[str],
    grid: design.Grid,
    overrides: Sequence[str],
) -> Iterator[_Entrant]:
    fields = {name: type(make_method(MethodChoice(name=name))).model_fields for name in methods}
    known = {f"method.{field}" for method_fields in fields.values() for field in method_fields}
    if unknown := [key for key in grid if key.startswith("method.") and key not in known]:
        raise UserError(f"--grid {unknown[0]}: no method has it. {suggestion(unknown[0], known)}")
    for name in methods:
        # The scenario's own method keeps its settings.
        chosen = [] if name == base.method.name else [f"method={name}"]
        kept = [
            override
            for override in overrides
            if override.partition("=")[0] not in ("method", "method.name")
        ]
        for setting in design.settings_for(name, fields[name], grid):
            given = [*chosen, *(kept if chosen else overrides), *map("=".join, setting.items())]
            yield _Entrant(setting, design.without_streams(load(path, given)))


def _with_independent(entrant: _Entrant) -> _Entrant:
    """Add the independent baseline: with that method in the study, forward transfer is free."""
    baselines = tuple(dict.fromkeys([*entrant.scenario.baselines, "independent"]))
    return _Entrant(entrant.setting, entrant.scenario.model_copy(update={"baselines": baselines}))


def _splits(study: Path, entrants: Sequence[_Entrant], folds: int | None) -> Iterator[_Split]:
    """Each plan is from the scenario's own first site, whatever the order.

    All are made first, so that no refusal comes after hours of training.
    """
    for fold in range(1, folds + 1) if folds else [None]:
        given = {"fold": f"{fold}/{folds}"} if fold else {}
        found = preflight(
            entrants[0].scenario.model_copy(update=given), fold_folder(study, fold, folds)
        )
        yield _Split(
            fold,
            found,
            [plan_and_start(entrant.scenario, found.inventories) for entrant in entrants],
        )


def _start(
    study: Path,
    entrant: _Entrant,
    order: design.SiteOrder,
    seed: int,
    planned: facts.PlanFixed | None,
    start: Start | None,
    split: _Split,
    of_all_folds: dict[str, str],
) -> Trial:
    """Create one trial's run, unless it exists.

    The folder is named by a hash of all its inputs, so that a change never resumes an old run.
    """
    assert planned, "The preflight has read every site."
    chosen: dict[str, object] = {"seed": seed}
    if split.fold:
        chosen["fold"] = f"{split.fold}/{of_all_folds['folds']}"
    scenario = public(design.reordered(entrant.scenario, order).model_copy(update=chosen))
    data = {name: inventory.digest for name, inventory in split.found.inventories.items()}
    inputs = {"data": digest_of(data)[:8]} | of_all_folds
    if code := METHODS.code_digest(scenario.method):
        inputs["method.code"] = code[:8]
    if code := NETWORKS.code_digest(planned.plan.network):
        inputs["network.code"] = code[:8]
    origin = start.provenance.model if start else None
    digest = digest_of([scenario.model_dump(), planned.model_dump(), inputs, origin, __version__])
    method = scenario.method.name
    trial = Trial(
        method=method,
        setting=entrant.setting,
        order=order,
        seed=seed,
        fold=split.fold,
        run=f"{method}-{digest[:12]}",
        inputs=inputs,
    )
    trial.folder(study).mkdir(parents=True, exist_ok=True)
    ledger = Ledger(trial.folder(study))
    if not ledger.entries or not ledger.state.planned:
        record(ledger, scenario, start)
        if not start:
            ledger.append(planned)
    return trial


def _finish(trial: Trial, *, study: Path, device: str) -> str | None:
    """Run a trial to its end. Returns why it failed, or None.

    It returns rather than raises, since one setting that diverges must not end a night's study.
    """
    run = trial.folder(study)
    say(f"Starting {run.name}")
    try:
        run_apps(run, device, common=trial.sites_folder(study), client=reuse.in_a_study)
    except RunError as error:
        return str(error)
    lost = Ledger.open(run).state.lost
    return f"Training diverged at {listing(lost)}." if lost else None
