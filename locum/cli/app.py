"""The list of commands, and how their failures reach the user."""

import errno
import sys
from collections.abc import Callable
from typing import Annotated

import typer
import typer.core

from locum import __version__
from locum.cli import auditing, deploying, hospital, serving, training, viewing
from locum.support.errors import RunError, UserError, printable

# Typer escapes its help for Rich whenever that is installed, and would print "\[required]".
typer.core.HAS_RICH = False

MOST_PROBLEMS_SHOWN = 200
INTERRUPTED = 130
NOTHING_LOST = "Nothing on record is lost, and the same command resumes."

GROUPS: dict[str, tuple[str, list[Callable[..., None]]]] = {
    "audit": (
        "Check, read or hand over the record.",
        [auditing.verify, auditing.log, auditing.export, auditing.key, auditing.trust],
    ),
    "deploy": (
        "The coordinator's side of a real deployment.",
        [
            deploying.init,
            deploying.up,
            deploying.status,
            deploying.down,
            deploying.compose,
            deploying.amend,
            deploying.add,
            deploying.revoke,
            deploying.visit,
        ],
    ),
    "site": (
        "A hospital's side of a real deployment.",
        [
            hospital.check,
            hospital.start,
            hospital.stop,
            hospital.compose,
            hospital.key,
            hospital.predict,
            hospital.monitor,
            hospital.cases,
            hospital.log,
        ],
    ),
}

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

for command in (
    *(training.init, training.check, training.run, training.compare),
    *(
        viewing.status,
        viewing.results,
        viewing.report,
        viewing.card,
        viewing.figures,
        viewing.ui,
        viewing.sync,
    ),
    *(serving.predict, serving.monitor, serving.cases),
    *(serving.rollback, serving.release, serving.approve, serving.recall),
    *(training.generate, training.scenarios, training.methods, training.schema, training.download),
):
    app.command()(command)
for name, (text, commands) in GROUPS.items():
    group = typer.Typer(no_args_is_help=True, help=text)
    for command in commands:
        group.command()(command)
    app.add_typer(group, name=name)


@app.callback(invoke_without_command=True)
def _about(
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    """Continual learning for medical segmentation across sites. Try: locum run demo"""
    if version:
        print(f"locum {__version__}")
        raise typer.Exit


def main(arguments: list[str] | None = None) -> None:
    try:
        app(arguments, prog_name="locum")
    except SystemExit as stop:
        if stop.code == INTERRUPTED:
            print(f"\nInterrupted. {NOTHING_LOST}", file=sys.stderr)
        raise
    except UserError as error:
        lines = [f"error: {printable(problem)}" for problem in error.problems[:MOST_PROBLEMS_SHOWN]]
        more = len(error.problems) - len(lines)
        if more > 0:
            lines.append(f"...and {more} more.")
        print(*lines, sep="\n", file=sys.stderr)
        sys.exit(2)
    except RunError as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        sys.exit(1)
    except MemoryError:
        print(f"error: There is too little memory. Free some. {NOTHING_LOST}", file=sys.stderr)
        sys.exit(1)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        remedy = (
            f"Free some. {NOTHING_LOST}"
            if error.errno == errno.ENOSPC
            else "Fix that and try again."
        )
        print(f"error: {place}{error.strerror or error}. {remedy}", file=sys.stderr)
        sys.exit(1)
