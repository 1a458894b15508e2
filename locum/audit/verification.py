"""Checks that a ledger is the one that was written, as far as a trusted key or head can show."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from locum.audit import facts, keys
from locum.audit.ledger import Ledger
from locum.audit.model_store import ModelStore
from locum.audit.stored import Stored
from locum.support.errors import RunError, UserError, listing
from locum.support.files import digest_of

SEAL_NAME = "seal.json"
SUMMARY_NAME = "summary.html"
KEYS_NAME = "public-key.pem"


class Seal(Stored):
    """An export's signed head, with which a public key alone shows if the ledger was cut short."""

    entries: int
    head: str
    files: dict[str, str]
    """The SHA-256 of each file that is made from the ledger."""
    signer: str
    signature: str = ""

    @property
    def digest(self) -> str:
        return digest_of(self.model_dump(exclude={"signature"}))


@dataclass(frozen=True)
class Verified:
    entries: int
    models: int
    head: str
    """The last entry's hash."""
    signers: list[str]
    trusted: bool
    """A trusted key has signed every entry. Otherwise they are only consistent."""
    complete: bool
    """A trusted head shows that the end was not cut off."""
    sealed: list[str]
    """In an export, the other files that were checked."""
    inherited: tuple[str, ...] = ()
    """The keys that signed before this machine first did, and that no one has trusted."""

    @property
    def findings(self) -> list[str]:
        counts = f"{self.entries} entries and {self.models} models"
        if self.inherited:
            return [
                f"{counts} are consistent. The first entries are signed by a key that you have",
                f"not trusted: {listing(self.inherited)}. If you know its owner, record that with",
                "`locum audit trust`.",
            ]
        if not self.trusted:
            return [
                f"{counts} are consistent. Only consistency was checked: with no key or head to",
                "trust, the whole ledger could have been rewritten. Give --key or --head.",
            ]
        lines = [f"{counts} are intact, and signed by a trusted key."]
        if not self.complete:
            lines.append("Entries could have been cut off its end. Only --head can show that.")
        return lines


def verify(run: Path, *, public_keys: Sequence[str] = (), head: str | None = None) -> Verified:
    """Check every entry and model file of a run.

    `public_keys` replaces this machine's own key, and `head` replaces the heads that it kept.
    """
    ledger = Ledger.open(run, every_signature=True)
    entries, state = ledger.entries, ledger.state
    if ledger.torn_line:
        raise RunError(
            f"{ledger.path}: entry {len(entries) + 1} is unfinished. If a run crashed, resume it: "
            "that sets the line aside and records the repair."
        )
    seal = _checked_seal(ledger)
    roots = set(public_keys) or ({keys.Signer().public} if keys.key_path().exists() else set())
    if head and not public_keys:
        roots.add(entries[0].signer)  # The head fixes the first entry, and so whose run it is.
    trusted = _trusted_keys(roots, entries)
    head = head or (seal.head if seal and seal.signer in trusted else None)
    anchor = _index_of(head, ledger) if head else _known_head(ledger)
    signers = list(dict.fromkeys(entry.signer for entry in entries))
    # A run that came from another machine has a past that this one cannot judge.
    past = [] if public_keys else list(takewhile(lambda old: old.signer not in trusted, entries))
    for entry in entries[len(past) :]:
        if entry.signer not in trusted:
            raise RunError(
                f"{ledger.path}: entry {entry.index} is signed by the unknown key {entry.signer}. "
                "If you know its owner, give every signer's key with --key, or record your trust "
                "with `locum audit trust`."
            )
    for model in state.models:
        ModelStore(run).get(model)
    others = [] if head or keys.heads_at(run) else keys.heads_of(entries[0].hash)
    complete = bool(anchor) and all(map(ledger.holds, others))
    is_all_unknown = len(past) == len(entries)
    is_sealed = seal and (seal.signer in trusted or is_all_unknown)
    return Verified(
        entries=len(entries),
        models=len(state.models),
        head=entries[-1].hash,
        signers=signers,
        trusted=not past,
        complete=complete,
        sealed=sorted(seal.files) if seal and is_sealed else [],
        inherited=() if is_all_unknown else tuple(dict.fromkeys(entry.signer for entry in past)),
    )


def _trusted_keys(roots: set[str], entries: Sequence[facts.Entry]) -> set[str]:
    """Return the roots, and every key that a trusted signer has named in the ledger."""
    grants = [
        (entry.signer, entry.fact.key)
        for entry in entries
        if isinstance(entry.fact, facts.KeyTrusted)
    ]
    trusted = set(roots)
    while granted := {key for signer, key in grants if signer in trusted} - trusted:
        trusted |= granted
    return trusted


def _index_of(head: str, ledger: Ledger) -> int:
    for entry in ledger.entries:
        if entry.hash == head.strip().lower():
            return entry.index
    raise RunError(
        f"{ledger.path}: has no entry with the hash {head}, so it was rewritten, or cut short "
        f"at entry {len(ledger.entries) + 1}."
    )


def _known_head(ledger: Ledger) -> int:
    """Return the index of the head that this machine kept, or 0 if it kept none."""
    heads = keys.heads_at(ledger.run) or keys.heads_of(ledger.entries[0].hash)
    ledger.refresh()  # A run that is going may have moved its head on.
    if not heads or any(map(ledger.holds, heads)):
        return max((head.index for head in heads if ledger.holds(head)), default=0)
    head = min(heads, key=lambda kept: kept.index)
    own = keys.Signer().public
    if head.run != ledger.entries[0].hash:
        index, cause = 1, "is not the one that was written here"
    elif head.index > len(ledger.entries) and ledger.entries[-1].signer == own:
        index, cause = len(ledger.entries) + 1, "is missing"
    else:
        ours = [entry.index for entry in ledger.entries[: head.index - 1] if entry.signer == own]
        index, cause = max(ours, default=0) + 1, "is not the one that was written"
    raise RunError(
        f"{ledger.path}: entry {index} {cause}. This machine signed {head.index} entries in "
        f"{head.folder}, so the ledger was cut short or rewritten, or is an older copy. To check "
        "an older copy, give the head that was noted for it with --head."
    )


def _checked_seal(ledger: Ledger) -> Seal | None:
    if not (path := ledger.run / SEAL_NAME).exists():
        is_export = any((ledger.run / name).exists() for name in (SUMMARY_NAME, KEYS_NAME))
        if is_export and not (ledger.run / "sites").exists():
            raise RunError(f"{path}: is missing from this export. Ask for the bundle again.")
        return None
    try:
        seal = Seal.read(path, "Ask for the bundle again")
    except UserError as error:
        raise RunError(str(error)) from None
    if not keys.is_signed(seal.digest, seal.signature, seal.signer):
        raise RunError(f"{path}: was changed after it was signed. Ask for the bundle again.")
    _index_of(seal.head, ledger)
    for name, digest in seal.files.items():
        file = ledger.run / Path(name).name
        if not file.is_file() or hashlib.sha256(file.read_bytes()).hexdigest() != digest:
            raise RunError(f"{file}: is not as it was exported. Ask for the bundle again.")
    return seal
