"""YAML as plain lists, mappings and text, with the place of every key.

Scalars stay text until the schema types them, so a site called NO or 007 keeps its name.
"""

import io
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.events import CollectionEndEvent, CollectionStartEvent
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from locum.support.errors import UserError
from locum.support.files import write_durably

MOST_BYTES = 1_000_000
MOST_LEVELS = 20
MOST_VALUES = 200_000

Key = tuple[str | int, ...]


@dataclass
class Document:
    """Parsed YAML. `places` says where each key was written, as in 'scenario.yaml:12'."""

    name: str
    content: Any = None
    places: dict[Key, str] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> "Document":
        if path.stat().st_size > MOST_BYTES:
            raise UserError(f"{path}: is over the limit of {MOST_BYTES:,} bytes. Is it a scenario?")
        return cls.parse(path.read_bytes(), str(path))

    @classmethod
    def parse(cls, text: str | bytes, name: str) -> "Document":
        document = cls(name)
        try:
            document._refuse_deep_nesting(text)
            if root := YAML(typ="safe", pure=True).compose(text):
                document.content = document._convert(root, ())
        except YAMLError as error:
            mark = getattr(error, "problem_mark", None)
            cause = getattr(error, "problem", None) or str(error).splitlines()[0]
            place = f"{name}:{mark.line + 1}" if mark else name
            raise UserError(
                f"{place}: is not valid YAML ({cause}). Save "
                "it as UTF-8, indent with spaces, and put patterns and paths in single quotes."
            ) from None
        return document

    def place(self, key: Key) -> str:
        """Return where `key`, or the nearest key above it, was written."""
        prefixes = (key[:length] for length in range(len(key), 0, -1))
        return next(
            (self.places[prefix] for prefix in prefixes if prefix in self.places), self.name
        )

    def _refuse_deep_nesting(self, text: str | bytes) -> None:
        depth = 0
        for event in YAML(typ="safe", pure=True).parse(text):
            if isinstance(event, CollectionStartEvent):
                depth += 1
            elif isinstance(event, CollectionEndEvent):
                depth -= 1
            self._check_limits(depth)

    def _check_limits(self, depth: int) -> None:
        if depth > MOST_LEVELS or len(self.places) > MOST_VALUES:
            raise UserError(
                f"{self.name}: is over the limit of {MOST_LEVELS} levels or {MOST_VALUES:,} "
                "values, with its aliases written out. Flatten it."
            )

    def _convert(self, node: Node, key: Key) -> Any:
        self.places.setdefault(key, f"{self.name}:{node.start_mark.line + 1}")
        self._check_limits(len(key))
        if isinstance(node, SequenceNode):
            return [self._convert(item, (*key, index)) for index, item in enumerate(node.value)]
        if isinstance(node, MappingNode):
            return self._convert_mapping(node, key)
        return None if str(node.tag).endswith(":null") else _text(node, self.place(key))

    def _convert_mapping(self, node: MappingNode, key: Key) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for name, value in node.value:
            place = f"{self.name}:{name.start_mark.line + 1}"
            if not isinstance(name.value, str):
                raise UserError(f"{place}: has a key that is not text. Quote values with braces.")
            if _text(name, place) in mapping:
                raise UserError(f"{place}: '{name.value}' is given twice. Keep one.")
            self.places[(*key, name.value)] = place
            mapping[name.value] = self._convert(value, (*key, name.value))
        merged = mapping.pop("<<", [])
        for inherited in merged if isinstance(merged, list) else [merged]:
            if not isinstance(inherited, dict):
                raise UserError(f"{self.place((*key, '<<'))}: '<<' needs a mapping. Remove it.")
            mapping = inherited | mapping
        return mapping


def _text(node: Node, place: str) -> str:
    """Return a scalar's text, with the escaped UTF-16 pairs that JSON writes for emoji joined."""
    try:
        return str(node.value).encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeDecodeError:
        raise UserError(f"{place}: has an escape that is no character. Remove it.") from None


def write_yaml(path: Path, content: Any, note: str) -> None:
    """Write `content` with its keys in the order given, under `note` as a comment."""
    yaml = YAML(typ="safe", pure=True)
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.representer.ignore_aliases = lambda _: True
    yaml.width = 1000
    text = io.BytesIO()
    text.writelines(f"# {line}\n".encode() for line in note.splitlines())
    yaml.dump(content, text)
    write_durably(path, text.getvalue())
