"""A method that runs beside the scenario's, to be measured against. Its models are never served.

It shares the run's ledger, so that the cases which it moves are on the signed record too.
"""

from locum.audit import facts
from locum.audit.ledger import Ledger
from locum.audit.model_store import ModelStore
from locum.learning.checkpoint import Checkpoint
from locum.methods.registry import make_method
from locum.scenario.schema import Baseline, MethodChoice
from locum.server.lending import Lender
from locum.server.link import Link
from locum.server.scoring import record_scores, stored_model
from locum.server.turn import Diverged, Turn
from locum.support.progress import duration, say


class BaselineRun:
    def __init__(self, name: Baseline, ledger: Ledger, link: Link) -> None:
        self._name, self._ledger, self._state, self._link = name, ledger, ledger.state, link
        self._method = method = make_method(MethodChoice(name=name))
        self._pool = Lender(ledger, link, "pooling", 1.0) if method.pools else None

    def catch_up(self) -> None:
        """Takes the turns that are due at the sites that have arrived, and scores the models."""
        if self._pool:
            self._pool.collect()
        else:
            taken = [model.site for model in self._models] + self._failures
            for site in self._state.trainers(online=True):
                deliveries = 0 if self._method.starts_afresh else self._state.sites[site].deliveries
                if taken.count(site) <= deliveries:
                    self._train(site)
        self._score()

    def finish(self) -> None:
        """Trains on pooled cases, once no site is still to come."""
        state = self._state
        if self._pool and state.host and not self._failures:
            pooled = [*self._pool.sites(besides=""), state.host]
            data = {name: state.sites[name].holdings.digest for name in pooled}
            # A subset of earlier data, as after a withdrawal, would give no better reference.
            if not any(data.items() <= model.data.items() for model in self._models):
                self._train(state.host)
        self._score()

    @property
    def _models(self) -> list[facts.BaselineTrained]:
        return self._state.baselines_of(self._name)

    @property
    def _failures(self) -> list[str]:
        failed = self._state.failed_baselines
        return [visit.site for visit in failed if visit.baseline == self._name]

    def _train(self, site: str) -> None:
        choice, parent = MethodChoice(name=self._name), next(reversed(self._models), None)
        if self._pool or self._method.starts_afresh:
            # Training from scratch can use the run's own network, whatever its method.
            own = self._state.scenario.method
            sites = 1 + len(self._pool.sites(besides=site)) if self._pool else 1
            choice, parent = make_method(own).bare(sites) or own, None
        turn = Turn(
            self._state,
            self._link,
            site=site,
            method=choice,
            earlier=parent.visited if parent else (),
            one_piece=parent.one_piece if parent else {},
            lender=self._pool,
            is_baseline=True,
        )
        try:
            if parent:
                trained = self._method.conduct(turn, stored_model(self._ledger, parent.model))
            else:
                trained = turn.train(None)
        except Diverged:
            say(f"  the {self._name} baseline diverged at {site}, and is left out")
            self._ledger.append(turn.discarded("diverged", baseline=self._name))
            return
        digest = ModelStore(self._ledger.run).put(Checkpoint(trained.weights).to_bytes())
        fact = facts.BaselineTrained(
            baseline=self._name, method=choice, model=digest, **turn.training_fields()
        )
        self._ledger.append(fact)
        say(f"  the {self._name} baseline trained at {site} in {duration(fact.seconds)}")

    def _score(self) -> None:
        """Scores the newest model, or all where none descends from another."""
        state = self._state
        for trained in self._models if self._method.starts_afresh else self._models[-1:]:
            sites = [
                site for site in state.online if trained.model not in state.sites[site].references
            ]
            if sites:
                record_scores(self._ledger, self._link, trained, sites)
