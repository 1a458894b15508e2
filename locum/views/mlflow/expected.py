"""What MLflow should show for a version."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from locum.audit.facts import Entry, VersionTrained
from locum.audit.state import State
from locum.metrics.transfer import dice_of, transfers
from locum.support.tables import figure
from locum.views import account

ENTRY_TAG = "locum.entry"
NAME_TAG = "mlflow.runName"
OVERVIEW = "Overview"
MOST_POINTS = 200
"""How many of its ancestors' scores a run repeats, over all sites."""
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
    history: dict[str, dict[int, float]]
    """Some metrics' values at the version's ancestors, so that their charts are curves."""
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


def expected(state: State, entry: Entry, model: str) -> Expected:
    """`model` is the registered model's name."""
    version = entry.fact
    scenario = state.scenario
    assert isinstance(version, VersionTrained)
    number = version.version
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
    if recall := account.recall_of(state, number):
        identity["recalled"] = recall[:LONGEST_TEXT]
    metrics = {key: value for key, value in _metrics(state, version) if value is not None}
    title = f"{number} {version.site}{' (recalled)' if recall else ''}"
    tags = {NAME_TAG: title} | {
        f"data_sha256/{site}": digest for site, digest in version.data.items()
    }
    rows = []
    for name, site in state.sites.items():
        cells = account.at_site(state, number, name)._asdict()
        tags |= {f"{key}/{name}": text[:LONGEST_TEXT] for key, text in cells.items() if text}
        if scored := site.scores.get(number):
            scores = f"test Dice {figure(scored.dice)}, validation {figure(scored.validation_dice)}"
            if (forgetting := metrics.get(f"forgetting/{name}")) is not None:
                scores += f", forgetting {figure(forgetting)}"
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
        metrics,
        _history(state, number),
        _description(state, version, rows, model),
        tuple(name for name, site in state.sites.items() if site.stale),
    )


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


def _history(state: State, number: int) -> dict[str, dict[int, float]]:
    line = state.ancestry(number)
    ancestors = [trained.version for trained in line[:-1]][
        -max(MOST_POINTS // len(state.sites), 1) :
    ]
    history = {}
    for name, site in state.sites.items():
        stages = transfers(state, line, name)
        dice = {step: dice_of(site.scores.get(step)) for step in ancestors}
        lost = {step: stages[step].forgetting or 0 for step in ancestors if step in stages}
        history[f"dice/{name}"] = {step: value for step, value in dice.items() if value is not None}
        history[f"forgetting/{name}"] = lost
    return history


def summary(state: State, model: str) -> str:
    """Returns the Markdown for the experiment and the registered model."""
    lines = [f"What each site serves. The run '{OVERVIEW}' has the lineage, Dice and forgetting.\n"]
    for name, site in state.sites.items():
        serves = _link(model, site.version) if site.version else account.serves(None)
        dice = figure(dice_of(site.scores.get(site.version or 0)))
        lines.append(
            f"- {_escape_markdown(name)}: {serves}, test Dice {dice}. "
            + _escape_markdown(f"Why: {account.why(state, name)}")
        )
    return _cut("\n".join(lines), "The model's tags have the rest.")


def site_tags(state: State) -> dict[str, str]:
    return {
        f"site/{name}": f"{account.serves(site.version)}: {account.why(state, name)}"[:LONGEST_TEXT]
        for name, site in state.sites.items()
    }


def _link(model: str, version: int) -> str:
    return f"[version {version}](#/models/{model}/versions/{version})"


def _cut(text: str, note: str) -> str:
    if len(text) > LONGEST_TEXT:
        return text[:LONGEST_TEXT].rpartition("\n")[0] + f"\n\n{note}"
    return text


def _description(state: State, version: VersionTrained, rows: list[str], model: str) -> str:
    """Returns the Markdown that MLflow shows on the version's page."""
    origin = _link(model, version.parent) if version.parent else "scratch"
    if state.origin and not version.parent:
        origin = _escape_markdown(f"version {state.origin.version} of {state.origin.name}")
    data = ", ".join(f"{site} {digest[:12]}" for site, digest in version.data.items())
    head = [
        f"Version {version.version}, trained at {_escape_markdown(version.site)} from {origin}.",
        _escape_markdown(f"Data: {data}. Its model card is among the source run's artifacts."),
    ]
    if recall := account.recall_of(state, version.version):
        head.insert(0, _escape_markdown(f"RECALLED {recall}"))
    lines = [*(f"{line}\n" for line in head), *(f"- {_escape_markdown(row)}" for row in rows)]
    return _cut("\n".join(lines), "The source run's tags have the rest.")


def _escape_markdown(text: str) -> str:
    """Writes markup as character references, so that a reason can hold no link or picture."""
    return re.sub(r"[^\w .,:;()'-]|_|:(?=/)|(?<=www)\.", lambda match: f"&#{ord(match[0])};", text)
