"""Walks the timeline. Each step first asks the ledger whether it is done, and that is resuming."""

from typing import Any

from locum import protocol
from locum.audit import facts
from locum.audit.ledger import Ledger
from locum.audit.store import ModelStore
from locum.errors import RunError
from locum.imaging.planning import make_plan
from locum.learning.checkpoint import Checkpoint
from locum.methods.registry import make_method
from locum.progress import duration, say
from locum.scenario.timeline import Event, timeline
from locum.seeds import seed_for
from locum.server.gate import decide_waiting
from locum.server.link import Link


class Coordinator:
    def __init__(self, ledger: Ledger, link: Link) -> None:
        self._ledger = ledger
        self._state = ledger.state
        self._store = ModelStore(ledger.run)
        self._link = link

    def run(self) -> None:
        self._offer_newest()
        for event in timeline(self._state.scenario):
            name = event.site.name
            if event.action == "leaves":
                self._leave(event)
                continue
            if name not in self._state.sites:
                self._join(event)
                self._offer_newest()
            if event.site.trains and name not in self._state.visited(len(self._state.versions)):
                self._fix_plan(name)
                self._visit(name)
                self._offer_newest()

    def _join(self, event: Event) -> None:
        name = event.site.name
        answer = self._link.ask(name, protocol.Join())
        joined = facts.SiteJoined(site=name, holdings=answer.body, traffic=answer.traffic)
        self._ledger.append(joined, day=event.day)
        count = sum(answer.body.cases.values())
        say(f"{name} joins{f' on {event.day}' if event.day else ''} with {count} cases")

    def _leave(self, event: Event) -> None:
        if self._state.sites[event.site.name].online:
            self._ledger.append(facts.SiteLeft(site=event.site.name), day=event.day)
            say(f"{event.site.name} leaves on {event.day}")

    def _fix_plan(self, site: str) -> None:
        if not self._state.planned:
            answer = self._link.ask(site, protocol.Describe())
            plan, recipe = make_plan(answer.body, self._state.scenario)
            self._ledger.append(
                facts.PlanFixed(site=site, plan=plan, recipe=recipe, traffic=answer.traffic)
            )

    def _visit(self, site: str) -> None:
        scenario, parent = self._state.scenario, self._state.newest
        model = self._store.get(parent.model) if parent else None
        work = self._work(site)
        seed = seed_for(scenario.seed, site, work["visited"].count(site))
        answer = self._link.ask(site, protocol.Train(**work, seed=seed), model)
        assert answer.model
        trained = Checkpoint.from_bytes(answer.model)
        if answer.body.loss is None or not trained.is_finite():
            raise RunError(
                f"Training diverged at '{site}', and its model was discarded. "
                "Start a new run with a lower training.learning_rate."
            )
        memory = Checkpoint.from_bytes(model).memory if model else {}
        memory = make_method(scenario.method).fold(memory, trained.memory)
        version = facts.VersionTrained(
            version=len(self._state.versions) + 1,
            parent=parent.version if parent else None,
            site=site,
            model=self._store.put(Checkpoint(trained.weights, memory).to_bytes()),
            seed=seed,
            traffic=answer.traffic,
            **answer.body.model_dump(),
        )
        self._ledger.append(version)
        say(f"  version {version.version} trained at {site} in {duration(version.seconds)}")

    def _offer_newest(self) -> None:
        """Every online site scores the newest version once, and its gate decides."""
        if not (newest := self._state.newest):
            return
        requests = {
            name: protocol.Score(**self._work(name))
            for name, site in self._state.sites.items()
            if site.online and newest.version not in site.scores
        }
        if requests:
            weights = Checkpoint.from_bytes(self._store.get(newest.model)).weights
            answers = self._link.ask_each(requests, Checkpoint(weights).to_bytes())
            for site, answer in answers.items():
                self._ledger.append(
                    facts.VersionScored(
                        version=newest.version,
                        site=site,
                        traffic=answer.traffic,
                        **answer.body.model_dump(),
                    )
                )
        for decision in decide_waiting(self._ledger):
            verdict = "serves it" if decision.serves else f"refuses it: {decision.reason}"
            say(f"  version {decision.version}: {decision.site} {verdict}")

    def _work(self, site: str) -> dict[str, Any]:
        state = self._state
        return {
            "plan": state.plan,
            "recipe": state.recipe,
            "method": state.scenario.method,
            "visited": state.visited(len(state.versions)),
            "holdings": state.sites[site].holdings.digest,
        }
