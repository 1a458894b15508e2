"""Has sites score a model, and records what they found."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

from locum import protocol
from locum.audit import facts
from locum.audit.ledger import Ledger
from locum.audit.model_store import ModelStore
from locum.audit.scores import Scores
from locum.audit.state import State
from locum.learning.checkpoint import Checkpoint
from locum.methods.registry import make_method
from locum.networks.heads import by_head, has_heads, head_key
from locum.networks.tensors import Tensors
from locum.scenario.schema import MethodChoice
from locum.scenario.training import Task, pruned_labels
from locum.server import previews
from locum.server.link import Answer, Link
from locum.server.replies import check_preview, check_scores

RECENT_RIVALS = 3


def stored_model(ledger: Ledger, digest: str) -> Checkpoint:
    return Checkpoint.from_bytes(ModelStore(ledger.run).get(digest))


def record_scores(
    ledger: Ledger,
    link: Link,
    trained: facts.VersionTrained | facts.BaselineTrained,
    sites: Iterable[str],
) -> None:
    answers = score_at(
        sites,
        stored_model(ledger, trained.model).weights,
        method=getattr(trained, "method", ledger.state.scenario.method),
        visited=trained.visited,
        one_piece=trained.one_piece,
        state=ledger.state,
        link=link,
        version=trained.version if isinstance(trained, facts.VersionTrained) else None,
    )
    for site, answer in answers.items():
        # A picture has an entry of its own.
        size = answer.traffic.bytes_from_site - len(answer.payload or b"")
        traffic = answer.traffic.model_copy(update={"bytes_from_site": size})
        fields = {"site": site, "traffic": traffic, **dict(answer.body)}
        if isinstance(trained, facts.BaselineTrained):
            fields |= {"baseline": trained.baseline, "model": trained.model}
            ledger.append(facts.BaselineScored(**fields))
            continue
        if answer.payload:
            previews.keep(ledger, site, trained.version, answer.payload)
        ledger.append(facts.VersionScored(**fields, version=trained.version))


def score_at(
    sites: Iterable[str],
    weights: Tensors,
    *,
    method: MethodChoice,
    visited: tuple[str, ...],
    one_piece: facts.OnePiece,
    state: State,
    link: Link,
    validation_only: bool = False,
    version: int | None = None,
) -> dict[str, Answer[Scores]]:
    """Only a version's weights get previews, and are compared with others for the gate."""
    fields, payloads = inference_at(sites, weights, method, visited, one_piece, state)
    requests = {
        site: protocol.Score(
            **fields[site],
            tolerance=state.scenario.analysis.surface_tolerance,
            validation_only=validation_only,
            preview=previews.wanted_from(state, site) if version else None,
            with_training=bool(version and state.last_visit(version, site)),
            against=tuple(rivals(state, site, version)) if version else (),
        )
        for site in fields
    }
    answers = link.ask_each(requests, payloads)
    for site, answer in answers.items():
        check_scores(state, site, answer.body)
        check_preview(requests[site], answer.payload)
    return answers


def rivals(state: State, name: str, version: int) -> Iterator[protocol.Rival]:
    """Yields the versions that the gate may compare this one with, now or after an order."""
    site = state.sites[name]
    earlier = [
        number
        for number in sorted(site.scores)
        if number < version and number not in state.recalled
    ]
    pending = [number for number in earlier if number > (site.version or 0)]
    wanted = {*state.references(name), *pending[-RECENT_RIVALS:], state.best_of(name, earlier)}
    for number in (number for number in earlier if number in wanted):
        if evidence := site.scores[number].evidence:
            learnt = state.learnt_labels(number) & state.learnt_labels(version)
            visit = state.last_visit(number, name)
            yield protocol.Rival(
                key=evidence.key,
                labels=tuple(label for label in site.holdings.labels if label in learnt),
                with_training=visit is not None and visit == state.last_visit(version, name),
            )


def inference_at(
    sites: Iterable[str],
    weights: Tensors,
    method: MethodChoice,
    visited: tuple[str, ...],
    one_piece: facts.OnePiece,
    state: State,
) -> tuple[dict[str, dict[str, Any]], dict[str, bytes]]:
    """Returns each site's fields of an `Inference` request, and the weights that it needs.

    The method's memory stays at the coordinator.
    """
    chosen_method = make_method(method)
    tasks = tuple(map(state.task, visited))
    parts = by_head(weights)
    # Methods that name the same plainer one have their first version scored alike.
    bare = chosen_method.bare(1) if len(tasks) == 1 and not has_heads(weights) else None

    @cache
    def packed(needed: tuple[Task, ...]) -> bytes:
        spare = {head_key(task.site) for task in tasks} - {head_key(task.site) for task in needed}
        kept = (part for key, part in parts.items() if key not in spare)
        tensors = {name: tensor for part in kept for name, tensor in part.items()}
        return Checkpoint(tensors).to_bytes()

    fields = {
        site: protocol.work_fields(state, site)
        | {
            "method": bare or method,
            "visited": tuple(chosen_method.needs(tasks, site)),
            "site": site,
            "pruned": pruned_labels(tasks, one_piece, site),
        }
        for site in sites
    }
    return fields, {site: packed(fields[site]["visited"]) for site in fields}
