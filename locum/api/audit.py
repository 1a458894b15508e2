"""Check a run's record, and hand it over."""

import hashlib
import json
import shutil
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory

from locum.audit import keys, verification
from locum.audit.ledger import Ledger
from locum.audit.model_store import ModelStore
from locum.audit.verification import KEYS_NAME, SEAL_NAME, SUMMARY_NAME, Seal, Verified
from locum.support.files import refuse_unless_empty
from locum.views.html.model_card import change_record, model_card
from locum.views.html.run_page import run_page
from locum.views.mlflow.opening import view_of
from locum.views.mlflow.tracking import DATABASE, cause_of, team_server
from locum.views.results import results_of
from locum.views.status import status_of
from locum.views.text.log import log_text
from locum.views.text.results import results_csv

GUIDE = f"""This folder is the record of a Locum run. Open {SUMMARY_NAME} to read it.
changes.html lists every change and decision, and each version has a model card.

To check it, install Locum and ask the sender for their key by another route than this folder.
The copy in {KEYS_NAME} is only there to compare with. Then, in this folder:

  locum audit verify . --key KEY
  locum status . --at 2024-06-01     which model served each site on a day
  locum audit log . --site NAME"""


def verify(run: Path, *, trust: Sequence[str] = (), head: str | None = None) -> Verified:
    """Verify a run's record. `trust` names public keys, each by a PEM file or by its digits."""
    public_keys = [key for given in trust for key in keys.public_keys_in(given)]
    return verification.verify(run, public_keys=public_keys, head=head)


def mlflow_differences(run: Path) -> list[str] | None:
    """Returns how MLflow differs from the ledger, or None if there is no MLflow view to compare.

    Nothing is repaired.
    """
    if (run / SEAL_NAME).exists() or not (team_server() or (run / DATABASE).exists()):
        return None
    try:
        return view_of(run, repairs=False).differences()
    except Exception as error:  # MLflow is a view, and none of its faults is the record's.
        return [f"it cannot be read: {cause_of(error)}"]


def public_key() -> tuple[str, str]:
    """Returns this user's public key, as PEM and as digits."""
    public = keys.Signer().public
    return keys.as_pem(public).decode(), public


def export(run: Path, out: Path) -> Seal:
    """Export the ledger, models and readable summaries, but nothing of `sites/` or `shared/`."""
    refuse_unless_empty(out)
    ledger = Ledger.open(run)
    signer = keys.Signer()
    out.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".", dir=out.parent) as scratch:
        bundle = Path(scratch, "bundle")
        bundle.mkdir()
        with ledger.unchanging():
            verified = verification.verify(run)
            shutil.copyfile(ledger.path, bundle / ledger.path.name)
        for model in ledger.state.models:
            ModelStore(bundle).put(ModelStore(run).get(model))
        texts = {
            "README.txt": GUIDE,
            SUMMARY_NAME: run_page(ledger, verified, phantoms=False, previews=False),
            "changes.html": change_record(ledger),
            **{
                f"card-{number}.html": model_card(ledger, number)
                for number in ledger.state.versions
            },
            "log.txt": log_text(ledger.entries),
            "status.json": json.dumps(asdict(status_of(ledger.state)), indent=2),
            "results.csv": results_csv(results_of(ledger.state)),
        }
        files = {name: f"{text}\n".encode() for name, text in texts.items()}
        files[KEYS_NAME] = b"".join(
            map(keys.as_pem, dict.fromkeys([*verified.signers, signer.public]))
        )
        seal = Seal(
            entries=len(ledger.entries),
            head=ledger.entries[-1].hash,
            files={name: hashlib.sha256(content).hexdigest() for name, content in files.items()},
            signer=signer.public,
        )
        seal = seal.model_copy(update={"signature": signer.sign(seal.digest)})
        for name, content in {**files, SEAL_NAME: seal.model_dump_json(indent=1).encode()}.items():
            (bundle / name).write_bytes(content)
        if out.exists():
            out.rmdir()
        bundle.rename(out)
    return seal
