"""Loads a scenario from a file or a shipped name, overrides it, checks it, and resolves paths."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any, TypeVar

from pydantic import ValidationError

from locum.scenario.document import Document, Key
from locum.scenario.events import Event
from locum.scenario.fields import Choice
from locum.scenario.schema import SHORTHANDS, Origin, Scenario, Site
from locum.scenario.source import names_a_table
from locum.scenario.timeline import impossible_events
from locum.scenario.validation import first_cause, validate
from locum.support.errors import Problems, UserError, is_unicode, suggestion

CHOOSE = "choose"
"""The key under which `locum init` leaves the candidates that it cannot decide between."""

Part = TypeVar("Part", Site, Event, Origin)
Resolver = Callable[[Scenario, Document], Choice]


class _Braced(Template):
    """A template in which only ${NAME} expands, so that a folder may have a dollar in its name."""

    idpattern = "(?!)"
    braceidpattern = "[_a-z][_a-z0-9]*"


def shipped_scenarios() -> dict[str, Path]:
    folder = Path(str(files("locum_scenarios")))
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def find_scenario(name: str | Path) -> Path:
    shipped = shipped_scenarios()
    if (path := Path(name).expanduser()).is_file():
        return path
    if str(name) in shipped:
        return shipped[str(name)]
    raise UserError(
        f"{name}: is neither a file nor a shipped scenario. {suggestion(str(name), shipped)}"
    )


def load_scenario(
    name: str | Path,
    overrides: Sequence[str] = (),
    *,
    resolvers: Mapping[str, Resolver] = {},
    with_data: bool = True,
) -> Scenario:
    """Read and check a scenario, with `overrides` of the form KEY=VALUE.

    `resolvers` check the method's and the network's own keys, which this package cannot know.
    `with_data` is false for a deployment's coordinator, which need not know where the data is.
    """
    path = find_scenario(name)
    document = Document.read(path)
    if not isinstance(document.content, dict):
        raise UserError(f"{path}: is not a scenario. Write one with `locum init FOLDER...`.")
    for override in overrides:
        _apply(override, document)
    Problems(_open_choices(document)).raise_if_any()
    scenario = validate(Scenario, document.content, document)

    problems = Problems(
        f"{document.place(('sites', index, 'labels', label))}: '{label}' is not one of the "
        f"scenario's labels. {remedy}"
        for index, label, remedy in scenario.unknown_labels()
    )
    sites = []
    for index, site in enumerate(scenario.sites):
        with problems.gathering():
            has_folder = site.data is not None
            has_phantom = bool(site.simulate and site.simulate.phantom)
            if with_data and has_folder == has_phantom:
                raise UserError(
                    f"{document.place(('sites', index))}: site '{site.name}' needs either 'data' "
                    "or a phantom. Set 'data' to its folder."
                )
            sites.append(_with_absolute_paths(site, ("sites", index), document, path.parent))
    events = []
    for index, event in enumerate(scenario.events):
        with problems.gathering():
            events.append(_with_absolute_paths(event, ("events", index), document, path.parent))
    problems.extend(
        f"{document.place(('events', index))}: {why}" for index, why in impossible_events(scenario)
    )
    if origin := scenario.start_from:
        with problems.gathering():
            if not origin.run:
                raise UserError(f"{document.place(('start_from',))}: names no run. Add 'run'.")
            origin = _with_absolute_paths(origin, ("start_from",), document, path.parent)
    choices = {}
    for key, resolve in resolvers.items():
        with problems.gathering():
            choices[key] = resolve(scenario, document)
    problems.raise_if_any()
    parts = {"sites": tuple(sites), "events": tuple(events), "start_from": origin}
    scenario = scenario.model_copy(update={**parts, **choices})
    for index, event in enumerate(events):
        try:
            scenario.site(event.site).after(event)
        except ValidationError as error:
            cause = first_cause(error)
            raise UserError(
                f"{document.place(('events', index))}: with it the site {cause}."
            ) from None
    return scenario


def _open_choices(document: Document) -> Iterator[str]:
    sites = document.content.get("sites")
    for index, site in enumerate(sites if isinstance(sites, list) else ()):
        for key in ("images", "masks", "patient") if isinstance(site, dict) else ():
            if isinstance(site.get(key), dict) and CHOOSE in site[key]:
                yield (
                    f"{document.place(('sites', index, key))}: '{key}' is still to be chosen. "
                    f"In place of '{CHOOSE}' and its list, put one of: {site[key][CHOOSE]}."
                )


def _apply(override: str, document: Document) -> None:
    """Set one dotted key. A site is addressed by its name or its index."""
    place = f"--set {override}"
    dotted_key, equals, text = override.partition("=")
    if not (dotted_key and equals):
        raise UserError(f"{place}: is not KEY=VALUE. Write it like training.steps=100.")
    if not is_unicode(override):
        raise UserError(f"{place}: is not UTF-8. Set your terminal to UTF-8, or edit the file.")
    *parents, last = dotted_key.strip().split(".")
    node = document.content
    key: Key = ()
    for word in parents:
        step = _step(node, word, place)
        key = (*key, step)
        child = node.get(step) if isinstance(node, dict) else node[step]
        if len(key) == 1 and word in SHORTHANDS and isinstance(child, str):
            child = {SHORTHANDS[word]: child}
        node[step] = {} if child is None else child
        node = node[step]
    step = _step(node, last, place)
    key = (*key, step)
    # Text that YAML would take for a mapping, such as a pattern, needs no second pair of quotes.
    is_text = last in ("data", "images", "masks", "patient", "title") and text[:1] not in "'\""
    node[step] = text if is_text else Document.parse(text, place).content
    document.places = {
        other: line for other, line in document.places.items() if other[: len(key)] != key
    }
    document.places[key] = place
    for end in range(1, len(key)):
        document.places.setdefault(key[:end], place)


def _step(node: Any, word: str, place: str) -> str | int:
    """Return the key or index in `node` that one word of a dotted key names."""
    if isinstance(node, dict):
        return word
    if not isinstance(node, list):
        raise UserError(f"{place}: {node!r} has no key '{word}'. Set the whole value.")
    names = [str(item.get("name") if isinstance(item, dict) else item) for item in node]
    if word in names:
        return names.index(word)
    if word.isdecimal() and int(word) < len(node):
        return int(word)
    raise UserError(f"{place}: the list has no '{word}'. {suggestion(word, names)}")


def _with_absolute_paths(part: Part, key: Key, document: Document, folder: Path) -> Part:
    def absolute(name: str) -> Path:
        place = document.place((*key, name))
        template = _Braced(str(getattr(part, name)).replace("\\", "/"))
        for variable in template.get_identifiers():
            if not os.environ.get(variable):
                raise UserError(
                    f"{place}: ${{{variable}}} is not set. Set it to the folder that holds the "
                    "data, or write the path out."
                )
        # A path on the command line is relative to where the user typed it.
        base = Path.cwd() if place.startswith("--set") else folder
        return (base / os.path.expanduser(template.safe_substitute(os.environ))).resolve()  # noqa: PTH111

    paths: dict[str, Any] = {
        name: absolute(name) for name, value in part if isinstance(value, Path)
    }
    if names_a_table(getattr(part, "patient", None) or ""):
        paths["patient"] = str(absolute("patient"))
    return part.model_copy(update=paths)
