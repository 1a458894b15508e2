"""A folder of models, in which what versions have in common is stored once.

A model with a head per site is cut into parts: its header, each head, and what lies between them.
Each part is named by its own hash, so a head that no visit has changed is never written again.
"""

import hashlib
import json
import os
import re
from itertools import groupby, pairwise
from pathlib import Path

from locum.audit.facts import Digest
from locum.audit.store import Store, read_checked, refuse_changed
from locum.audit.stored import Stored
from locum.support.errors import RunError, UserError
from locum.support.files import replacing, write_durably

HEAD = re.compile(r"weights/heads\.([^.]+)\.")


class _Manifest(Stored):
    """The parts that give a model's safetensors file when they are joined in this order."""

    parts: tuple[Digest, ...]


class ModelStore(Store):
    def __init__(self, parent: Path) -> None:
        super().__init__(parent / "models")

    def put_version(self, content: bytes) -> str:
        """Store a version in parts if it has heads. `put` stores any content whole."""
        if not (cuts := _cuts(content)):
            return self.put(content)
        parts = []
        for start, end in pairwise([0, *cuts, len(content)]):
            part = content[start:end]
            parts.append(hashlib.sha256(part).hexdigest())
            path = self._part_path(parts[-1])
            if not path.is_file() or path.read_bytes() != part:
                write_durably(path, part)
        digest = hashlib.sha256(content).hexdigest()
        _Manifest(parts=tuple(parts)).write(self._manifest_path(digest))
        return digest

    def link(self, digest: str, into: "ModelStore") -> None:
        """Give another store on the same disk this model, without a second copy."""
        self.get(digest)  # A damaged model is refused.
        for stale in (into.path(digest), into._manifest_path(digest)):
            stale.unlink(missing_ok=True)
        for path in self._files(digest):
            target = into.folder / path.relative_to(self.folder)
            if not (target.exists() and target.samefile(path)):
                with replacing(target) as draft:
                    os.link(path, draft)

    def get(self, digest: str) -> bytes:
        if not self._is_in_parts(digest):
            return super().get(digest)
        content = b"".join(read_checked(path, path.name) for path in self._part_paths(digest))
        refuse_changed(self._manifest_path(digest), content, digest)
        return content

    def _files(self, digest: str) -> list[Path]:
        if not self._is_in_parts(digest):
            return [self.path(digest)]
        return [*self._part_paths(digest), self._manifest_path(digest)]

    def _is_in_parts(self, digest: str) -> bool:
        """A whole file counts first, so that one from an export can replace damaged parts."""
        return self._manifest_path(digest).is_file() and not self.path(digest).is_file()

    def _part_paths(self, digest: str) -> list[Path]:
        try:
            return [
                self._part_path(part) for part in _Manifest.read(self._manifest_path(digest)).parts
            ]
        except UserError as error:
            raise RunError(str(error)) from None

    def _part_path(self, digest: str) -> Path:
        return self.folder / "parts" / digest

    def _manifest_path(self, digest: str) -> Path:
        return self.folder / f"{digest}.json"


def _cuts(content: bytes) -> list[int]:
    """Return the offset of each part but the first, or no offsets if the model has no heads."""
    # A safetensors file has the length of its header, that header as JSON, and then the tensors.
    data_start = 8 + int.from_bytes(content[:8], "little")
    header = json.loads(content[8:data_start])
    header.pop("__metadata__", None)
    starts = sorted((tensor["data_offsets"][0], name) for name, tensor in header.items())

    def head_of(tensor: tuple[int, str]) -> str | None:
        found = HEAD.match(tensor[1])
        return found[1] if found else None

    if not any(map(head_of, starts)):
        return []
    firsts = (next(tensors) for _, tensors in groupby(starts, head_of))
    return [data_start + offset for offset, _ in firsts]
