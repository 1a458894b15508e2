"""Commands that check, read and hand over the record."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from locum.cli import options
from locum.support.errors import listing, printable

MOST_DIFFERENCES_SHOWN = 20


def verify(
    run: options.Run,
    key: Annotated[
        list[str] | None,
        Option(help="Trust only this public key: a PEM file or 64 digits. Repeatable."),
    ] = None,
    head: Annotated[str | None, Option(help="A head noted earlier, which must be there.")] = None,
) -> None:
    """Check the ledger's chain and signatures, every model file, and MLflow."""
    from locum.api import audit

    found = audit.verify(run, trust=key or (), head=head)
    print(*found.findings, sep="\n")
    key_files = (Path(given) for given in key or () if Path(given).exists())
    if any(file.resolve().is_relative_to(run.resolve()) for file in key_files):
        print("That key came in the same folder, so it proves nothing. Ask its owner for it.")
    print(f"Checked: {listing(['the ledger', 'its models', *found.sealed])}. No other file.")
    print(f"Head: {found.head}", *(f"Signer: {signer}" for signer in found.signers), sep="\n")
    differences = audit.mlflow_differences(run)
    if differences == []:
        print("MLflow agrees with the ledger.")
    elif differences:
        print(
            f"MLflow differs from the ledger in {len(differences)} ways; `locum sync` restores it:"
        )
        for difference in differences[:MOST_DIFFERENCES_SHOWN]:
            print(f"  {printable(difference)}")


def log(
    run: options.Run,
    site: Annotated[str | None, Option(help="Only what concerns this site.")] = None,
    version: Annotated[int | None, Option(help="Only what concerns this version.")] = None,
    since: Annotated[
        options.Date, options.date_option("From this day on, by the run's clock.")
    ] = None,
    until: Annotated[options.Date, options.date_option("Up to and with this day.")] = None,
    as_json: options.Json = False,
) -> None:
    """Read the record."""
    from locum.api import record
    from locum.views.text.log import log_text

    entries = record.log(run, site=site, version=version, since=since, until=until)
    if as_json:
        print("[" + ",\n ".join(entry.model_dump_json() for entry in entries) + "]")
    else:
        print(log_text(entries))


def export(
    run: options.Run,
    out: Annotated[Path | None, Option(help="The folder. By default NAME-audit.")] = None,
) -> None:
    """Write a bundle that verifies anywhere with only the public key."""
    from locum.api import audit

    out = out or Path(f"{run.resolve().name}-audit")
    seal = audit.export(run, out)
    print(f"Wrote {out}, with {seal.entries} entries. Send your key by another route than it:")
    print(f"  locum audit verify {shlex.quote(str(out))} --key {seal.signer}")


def key() -> None:
    """Print the public key that this user signs with."""
    from locum.api import audit

    pem, digits = audit.public_key()
    print(pem, end="")
    print(f"As digits: {digits}", file=sys.stderr)


def trust(
    run: options.Run,
    key: Annotated[str, Option(help="Another signer's public key: a PEM file or 64 digits.")],
    reason: options.Reason,
) -> None:
    """Record that you trust another signer of this run, such as a colleague."""
    from locum.api import interventions

    for public in interventions.trust(run, key=key, reason=reason):
        print(f"In this run, whoever trusts your key now trusts {public} too.")
