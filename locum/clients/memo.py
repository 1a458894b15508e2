"""A site's earlier answers, so that work which runs have in common is done once."""

from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from locum.protocol import Reply
from locum.support.files import write_durably


def remembered(
    folder: Path | None, key: str, kind: type[Reply], work: Callable[[], tuple[Reply, bytes]]
) -> tuple[Reply, bytes]:
    """Without a folder, nothing is kept."""
    if not folder:
        return work()
    folder.mkdir(parents=True, exist_ok=True)
    body, model = (folder / f"{key}{suffix}" for suffix in (".json", ".safetensors"))
    with FileLock(folder / f"{key}.lock"):
        if body.exists():
            return kind.model_validate_json(body.read_bytes()), model.read_bytes()
        reply, content = work()
        write_durably(model, content)
        write_durably(body, reply.model_dump_json().encode())
        return reply, content
