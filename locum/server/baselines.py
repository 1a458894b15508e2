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
        """With the sites that have arrived."""
        state = self._state
        if not state.planned:
            return
        if "joint" in state.scenario.baselines:
            self._pool.collect()
        for name in state.scenario.baselines:
            trained = Counter(it.site for it in state.baselines_of(name))
            trained.update(it.site for it in state.failed_baselines if it.baseline == name)
            for site in state.trainers(online=True):
                turns = {"independent": 1, "fedavg": 1 + state.sites[site].deliveries}
                if trained[site] < turns.get(name, 0):
                    self._train(name, site)
        self._score()

    def finish(self) -> None:
        """When no site is still to come."""
        state = self._state
        if "joint" in state.scenario.baselines and state.planned and (site := state.host):
            data = {it: state.sites[it].holdings.digest for it in self._pool.sites(besides="")}
            data[site] = state.sites[site].holdings.digest
            has_failed = any(it.baseline == "joint" for it in state.failed_baselines)
            known = [it.data for it in state.baselines_of("joint")]
            # Fewer cases, as after a withdrawal, make no better ideal.
            if not (has_failed or any(data.items() <= it.items() for it in known)):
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
        fact = facts.BaselineTrained(baseline=name, method=method, model=digest, **turn.account())
        self._ledger.append(fact)
        say(f"  the {name} baseline trained at {site} in {duration(fact.seconds)}")

    def _score(self) -> None:
        """Every site's own model everywhere, which is the inter-task matrix, and others' newest."""
        state = self._state
        for name in state.scenario.baselines:
            models = state.baselines_of(name)
            for it in models if name == "independent" else models[-1:]:
                if sites := [s for s in state.online if it.model not in state.sites[s].references]:
                    record_scores(self._ledger, self._link, it, sites)
