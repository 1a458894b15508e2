"""What a site does when it is asked. It keeps nothing in memory from one request to the next."""

import hashlib
import math
import platform
import shutil
from collections.abc import Iterator, Sequence
from functools import cache, partial
from importlib.metadata import version
from typing import Any

import numpy as np
from torch import nn

from locum import LIBRARIES, __version__, protocol
from locum.audit.profile import FEWEST_PATIENTS
from locum.audit.scores import Evidence, Paired, Scores
from locum.clients import lending, scoring
from locum.clients.cache import CachedSample
from locum.clients.cases import SiteCases
from locum.clients.checks import vanishing_labels
from locum.clients.evidence import CaseScore, CaseScores, label_evidence, paired
from locum.clients.folder import SiteFolder, SiteSettings, load
from locum.clients.inventory import Inventory
from locum.clients.previews import preview
from locum.clients.profiling import chosen_samples, profile_of
from locum.clients.stream import segment_stream
from locum.imaging.case import Subset
from locum.imaging.coding import Coding
from locum.imaging.layouts.attributes import DESCRIBING_TAGS
from locum.imaging.pieces import BLOCK_MM, in_one_piece, prune
from locum.learning.checkpoint import Checkpoint
from locum.learning.device import Device
from locum.learning.patches import Patches
from locum.learning.resuming import ResumeFile
from locum.methods.registry import METHODS, make_method
from locum.methods.visiting import Visitor, served_network
from locum.metrics.gate import GATE_PATIENTS
from locum.metrics.masks import label_pairs
from locum.networks.registry import NETWORKS
from locum.scenario.training import Plan, Task
from locum.serving.evidence import observe
from locum.serving.windows import segment
from locum.support.errors import Problems, Refusal
from locum.support.files import digest_of
from locum.support.progress import track


class SiteClient:
    def __init__(self, folder: SiteFolder, device: str) -> None:
        self.folder = folder
        self.settings = load(folder.settings, SiteSettings)
        self._device = device

    def lend(self, request: protocol.Lend) -> tuple[protocol.Lent, bytes]:
        if request.purpose not in self.settings.source.shares:
            raise Refusal(f"Cases were asked for {request.purpose}, which 'shares' does not list.")
        parcels = lending.parcels(
            SiteCases(self.folder, request.deliveries).samples(request)["training"],
            request.share,
            request.seed,
        )
        parcel = parcels[request.parcel]
        return protocol.Lent(cases=len(parcel), parcels=len(parcels)), lending.wrap(parcel)

    def borrow(self, parcel: bytes) -> protocol.Borrowed:
        return protocol.Borrowed(cases=lending.unwrap(parcel, self.folder.borrowed))

    def train(self, request: protocol.Train, model: bytes | None) -> tuple[protocol.Trained, bytes]:
        try:
            reply = self._visit(request, model)
        finally:
            shutil.rmtree(self.folder.borrowed, ignore_errors=True)
        shutil.rmtree(self.folder.unfinished, ignore_errors=True)
        return reply

    def _visit(
        self, request: protocol.Train, model: bytes | None
    ) -> tuple[protocol.Trained, bytes]:
        device = self._device_for(request)
        site_cases = SiteCases(self.folder, request.deliveries)
        Problems(
            vanishing_labels(site_cases.inventory, request.plan, self.settings.name)
        ).raise_if_any()
        samples = site_cases.samples(request)
        examples = {
            loan.task: lending.borrowed(self.folder.borrowed, loan.parcels)
            for loan in request.loans
        }
        examples[request.task] = samples["training"]
        validation = {request.task: samples["validation"] or samples["training"]}
        patches = Patches(examples, request.plan, request.recipe, device, validation)
        arrived = Checkpoint.from_bytes(model) if model else None
        method = make_method(request.method)
        visitor = Visitor(method, arrived, patches, earlier=request.visited, seed=request.seed)
        reply, content = self._fit(request, model, visitor)
        one_piece = {
            task.site: _one_piece(cases, task, request.plan, site_cases.inventory)
            for task, cases in examples.items()
        }
        trained = Checkpoint.from_bytes(content)
        measured = Checkpoint(trained.weights, visitor.measure(trained.weights), trained.snapshots)
        return reply.model_copy(update={"one_piece": one_piece}), measured.to_bytes()

    def _fit(
        self, request: protocol.Train, model: bytes | None, visitor: Visitor
    ) -> tuple[protocol.Trained, bytes]:
        """Runs the training steps of a visit, without what is measured after them."""
        key = self._key(request, model)
        trained, outcome = visitor.train(
            span=range(*request.span) if request.span else None,
            snapshots_at=request.snapshots_at,
            resume_file=ResumeFile(self.folder.unfinished / f"{key}.safetensors"),
        )
        reply = protocol.Trained(
            loss=outcome.loss if math.isfinite(outcome.loss) else None,
            steps=outcome.steps,
            seconds=round(outcome.seconds, 3),
            environment=_environment(visitor.visit.patches.device),
            one_piece={},
        )
        return reply, trained.to_bytes()

    def score(self, request: protocol.Score, model: bytes) -> tuple[Scores, bytes]:
        site_cases, plan = SiteCases(self.folder, request.deliveries), request.plan
        network, device = self._network(request, model), self._device_for(request)
        values = {label: plan.labels.index(label) + 1 for label in site_cases.inventory.labels}
        samples, coding = site_cases.samples(request), Coding.of(plan)
        tolerance = None if request.validation_only else request.tolerance
        picture, kept = b"", []

        def scores(subset: Subset, most_patients: int | None = None) -> Iterator[scoring.Scored]:
            nonlocal picture
            cases = [item.case for item in site_cases.inventory.of(subset) for _ in item.findings]
            pairs = list(zip(samples[subset], cases, strict=True))
            if most_patients is not None:
                pairs = list({case.patient: (sample, case) for sample, case in pairs}.values())
                pairs = sorted(pairs, key=lambda pair: pair[0].stem.name)[:most_patients]
            for sample, case in track(pairs, f"Scoring at {request.site}", len(pairs)):
                prepared, spacing = sample.prepared()
                mask = segment(network, prepared, plan, device)
                prune(mask, coding, request.pruned, spacing)
                truth = sample.truth()
                if subset == "test" and not picture and self._may_show(request.preview):
                    picture = preview(prepared, truth, mask, plan)
                labels = label_pairs(mask, truth, coding, values, set(sample.unknown()))
                scored = scoring.score_case(case, labels, spacing, tolerance)
                kept.append(scored.as_kept(sample.stem.name, subset))
                yield scored

        validation = list(scores("validation"))
        if request.validation_only:
            return Scores(validation=scoring.mean_dice(validation), test={}), b""
        if request.with_training:
            lacking = GATE_PATIENTS - len({scored.case.patient for scored in validation})
            list(scores("training", max(lacking, 0)))
        test = list(scores("test"))
        columns, smallest = self._grouping
        found = Scores(
            validation=scoring.mean_dice(validation),
            test=scoring.mean_dice(test),
            interval=scoring.interval(test, list(values)),
            details=scoring.details(test),
            groups={column: scoring.groups(test, column, smallest) for column in columns},
            evidence=self._evidence(request, kept),
        )
        return found, picture

    def _evidence(self, request: protocol.Score, cases: Sequence[CaseScore]) -> Evidence:
        """Keeps the cases' scores, and compares them with those kept for the rivals."""
        stored = CaseScores(cases=tuple(cases))
        key = digest_of([case.model_dump(exclude={"patient"}) for case in cases])
        stored.write(self.folder.case_scores(key))
        against: dict[str, Paired] = {}
        for rival in request.against:
            subsets: list[Subset] = (
                ["validation", "training"] if rival.with_training else ["validation"]
            )
            if (path := self.folder.case_scores(rival.key)).exists():
                found = paired(cases, CaseScores.read(path).cases, rival.labels, subsets)
                against |= {rival.key: found} if found else {}
        return Evidence(key=key, labels=label_evidence(cases), against=against)

    def profile(self, request: protocol.MakeProfile, model: bytes) -> protocol.Profiled:
        site_cases = SiteCases(self.folder, request.deliveries)
        columns, smallest = self._grouping
        chosen = chosen_samples(site_cases.inventory, site_cases.samples(request), smallest)
        cases = [item.case for item in site_cases.inventory.items]
        counts = {
            key: scoring.group_sizes(cases, key, smallest) for key in (*columns, *DESCRIBING_TAGS)
        }
        population = {key: sizes for key, sizes in counts.items() if sizes}
        if len(chosen) < max(FEWEST_PATIENTS, smallest):
            return protocol.Profiled(profile=None, population=population)
        network, device = self._network(request, model), self._device_for(request)
        observer = partial(
            observe, network, plan=request.plan, device=device, pruned=request.pruned
        )
        profile = profile_of(site_cases.inventory, chosen, request.plan, observer)
        return protocol.Profiled(profile=profile, population=population)

    def segment_stream(self, request: protocol.SegmentStream, model: bytes) -> None:
        segment_stream(request, model, self.folder, self._device)

    def _network(self, request: protocol.Inference[Any], model: bytes) -> nn.Module:
        method, weights = make_method(request.method), Checkpoint.from_bytes(model).weights
        device = self._device_for(request)
        return served_network(method, weights, request.plan, device, request.visited, request.site)

    def _may_show(self, what: str | None) -> bool:
        if what == "phantom":
            return self.settings.has_only_phantoms
        return what == "patient" and "previews" in self.settings.source.shares

    @property
    def _grouping(self) -> tuple[tuple[str, ...], int]:
        return self.settings.source.group_by, self.settings.source.smallest_group

    def _key(self, request: protocol.Train | protocol.Inference[Any], model: bytes | None) -> str:
        """Returns a digest of the request, model, environment and code that decide an answer."""
        environment = _environment(self._device_for(request))
        content = hashlib.sha256(model or b"").hexdigest()
        code = METHODS.code_digest(request.method), NETWORKS.code_digest(request.plan.network)
        return digest_of([request.model_dump(), content, environment, code])

    def _device_for(self, request: protocol.Work[Any]) -> Device:
        return Device.choose(self._device, request.recipe.precision)


def _one_piece(
    cases: Sequence[CachedSample], task: Task, plan: Plan, inventory: Inventory
) -> tuple[int, ...]:
    """Returns the labels that the cases show as one piece, if the plan prunes stray pieces."""
    if not plan.prune:
        return ()
    spacing = [step or BLOCK_MM for step in plan.spacing]  # Where slices vary, each is a block.
    drawn_spacing = np.median([case.spacing for case in inventory.measurements("training")], axis=0)
    steps = zip(plan.spacing, drawn_spacing, strict=True)
    coarseness = math.prod(new / old for new, old in steps if new)
    masks = (case.labels() for case in cases)
    return in_one_piece(masks, Coding.of(plan), task.labels, spacing, coarseness)


def _environment(device: Device) -> dict[str, str]:
    return {**_software(), **device.description()}


@cache
def _software() -> dict[str, str]:
    versions = {name: version(name) for name in LIBRARIES}
    return {"locum": __version__, "python": platform.python_version(), **versions}
