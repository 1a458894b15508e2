"""Simulated sites that remember their answers, so that work which runs share is done once."""

from collections.abc import Callable
from functools import partial

from filelock import FileLock

from locum import protocol
from locum.audit.scores import Scores
from locum.clients.app import client_app
from locum.clients.cases import SiteCases
from locum.clients.client import SiteClient
from locum.methods.registry import make_method
from locum.methods.visiting import Visitor
from locum.protocol import Reply
from locum.support.files import digest_of, write_durably


class SharesFirstVisits(SiteClient):
    """A client that reuses training from scratch, where most methods and baselines are alike."""

    def _fit(
        self, request: protocol.Train, model: bytes | None, visitor: Visitor
    ) -> tuple[protocol.Trained, bytes]:
        fit = partial(super()._fit, request, model, visitor)
        if model or visitor.visit.notes:
            return fit()
        plainest = make_method(request.method).bare(1 + len(request.loans)) or request.method
        key = self._key(request.model_copy(update={"method": plainest}), None)
        return self._remembered(f"{key}-alike", protocol.Trained, fit)

    def _remembered(
        self, key: str, kind: type[Reply], work: Callable[[], tuple[Reply, bytes]]
    ) -> tuple[Reply, bytes]:
        folder = self.folder.cache / "answers"
        folder.mkdir(parents=True, exist_ok=True)
        body, model = folder / f"{key}.json", folder / f"{key}.safetensors"
        with FileLock(folder / f"{key}.lock"):
            if body.exists():
                return kind.model_validate_json(body.read_bytes()), model.read_bytes()
            reply, content = work()
            write_durably(model, content)
            write_durably(body, reply.model_dump_json().encode())
            return reply, content


class SharesAllWork(SharesFirstVisits):
    """A study's client, which also reuses baselines, scores and the common start of two orders."""

    def _visit(
        self, request: protocol.Train, model: bytes | None
    ) -> tuple[protocol.Trained, bytes]:
        visit = partial(super()._visit, request, model)
        return self._remembered(self._key(request, model), protocol.Trained, visit)

    def score(self, request: protocol.Score, model: bytes) -> tuple[Scores, bytes]:
        request = request.model_copy(update={"preview": None})  # A study draws no masks.
        items = SiteCases(self.folder, request.deliveries).inventory.items
        cases = [(item.case.patient, item.case.attributes) for item in items]
        key = digest_of([self._key(request, model), self._grouping, cases])
        return self._remembered(key, Scores, partial(super().score, request, model))

    def profile(self, request: protocol.MakeProfile, model: bytes) -> protocol.Profiled:
        return protocol.Profiled(profile=None)  # A study serves nobody.


with_baselines = client_app(SharesFirstVisits)
in_a_study = client_app(SharesAllWork)
