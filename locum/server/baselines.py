"""Models that a run is measured against. They have its network, and are never served."""

from collections import Counter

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


class Baselines:
    def __init__(self, ledger: Ledger, link: Link) -> None:
        self._ledger, self._state, self._link = ledger, ledger.state, link
        self._store = ModelStore(ledger.run)
        self._pool = Lender(ledger, link, "pooling", 1.0)

    def catch_up(self) -> None:
        """Trains and scores the baselines that are due at the sites that have arrived."""
        state = self._state
        if not state.planned:
            return
        if "joint" in state.scenario.baselines:
            self._pool.collect()
        for name in state.scenario.baselines:
            trained = Counter(model.site for model in state.baselines_of(name))
            trained.update(visit.site for visit in state.failed_baselines if visit.baseline == name)
            for site in state.trainers(online=True):
                turns = {"independent": 1, "fedavg": 1 + state.sites[site].deliveries}
                if trained[site] < turns.get(name, 0):
                    self._train(name, site)
        self._score()

    def finish(self) -> None:
        """Trains and scores the joint baseline, once no site is still to come."""
        state = self._state
        if "joint" in state.scenario.baselines and state.planned and (site := state.host):
            pooled = self._pool.sites(besides="")
            data = {name: state.sites[name].holdings.digest for name in pooled}
            data[site] = state.sites[site].holdings.digest
            has_failed = any(visit.baseline == "joint" for visit in state.failed_baselines)
            known = [model.data for model in state.baselines_of("joint")]
            # A subset of earlier data, as after a withdrawal, would give no better reference.
            if not (has_failed or any(data.items() <= earlier.items() for earlier in known)):
                self._train("joint", site)
        self._score()

    def _train(self, name: Baseline, site: str) -> None:
        state = self._state
        parent = next(reversed(state.baselines_of(name)), None) if name == "fedavg" else None
        sites = len(self._pool.sites(besides=site)) + 1 if name == "joint" else 1
        method = make_method(state.scenario.method).bare(sites) or state.scenario.method
        if name == "fedavg":
            method = MethodChoice(name=name)
        turn = Turn(
            state,
            self._link,
            site=site,
            method=method,
            earlier=parent.visited if parent else (),
            one_piece=parent.one_piece if parent else {},
            lender=self._pool if name == "joint" else None,
            is_baseline=True,
        )
        try:
            trained = (
                make_method(method).conduct(turn, stored_model(self._ledger, parent.model))
                if parent
                else turn.train(None)
            )
        except Diverged:
            say(f"  the {name} baseline diverged at {site}, and is left out")
            traffic = tuple(turn.traffic)
            self._ledger.append(
                facts.VisitDiscarded(site=site, cause="diverged", baseline=name, traffic=traffic)
            )
            return
        digest = self._store.put(Checkpoint(trained.weights).to_bytes())
        fact = facts.BaselineTrained(
            baseline=name, method=method, model=digest, **turn.training_fields()
        )
        self._ledger.append(fact)
        say(f"  the {name} baseline trained at {site} in {duration(fact.seconds)}")

    def _score(self) -> None:
        """Scores each independent model, for the inter-task matrix, and other baselines' newest."""
        state = self._state
        for name in state.scenario.baselines:
            models = state.baselines_of(name)
            if name != "independent":
                models = models[-1:]
            for trained in models:
                sites = [
                    site
                    for site in state.online
                    if trained.model not in state.sites[site].references
                ]
                if sites:
                    record_scores(self._ledger, self._link, trained, sites)
