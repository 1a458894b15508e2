"""The ledger, which is an append-only JSON Lines file.

Each entry holds one fact and the hash of the entry before it, and is signed.
"""

import errno
import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, date, datetime
from pathlib import Path

from locum.audit import facts, keys
from locum.audit.facts import Entry, Fact
from locum.audit.state import State
from locum.audit.store import make_patient_data_private
from locum.audit.stored import refuse_newer
from locum.support.errors import RunError, UserError, refuse_garbled_names
from locum.support.files import write_durably
from locum.support.users import current_user

FORMAT = 2
"""Earlier lines are never rewritten. Their missing fields have defaults, and `Plan` migrates."""
FILE_NAME = "ledger.jsonl"
WRITER_LOCK = ".ledger.lock"
COORDINATOR_LOCK = ".coordinator.lock"
FAILURE_FILE = ".failure"
"""Why the coordinator failed, which Flower does not pass on."""
# A line ends with its hash and signature, and the hash covers every byte before them.
SEAL = ', "hash": "{}", "signature": "{}"}}'
SEAL_LENGTH = len(SEAL.format("0" * 64, "0" * 128))


class Ledger:
    """A run's entries, and the state that they add up to.

    Reading checks the hash chain and its last signature, so no command acts on an edited record.
    """

    def __init__(self, run: Path, *, every_signature: bool = False) -> None:
        self.run = run
        self.path = run / FILE_NAME
        self.entries: list[Entry] = []
        self.torn_line = b""
        """The start of an entry that is being written, or whose writer crashed."""
        self._every_signature = every_signature
        self._state: State | None = None
        self._signer: keys.Signer | None = None
        self._bytes_read = 0
        self._locked = False
        self.refresh()
        if self.entries:
            make_patient_data_private(run)

    @classmethod
    def open(cls, run: Path, *, every_signature: bool = False) -> "Ledger":
        ledger = cls(run, every_signature=every_signature)
        if not ledger.entries:
            guess = Path("runs", run.name)
            found = guess != run and (guess / FILE_NAME).is_file()
            remedy = f"Did you mean {guess}?" if found else "Give the folder that `run` wrote."
            raise UserError(f"{run}: is not a run, since it has no {FILE_NAME}. {remedy}")
        return ledger

    @property
    def state(self) -> State:
        assert self._state
        return self._state

    def holds(self, head: keys.LedgerHead) -> bool:
        return head.index <= len(self.entries) and self.entries[head.index - 1].hash == head.hash

    def refresh(self) -> None:
        """Read what has been appended since the last time."""
        if not self.path.is_file():
            return
        with self.path.open("rb") as file:
            file.seek(self._bytes_read)
            *lines, self.torn_line = file.read().split(b"\n")
        for count, line in enumerate(lines, start=1):
            # Git and editors on Windows may have changed the line ends.
            entry = self._parsed(line.removesuffix(b"\r"))
            if self._every_signature or count == len(lines):
                self._check_signature(entry)
            self._accept(entry)
            self._bytes_read += len(line) + 1

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Hold the lock and refresh the state, so that the caller can decide and then append."""
        from filelock import FileLock

        if self._locked:
            yield
            return
        with FileLock(self.run / WRITER_LOCK):
            self._locked = True
            try:
                self.refresh()
                yield
            finally:
                self._locked = False

    @contextmanager
    def unchanging(self) -> Iterator[None]:
        """Keep writers out. A run that is read-only cannot be locked, and needs no lock."""
        with ExitStack() as stack:
            try:
                stack.enter_context(self.writing())
            except OSError as error:
                if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS):
                    raise
            yield

    def append(self, fact: Fact, *, day: date | None = None, scripted: bool = False) -> None:
        """`day` moves the simulated clock on. `scripted` marks an event of the timeline as done."""
        with self.writing():
            for preliminary in self._prepare_to_append():
                self._write(preliminary, None, False)
            self._write(fact, day, scripted)

    def _prepare_to_append(self) -> list[Fact]:
        """Load the key, set a torn line aside, and return the facts that must be recorded first."""
        preliminaries: list[Fact] = []
        is_first = not self._signer
        if is_first:
            refuse_garbled_names([self.run.resolve()])
            preliminaries += self.compare_with_known_heads()
        self._signer = self._signer or keys.Signer()
        if self.torn_line:
            sha256 = hashlib.sha256(self.torn_line).hexdigest()
            write_durably(self.run / f"ledger.torn-{sha256}", self.torn_line)
            os.truncate(self.path, self._bytes_read)
        if self.entries and (is_first or self.torn_line):
            aside = {path.name.partition("-")[2] for path in self.run.glob("ledger.torn-*")}
            unrecorded = sorted(aside - self.state.torn)
            preliminaries += [facts.TornLineSetAside(sha256=digest) for digest in unrecorded]
        if self.entries and self.entries[-1].signer != self._signer.public:
            preliminaries.insert(0, facts.SignerChanged(user=current_user()))
        return preliminaries

    def compare_with_known_heads(self) -> list[Fact]:
        """Check the ledger against the heads that this machine kept, and return facts to record.

        Otherwise the next entry would vouch for a ledger that was cut or rewritten.
        """
        here = keys.heads_at(self.run)
        if not self.entries:
            for head in here:
                head.path.unlink(missing_ok=True)
            return []
        if missing := [head for head in here if not self.holds(head)]:
            raise RunError(
                f"{self.path}: lacks entry {missing[0].index} as this machine signed it, so it was "
                f"cut short or replaced. If you did that on purpose, delete {missing[0].path}."
            )
        elsewhere = [] if here else keys.heads_of(self.entries[0].hash)
        if elsewhere and not any(map(self.holds, elsewhere)):
            return [facts.OlderCopyContinued(head=elsewhere[0].hash, user=current_user())]
        for head in elsewhere:
            if self.holds(head) and not (head.folder / FILE_NAME).exists():
                head.path.unlink(missing_ok=True)  # The run has moved here.
        return []

    def _write(self, fact: Fact, day: date | None, scripted: bool) -> None:
        assert self._signer
        day = day or (self._state.day if self._state else None)
        body = {
            "format": FORMAT,
            "index": len(self.entries) + 1,
            "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
            "simulated_date": day.isoformat() if day else None,
            "scripted": scripted,
            "fact": fact.model_dump(mode="json"),
            "previous": self.entries[-1].hash if self.entries else None,
            "signer": self._signer.public,
        }
        start = json.dumps(body).encode().removesuffix(b"}")
        digest = hashlib.sha256(start).hexdigest()
        line = start + SEAL.format(digest, self._signer.sign(digest)).encode()
        entry = _entry_in(line)
        if not entry or entry.fact.model_dump(mode="json") != body["fact"]:
            raise UserError(
                f"{self.path}: cannot hold this '{fact.kind}' entry unchanged, so it was not "
                "written. Look for text that is not UTF-8, or a number that is not finite."
            )
        with self.path.open("ab") as file:
            file.write(line + b"\n")
            file.flush()
            os.fsync(file.fileno())
        self.refresh()
        head = keys.LedgerHead(
            folder=self.run.resolve(),
            run=self.entries[0].hash,
            index=len(self.entries),
            hash=digest,
        )
        head.save()

    def _parsed(self, line: bytes) -> Entry:
        refuse_newer(self.path, _format_of(line), FORMAT)
        if not (entry := _entry_in(line)):
            raise self._broken("is not a valid entry")
        digest = hashlib.sha256(line[:-SEAL_LENGTH]).hexdigest()
        if line[-SEAL_LENGTH:] != SEAL.format(digest, entry.signature).encode():
            raise self._broken("was changed after it was written")
        last = self.entries[-1] if self.entries else None
        last_hash = last.hash if last else None
        if entry.index != len(self.entries) + 1 or entry.previous != last_hash:
            raise self._broken("does not follow the one before it")
        if last and entry.signer != last.signer and entry.fact.kind != "signer_changed":
            raise self._broken("has another signer than the one before it")
        return entry

    def _check_signature(self, entry: Entry) -> None:
        if not keys.is_signed(entry.hash, entry.signature, entry.signer):
            if not self._every_signature:
                Ledger(self.run, every_signature=True)  # This raises at the first false signature.
            raise self._broken("has a false signature, so it was rewritten")

    def _accept(self, entry: Entry) -> None:
        try:
            self._state = self._state or State.before(entry)
            self._state.apply(entry)
        except (LookupError, ValueError, AssertionError):
            raise self._broken("contradicts those before it") from None
        self.entries.append(entry)

    def _broken(self, cause: str) -> RunError:
        index = len(self.entries) + 1
        return RunError(f"{self.path}: entry {index} {cause}. Restore the file from a backup.")


def _entry_in(line: bytes) -> Entry | None:
    with suppress(ValueError):
        return Entry.model_validate_json(line)
    # Format 1 could hold an undecoded byte in a reason. It is read as a question mark.
    with suppress(ValueError, RecursionError):
        text = json.dumps(json.loads(line), ensure_ascii=False)
        return Entry.model_validate_json(text.encode(errors="replace"))
    return None


def _format_of(line: bytes) -> int:
    """Return a line's format if it is newer than FORMAT, and else FORMAT.

    The line must match its hash, so that an edit cannot pass for a newer format.
    """
    found = re.match(rb'\{"format": (\d{1,9}),', line)
    if not found or int(found[1]) <= FORMAT:
        return FORMAT
    is_whole = hashlib.sha256(line[:-SEAL_LENGTH]).hexdigest().encode() in line[-SEAL_LENGTH:]
    return int(found[1]) if is_whole else FORMAT
