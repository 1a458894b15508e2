"""Commands that lead from data to a trained run."""

import json
import shlex
from datetime import date
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from locum.cli import options
from locum.support.errors import printable


def init(
    folders: Annotated[list[Path], Argument(help="One folder or CSV manifest per site, in order.")],
    out: Annotated[Path, Option(help="The file to write.")] = Path("scenario.yaml"),
    add: Annotated[bool, Option("--add", help="Add the sites to the file, which exists.")] = False,
) -> None:
    """Write a scenario for your data folders, or add them to one."""
    from locum.authoring.init import init

    for note in init(folders, out=out, add=add):
        print(printable(note))
    file = shlex.quote(str(out))
    print(f"\nWrote {out}. Next:\n  locum check {file}\n  locum run {file}")


def check(
    scenario: options.Scenario,
    overrides: options.Overrides = None,
    sheet: options.Sheet = None,
    device: options.Device = "auto",
) -> None:
    """Check every site and show the plan, without training."""
    from locum.api.check import check
    from locum.cli.check_text import check_text

    print(check_text(check(scenario, overrides=overrides or (), sheet=sheet, device=device)))


def run(
    scenario: options.Scenario,
    out: Annotated[Path | None, Option(help="The run's folder. By default runs/NAME.")] = None,
    overrides: options.Overrides = None,
    until: Annotated[options.Date, options.date_option("Stop after this simulated day.")] = None,
    repeat: Annotated[
        list[str] | None,
        Option(metavar="SITE", help="Make a lost visit again, or all. Repeatable."),
    ] = None,
    runtime: Annotated[Literal["local", "ray"], Option(help="Ray scores side by side.")] = "local",
    device: options.Device = "auto",
) -> None:
    """Run a scenario. The same command resumes it, or takes in new sites and events."""
    from locum.api import record
    from locum.api.run import run
    from locum.audit.store import REPORT_FILE
    from locum.views.text.results import results_text
    from locum.views.text.status import status_text

    folder = run(
        scenario,
        out=out,
        overrides=overrides or (),
        until=until,
        repeat=repeat or (),
        runtime=runtime,
        device=device,
    )
    status = record.status(folder)
    quoted = shlex.quote(str(folder))
    print(f"\n{results_text(record.results(folder))}\n\n{status_text(status, run=folder)}")
    print(f"\nOpen {folder / REPORT_FILE} in a browser. Next:")
    print(f"  locum ui {quoted}")
    if serving := [name for name, site in status.sites.items() if site.version]:
        print(f"  locum predict {quoted} IMAGE --site {serving[0]} --out masks")
    elif all(site.refused for site in status.sites.values()):
        print(
            "  No gate has passed a version. Try a new run with more training.steps, or more cases."
        )
    worse = [
        (name, site.decline)
        for name, site in status.sites.items()
        if site.decline and not site.decline.is_recalled
    ]
    moved = [
        name for name, site in status.sites.items() if site.earlier_versions and not site.pinned
    ]
    if worse:
        name, decline = worse[0]
        to = decline.earlier_version
        print(f"  locum rollback {quoted} --site {name} --to {to} --reason 'WHY'")
    elif moved:
        print(f"  locum rollback {quoted} --site {moved[0]} --reason 'WHY'")
    if waiting := [name for name, site in status.sites.items() if site.awaiting_approval]:
        name = waiting[0]
        version = status.sites[name].awaiting_approval[-1]
        print(f"  locum approve {quoted} --site {name} --version {version} --reason 'WHY'")
    print(f"  locum audit verify {quoted}")


def compare(
    scenario: options.Scenario,
    methods: Annotated[
        list[str] | None,
        Option(metavar="A,B", help="By default, all that the sites' consent allows."),
    ] = None,
    grid: Annotated[
        list[str] | None,
        Option(metavar="KEY=A,B", help="Settings to try, such as ewc.strength=1e3,1e5."),
    ] = None,
    orders: Annotated[
        list[str] | None,
        Option(metavar="ORDER", help="listed, reversed, all, or sites like b,a,c. Repeatable."),
    ] = None,
    seeds: Annotated[int, Option(min=1, help="How many, counting up from the scenario's.")] = 1,
    folds: Annotated[int | None, Option(min=2, help="Cross-validate over so many folds.")] = None,
    out: Annotated[Path | None, Option(help="The folder. By default runs/NAME-study.")] = None,
    overrides: options.Overrides = None,
    runtime: Annotated[Literal["local", "ray"], Option(help="Ray runs side by side.")] = "local",
    device: options.Device = "auto",
) -> None:
    """Compare methods over settings, orders and seeds. The same command resumes."""
    from locum.audit.store import REPORT_FILE
    from locum.studies.compare import compare
    from locum.views.text.comparison import comparison_text

    folder, comparison = compare(
        scenario,
        methods=[name for given in methods or () for name in given.replace(",", " ").split()],
        grid=grid or (),
        orders=orders or (),
        seeds=seeds,
        folds=folds,
        out=out,
        overrides=overrides or (),
        runtime=runtime,
        device=device,
    )
    print(f"\n{comparison_text(comparison)}\n")
    print(f"Open {folder / REPORT_FILE} in a browser. CSV and LaTeX are beside it. Next:")
    print(f"  locum ui {shlex.quote(str(folder))}")


def generate(
    sites: Annotated[int, Option(min=1, max=1000, help="How many join.")] = 30,
    years: Annotated[float, Option(min=0, max=100, help="Over how long.")] = 3,
    start: Annotated[options.Date, options.date_option("By default 2025-01-01.")] = None,
    seed: int = 0,
    like: Annotated[str, Option(help="The scenario whose labels and data to use.")] = "demo",
    out: Annotated[Path, Option(help="The file to write.")] = Path("what-if.yaml"),
) -> None:
    """Write a scenario with random arrivals, outages, new scanners and departures."""
    from locum.authoring.generate import generate

    first = start or date(2025, 1, 1)
    events = generate(out, sites=sites, years=years, start=first, seed=seed, like=like)
    print(f"Wrote {out}, with {sites} simulated sites and {events} events. Next:")
    print(f"  locum run {shlex.quote(str(out))}")


def scenarios(
    name: Annotated[str | None, Argument(help="Copy this one, to edit it.")] = None,
    out: Annotated[Path, Option(help="The folder to copy to.")] = Path(),
) -> None:
    """List the shipped scenarios, or copy one."""
    from locum.authoring import catalogue
    from locum.support.tables import table

    if name:
        print(*(f"Wrote {path}" for path in catalogue.copy_scenario(name, out)), sep="\n")
    else:
        print(table(catalogue.scenarios().items()))


def methods() -> None:
    """List the installed methods."""
    from locum.authoring import catalogue
    from locum.support.tables import table

    print(table(catalogue.methods().items()))


def schema() -> None:
    """Print the scenario's JSON Schema, with the installed methods' settings."""
    from locum.authoring.schema import schema

    print(json.dumps(schema(), indent=1))


def download(
    name: Annotated[str, Argument(help="A task, such as hippocampus or Task05_Prostate.")],
    out: Annotated[Path, Option(envvar="LOCUM_DATA", help="The folder to put it in.")] = Path(),
    mirror: Annotated[str | None, Option(help="An address that holds the same archives.")] = None,
) -> None:
    """Fetch a task of the Medical Segmentation Decathlon."""
    from locum.authoring.download import download

    folder = download(name, out=out, mirror=mirror)
    print(f"Wrote {folder}; its checksum is right. Next:\n  locum init {shlex.quote(str(folder))}")
