"""What MLflow should show for a version."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from locum.audit.facts import Entry, VersionTrained
from locum.audit.site_state import SiteState
from locum.audit.state import State
from locum.metrics.transfer import transfers
from locum.support.tables import figure
from locum.views.drift import standing_alarm

ENTRY_TAG = "locum.entry"
OWN_TAGS = ("recalled", "gate", "served", "drift", "data_sha256")
OWN_METRICS = ("dice", "validation_dice", "forgetting", "label_dice")
# Longer text does not fit in MLflow's database columns.
LONGEST_TEXT = 4900


@dataclass(frozen=True)
class Expected:
    identity: dict[str, str]
    """Tags of both the run and the model version."""
    tags: dict[str, str]
    params: dict[str, str]
    metrics: dict[str, float]
    description: str
    rescoring: tuple[str, ...]
    """The sites whose cases have changed since they scored it. Their old scores may stay."""

    def false_tags(self, tags: Iterable[str]) -> list[str]:
        """Returns the tags of Locum's kinds that the ledger does not give, but never a user's."""
        return [key for key in tags if key.partition("/")[0] in OWN_TAGS and key not in self.tags]

    def false_metrics(self, metrics: Iterable[str]) -> list[str]:
        return [
            key
            for key in metrics
            if (words := key.split("/"))[0] in OWN_METRICS
            and key not in self.metrics
            and set(words[1:2]).isdisjoint(self.rescoring)
        ]


def expected(state: State, entry: Entry) -> Expected:
    version = entry.fact
    scenario = state.scenario
    assert isinstance(version, VersionTrained)
    number = version.version
    recall = state.recalled.get(number)
    identity = {
        ENTRY_TAG: entry.hash,
        "locum.version": str(number),
        "parent": str(version.parent or "none"),
        "trained_at": version.site,
        "trigger": version.trigger,
        "sha256": version.model,
        "data_sha256": version.data[version.site],
        "simulated_site": str(bool(scenario.site(version.site).simulate)).lower(),
        "simulated_date": str(entry.simulated_date or "none"),
    }
    if recall:
        identity["recalled"] = f"by {recall.user}: {recall.reason}"[:LONGEST_TEXT]
    tags = {f"data_sha256/{site}": digest for site, digest in version.data.items()}
    rows = []
    for name, site in state.sites.items():
        cells = {
            "gate": _decision(site, number),
            "served": "; ".join(_periods_served(site, number)),
            "drift": (site.version == number and standing_alarm(state, name)) or "",
        }
        tags |= {f"{key}/{name}": text[:LONGEST_TEXT] for key, text in cells.items() if text}
        if scored := site.scores.get(number):
            scores = f"test Dice {figure(scored.dice)}, validation {figure(scored.validation_dice)}"
            rest = (f"{key.capitalize()}: {text}" for key, text in cells.items() if text)
            rows.append(". ".join([f"{name}: {scores}", *rest]))
    parts = {
        "method": scenario.method,
        "training": state.recipe,
        "plan": state.plan,
        "gate": scenario.gate,
    }
    # A param can never change, so it shows only what was recorded, and no later release's defaults.
    params = {
        f"{part}.{key}": value
        for part, settings in parts.items()
        for key, value in settings.model_dump(exclude_unset=True).items()
    }
    params |= {**version.environment, "seed": scenario.seed, "split_seed": scenario.split_seed}
    return Expected(
        identity,
        identity | tags,
        {key: str(value)[:LONGEST_TEXT] for key, value in params.items()},
        {key: value for key, value in _metrics(state, version) if value is not None},
        _description(state, version, rows),
        tuple(name for name, site in state.sites.items() if site.stale),
    )


def _decision(site: SiteState, version: int) -> str:
    if not (decision := site.decisions.get(version)):
        return ""
    return decision.reason if decision.serves or decision.waits else f"refused: {decision.reason}"


def _periods_served(site: SiteState, version: int) -> Iterator[str]:
    for start, end in zip(site.history, [*site.history[1:], None], strict=False):
        if start.version == version:
            yield f"{start.day} to {end.day if end else 'now'} ({start.reason})"


def _metrics(state: State, version: VersionTrained) -> Iterator[tuple[str, float | None]]:
    yield "loss", version.loss
    yield "seconds_per_step", version.seconds / version.steps
    line = state.ancestry(version.version)
    for name, site in state.sites.items():
        if scored := site.scores.get(version.version):
            yield f"dice/{name}", scored.dice
            yield f"validation_dice/{name}", scored.validation_dice
            if stage := transfers(state, line, name).get(version.version):
                yield f"forgetting/{name}", stage.forgetting
            for label, dice in scored.test.items():
                # MLflow refuses most punctuation in keys. The label's value keeps them distinct.
                word = re.sub(r"\W+", "_", label, flags=re.ASCII)[:100]
                yield f"label_dice/{name}/{state.plan.labels.index(label) + 1}_{word}", dice


def _description(state: State, version: VersionTrained, rows: list[str]) -> str:
    """Returns the Markdown that MLflow shows on the version's page."""
    origin = f"version {version.parent}" if version.parent else "scratch"
    if state.origin and not version.parent:
        origin = f"version {state.origin.version} of {state.origin.name}"
    data = ", ".join(f"{site} {digest[:12]}" for site, digest in version.data.items())
    head = [
        f"Version {version.version}, trained at {version.site} from {origin}.",
        f"Data: {data}.",
    ]
    if recall := state.recalled.get(version.version):
        head.insert(0, f"RECALLED by {recall.user}: {recall.reason}")
    lines = [f"{_escape_markdown(line)}\n" for line in head]
    text = "\n".join([*lines, *(f"- {_escape_markdown(row)}" for row in rows)])
    if len(text) > LONGEST_TEXT:
        return text[:LONGEST_TEXT].rpartition("\n")[0] + "\n\nThe source run's tags have the rest."
    return text


def _escape_markdown(text: str) -> str:
    """Writes markup as character references, so that a reason can hold no link or picture."""
    return re.sub(r"[^\w .,:;()'-]|_|:(?=/)|(?<=www)\.", lambda match: f"&#{ord(match[0])};", text)
