"""What must hold before a site's reply is used."""

import io
from collections.abc import Sequence

import torch
from PIL import Image
from safetensors import SafetensorError

from locum.audit.facts import Holdings
from locum.audit.profile import Profile
from locum.audit.scores import Scores
from locum.audit.state import State
from locum.learning.checkpoint import Checkpoint
from locum.methods.registry import make_method
from locum.networks.tensors import Tensors, by_prefix, tensors_of
from locum.protocol import PREVIEW_SIDE, Score, Train
from locum.scenario.training import in_order
from locum.server.link import SiteFailure
from locum.support.errors import UserError

# Room for what a method measures: a multiple of the weights' size, and a margin for tiny networks.
MOST_MEASURED = 8
SPARE_BYTES = 16 << 20


def checked_model(request: Train, sent: Checkpoint | None, payload: bytes | None) -> Checkpoint:
    """Returns the model in a reply, after checking its size and shapes.

    The caller judges whether it is finite, since that is divergence and not a site's fault.
    """
    site = request.task.site
    tasks = in_order(request.visited, [*(loan.task for loan in request.loans), request.task])
    expected = tensors_of(make_method(request.method).network(request.plan, tasks, site))
    copies = 1 + MOST_MEASURED + len(request.snapshots_at)
    weight_bytes = sum(tensor.nbytes for tensor in expected.values())
    if len(payload or b"") > copies * weight_bytes + SPARE_BYTES:
        raise SiteFailure(site, "sent a model that is too large")
    try:
        model = Checkpoint.from_bytes(payload or b"")
    except (SafetensorError, TypeError, ValueError, UserError):
        raise SiteFailure(site, "sent no readable model") from None
    snapshots = by_prefix(model.snapshots)
    known = _forms(sent.memory if sent else {})
    if (
        any(_forms(weights) != _forms(expected) for weights in (model.weights, *snapshots.values()))
        or not set(snapshots) <= set(map(str, request.snapshots_at))
        or any(known.get(name, form) != form for name, form in _forms(model.memory).items())
    ):
        raise SiteFailure(site, "sent a model of another shape")
    return model


def check_scores(state: State, site: str, scores: Scores) -> None:
    named = {*scores.validation, *scores.test, *scores.details}
    if evidence := scores.evidence:
        named |= {*evidence.labels}
        named |= {
            label for pair in evidence.against.values() for label in (*pair.labels, *pair.hd95)
        }
    if not named <= set(state.sites[site].holdings.labels):
        raise SiteFailure(site, "sent scores for labels that it does not annotate")


def check_profile(state: State, site: str, profile: Profile | None) -> None:
    if profile and not (
        set(profile.labels) <= set(state.sites[site].holdings.labels)
        and len(profile.is_ct) == len(profile.has_air) == state.plan.channels
        and len(profile.spacing) == len(profile.extent) == 3
    ):
        raise SiteFailure(site, "sent a profile that does not fit the plan")


def check_preview(request: Score, payload: bytes | None) -> None:
    if not payload:
        return
    try:
        with Image.open(io.BytesIO(payload), formats=["PNG"]) as picture:
            is_right = picture.mode == "RGB" and max(picture.size) <= PREVIEW_SIDE
            is_right = is_right and picture.load() is not None
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        is_right = False
    if not (is_right and request.preview and len(payload) < 4 * PREVIEW_SIDE**2):
        raise SiteFailure(request.site, "sent more than its scores and a preview")


def check_holdings(state: State, site: str, holdings: Holdings) -> None:
    known = state.sites.get(site)
    if not holdings.labels or not set(holdings.labels) <= set(state.scenario.labels):
        raise SiteFailure(site, "has other labels than the scenario")
    if known and set(holdings.labels) != set(known.holdings.labels):
        raise SiteFailure(site, "has other labels than it joined with")
    if state.scenario.site(site).trains and holdings.cases.get("training", 0) < 1:
        raise SiteFailure(site, "has no training case")


def _forms(tensors: Tensors) -> dict[str, tuple[Sequence[int], torch.dtype]]:
    return {name: (tensor.shape, tensor.dtype) for name, tensor in tensors.items()}
