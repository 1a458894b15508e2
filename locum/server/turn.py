"""A site's turn at the coordinator: what a method may ask for, and an account of what it did."""

import math
from collections.abc import Mapping
from typing import Any, Literal

from locum import protocol
from locum.audit import facts
from locum.audit.scores import Scores
from locum.audit.state import State
from locum.learning.checkpoint import Checkpoint
from locum.networks.tensors import Tensors, by_prefix
from locum.scenario.schema import MethodChoice
from locum.scenario.training import in_order
from locum.server.lending import Lender
from locum.server.link import Answer, Link, SiteFailure
from locum.server.replies import checked_model
from locum.server.scoring import score_at
from locum.support.errors import RunError
from locum.support.seeds import seed_for


class Diverged(RunError):
    def __init__(self, site: str) -> None:
        super().__init__(
            f"Training diverged at '{site}', and its model was discarded. "
            "Try that visit again with --repeat, or a new run with a lower training.learning_rate."
        )


class Turn:
    """One site's turn to train the model. It is the `Arrival` that a method's `conduct` gets."""

    def __init__(
        self,
        state: State,
        link: Link,
        *,
        site: str,
        method: MethodChoice,
        earlier: tuple[str, ...],
        one_piece: facts.OnePiece,
        lender: Lender | None = None,
        is_baseline: bool = False,
    ) -> None:
        """`one_piece` has the labels that each earlier site's masks show as one piece."""
        self._state, self._link, self._method, self._lender = state, link, method, lender
        self._trajectory_points = 0 if is_baseline else state.scenario.analysis.trajectory
        self.site, self.earlier = site, earlier
        self.online: Mapping[str, int] = {
            name: state.sites[name].holdings.cases["training"]
            for name in in_order(state.trainers(online=True), [site])
        }
        pools = lender is not None and lender.purpose == "pooling"
        self._lenders = lender.sites(besides=site) if lender else []
        if not pools:
            self._lenders = [name for name in earlier if name in self._lenders]
        budgets = 1
        if pools:  # Pooled training gets the steps of every visit that it replaces.
            budgets = sum(1 + state.sites[name].deliveries for name in (site, *self._lenders))
        self.steps = state.recipe.steps * budgets
        visits = 0 if is_baseline else state.sites[site].visits
        self._seed = seed_for(state.scenario.seed, site, visits)
        self._replies: list[protocol.Trained] = []
        self._data_digests = {name: state.sites[name].holdings.digest for name in self._lenders}
        self._one_piece = dict(one_piece)
        self.traffic: list[facts.Traffic] = []
        self._trajectory: list[facts.TrajectoryPoint] = []

    def train(
        self,
        model: Checkpoint | None,
        *,
        at: str | None = None,
        method: MethodChoice | None = None,
        steps: int | None = None,
        span: range | None = None,
    ) -> Checkpoint:
        """Has a site train the model, checks its reply, and adds that to the turn's account."""
        state = self._state
        site = at or self.site
        method = method or self._method
        steps = steps or self.steps
        earlier = self.earlier if model else ()
        if model and self.site in self._data_digests:  # The site has trained in this turn.
            earlier = in_order(earlier, [self.site])
        points = 0 if span else self._trajectory_points
        snapshot_steps = {math.ceil(steps * point / points) for point in range(1, points + 1)}
        fields = protocol.work_fields(state, site)
        fields["recipe"] = state.recipe.model_copy(update={"steps": steps})
        request = protocol.Train(
            **fields,
            method=method,
            visited=tuple(map(state.task, earlier)),
            task=state.task(site),
            loans=self._lender.deliver(self._lenders, to=site) if self._lender else (),
            seed=seed_for(self._seed, len(self._replies)) if self._replies else self._seed,
            span=(span.start, span.stop) if span else None,
            snapshots_at=sorted(snapshot_steps),
        )
        answer = self._link.ask(site, request, model.to_bytes() if model else None)
        self.traffic.append(answer.traffic)
        trained = checked_model(request, model, answer.payload)
        if answer.body.loss is None or not trained.is_finite():
            # A site that only helps in this turn is set aside, and the turn is tried again.
            if state.is_deployed and site != self.site:
                raise SiteFailure(site, "sent values that are not finite")
            raise Diverged(site)
        if request.plan.prune:
            for task in (*(loan.task for loan in request.loans), request.task):
                found = answer.body.one_piece.get(task.site, ())
                # Borrowed cases are only a sample, so they never overrule their own site.
                if task == request.task or task.site not in self._one_piece:
                    self._one_piece[task.site] = tuple(sorted({*found} & {*task.labels}))
        snapshots = {int(step): weights for step, weights in by_prefix(trained.snapshots).items()}
        visited = in_order(earlier, [*self._lenders, site])
        for step in sorted(snapshots):
            self._add_point(self._taken + step, snapshots[step], method, visited)
        self._replies.append(answer.body)
        self._data_digests[site] = request.holdings
        return Checkpoint(trained.weights, trained.memory)

    def observe(self, weights: Tensors) -> None:
        """Adds a point to the trajectory once the steps have reached the next one."""
        if self._taken * self._trajectory_points >= self.steps * (len(self._trajectory) + 1):
            self._add_point(self._taken, weights, self._method, self.visited)

    @property
    def visited(self) -> tuple[str, ...]:
        return in_order(self.earlier, [*self._data_digests, self.site])

    def training_fields(self) -> dict[str, Any]:
        """Returns the fields of a `facts.Training`, except for the model."""
        return {
            "site": self.site,
            "visited": self.visited,
            "data": self._data_digests,
            "seed": self._seed,
            "loss": self._replies[-1].loss,
            "steps": self._taken,
            "seconds": round(sum(reply.seconds for reply in self._replies), 3),
            "environment": self._replies[-1].environment,
            "trajectory": self._trajectory,
            "traffic": self.traffic,
            "one_piece": self._one_piece,
        }

    def discarded(
        self, cause: Literal["diverged", "recalled"], **whose: Any
    ) -> facts.VisitDiscarded:
        """Returns the fact for a turn whose model is never stored."""
        traffic = tuple(self.traffic)
        return facts.VisitDiscarded(site=self.site, cause=cause, traffic=traffic, **whose)

    @property
    def _taken(self) -> int:
        return sum(reply.steps for reply in self._replies)

    def _add_point(
        self, step: int, weights: Tensors, method: MethodChoice, visited: tuple[str, ...]
    ) -> None:
        """Adds a point to the trajectory. A site that fails is left out, to save the visit."""
        sites = self._state.online
        answers: dict[str, Answer[Scores]] = {}
        while sites and not answers:
            try:
                answers = score_at(
                    sites,
                    weights,
                    method=method,
                    visited=visited,
                    one_piece=self._one_piece,
                    state=self._state,
                    link=self._link,
                    validation_only=True,
                )
            except SiteFailure as failure:
                sites.remove(failure.site)
        self.traffic += [answer.traffic for answer in answers.values()]
        dice = {site: answer.body.validation_dice for site, answer in answers.items()}
        self._trajectory.append(facts.TrajectoryPoint(step=step, validation=dice))
