"""Arguments that several commands take."""

from datetime import date
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

Run = Annotated[Path, Argument(help="A run's folder.", show_default=False)]
Scenario = Annotated[str, Argument(help="A YAML file, or the name of a shipped scenario.")]
Overrides = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Override a key, such as training.steps=100."),
]
Device = Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")]
Site = Annotated[str, Option(help="The site's name.")]
Reason = Annotated[str, Option(help="Why. It goes into the record.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Images = Annotated[list[Path], Argument(help="Files, folders of them, or DICOM folders.")]
Masks = Annotated[Path, Option(help="The folder for the masks.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier masks.")]
DicomSeg = Annotated[bool, Option("--dicom-seg", help="Write DICOM SEG.")]
Force = Annotated[bool, Option("--force", help="Write a mask for a refused scan too.")]
Corrected = Annotated[
    Path | None, Option(metavar="FOLDER", help="Corrected masks, named as the predicted ones.")
]
PerScan = Annotated[bool, Option("--csv", help="Print a row per scan.")]
Sheet = Annotated[
    Path | None, Option(metavar="FOLDER", help="Draw the scans with their masks there.")
]
Date = date | None


def date_option(text: str) -> Any:
    return Option(parser=_date, metavar="DATE", help=text)


def _date(text: str) -> date:
    try:
        return date.fromisoformat(text.strip())
    except ValueError:
        raise BadParameter(f"{text!r} is not a date. Write it like 2024-01-15.") from None
