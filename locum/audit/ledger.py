"""An append-only JSON Lines file in which each entry holds the hash of the one before it."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, date, datetime
from pathlib import Path

from locum.audit.facts import Entry, Fact, RunStarted, TornLineSetAside
from locum.audit.state import State
from locum.errors import RunError, UserError
from locum.files import digest_of, write_durably

FORMAT = 1
FILE_NAME = "ledger.jsonl"


class Ledger:
    """Reading checks the chain, so no command ever acts on an edited record."""

    def __init__(self, run: Path) -> None:
        self.run = run
        self.path = run / FILE_NAME
        self.entries: list[Entry] = []
        self.torn_line = b""
        """The start of an entry that is being written, or whose writer crashed."""
        self._state: State | None = None
        self._bytes_read = 0
        self._locked = False
        self.refresh()

    @classmethod
    def open(cls, run: Path) -> "Ledger":
        if not (ledger := cls(run)).entries:
            guess = Path("runs", run.name)
            found = guess != run and (guess / FILE_NAME).is_file()
            remedy = f"Did you mean {guess}?" if found else "Give the folder that `run` wrote."
            raise UserError(f"{run}: is not a run, since it has no {FILE_NAME}. {remedy}")
        return ledger

    @property
    def state(self) -> State:
        assert self._state
        return self._state

    def refresh(self) -> None:
        """Read what has been appended since the last time."""
        if not self.path.is_file():
            return
        with self.path.open("rb") as file:
            file.seek(self._bytes_read)
            *lines, self.torn_line = file.read().split(b"\n")
        for line in lines:
            self._accept(line)
            self._bytes_read += len(line) + 1

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Hold the lock, with a state that is up to date, to decide and then append."""
        from filelock import FileLock

        if self._locked:
            yield
            return
        with FileLock(self.run / ".ledger.lock"):
            self._locked = True
            try:
                self.refresh()
                self._set_torn_line_aside()
                yield
            finally:
                self._locked = False

    def append(self, fact: Fact, *, day: date | None = None) -> None:
        """`day` moves the simulated clock on."""
        with self.writing():
            day = day or (self._state.day if self._state else None)
            body = {
                "format": FORMAT,
                "index": len(self.entries) + 1,
                "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
                "simulated_date": day and day.isoformat(),
                "fact": fact.model_dump(mode="json"),
                "previous": self.entries[-1].hash if self.entries else None,
            }
            with self.path.open("ab") as file:
                file.write(json.dumps(body | {"hash": digest_of(body)}).encode() + b"\n")
                file.flush()
                os.fsync(file.fileno())
            self.refresh()

    def _accept(self, line: bytes) -> None:
        index = len(self.entries) + 1
        try:
            body = json.loads(line)
            if body.pop("hash") != digest_of(body):
                raise self._broken(index, "was changed after it was written")
            if body["format"] > FORMAT:
                raise UserError(f"{self.path}: has format {body['format']}. Upgrade Locum.")
            entry = Entry.model_validate_json(line)
            if (entry.index, entry.previous) != (
                index,
                self.entries[-1].hash if index > 1 else None,
            ):
                raise self._broken(index, "does not follow the one before it")
            if isinstance(entry.fact, RunStarted) and self._state is None:
                self._state = State(entry.fact.scenario)
            self.state.apply(entry)
        except (ValueError, LookupError, TypeError, AttributeError, AssertionError):
            raise self._broken(index, "is not a valid entry") from None
        self.entries.append(entry)

    def _broken(self, index: int, cause: str) -> RunError:
        return RunError(f"{self.path}: entry {index} {cause}. Restore the file from a backup.")

    def _set_torn_line_aside(self) -> None:
        if torn := self.torn_line:
            sha256 = hashlib.sha256(torn).hexdigest()
            write_durably(self.run / f"ledger.torn-{sha256[:12]}", torn)
            os.truncate(self.path, self._bytes_read)
            self.torn_line = b""
            if self.entries:
                self.append(TornLineSetAside(sha256=sha256))
