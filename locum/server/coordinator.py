"""Walks the timeline. Each step first asks the ledger whether it is done, and that is resuming."""

from locum import protocol
from locum.audit import facts
from locum.audit.ledger import Ledger
from locum.audit.store import ModelStore
from locum.learning.checkpoint import Checkpoint
from locum.methods.registry import make_method
from locum.progress import duration, say
from locum.scenario.timeline import Event, timeline
from locum.server.baselines import Baselines
from locum.server.gate import decide_waiting
from locum.server.lending import Lender
from locum.server.link import Link
from locum.server.turn import Turn, score_at


class Coordinator:
    def __init__(self, ledger: Ledger, link: Link) -> None:
        self._ledger, self._state, self._link = ledger, ledger.state, link
        self._store = ModelStore(ledger.run)
        self._method = method = make_method(ledger.state.scenario.method)
        self._lender = method.consent and Lender(
            ledger, link, method.consent, method.borrowed_share
        )
        self._baselines = Baselines(ledger, link)

    def run(self) -> None:
        self._settle()
        for event in timeline(self._state.scenario):
            if event.action == "leaves":
                self._leave(event)
            elif event.site.name not in self._state.sites:
                self._join(event)
                self._settle()
        if self._method.consent == "pooling" and self._state.due and (host := self._state.host):
            self._visit(host, parent=None)
        self._baselines.finish()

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

    def _settle(self) -> None:
        """Do all that the ledger calls for."""
        state = self._state
        self._offer_newest()
        for site in [name for name in state.due if state.sites[name].online]:
            self._fix_plan(site)
            if self._lender:
                self._lender.collect()
            if self._method.consent != "pooling":
                self._visit(site, parent=state.newest)
        self._baselines.catch_up()

    def _fix_plan(self, site: str) -> None:
        if not self._state.planned:
            answer = self._link.ask(site, protocol.Describe())
            plan, recipe = self._method.plan(answer.body, self._state.scenario)
            self._ledger.append(
                facts.PlanFixed(site=site, plan=plan, recipe=recipe, traffic=answer.traffic)
            )

    def _visit(self, site: str, *, parent: facts.VersionTrained | None) -> None:
        turn = Turn(
            self._state,
            self._link,
            site=site,
            method=self._state.scenario.method,
            earlier=parent.visited if parent else (),
            lender=self._lender,
        )
        trained = self._method.conduct(turn, self._model(parent) if parent else None)
        version = facts.VersionTrained(
            version=len(self._state.versions) + 1,
            parent=parent and parent.version,
            model=self._store.put(trained.to_bytes()),
            **turn.account(),
        )
        self._ledger.append(version)
        say(f"  version {version.version} trained at {site} in {duration(version.seconds)}")
        self._offer_newest()

    def _offer_newest(self) -> None:
        """Every online site scores the newest version once, and its gate decides."""
        state = self._state
        if not (newest := state.newest):
            return
        # The omega scores need every stage at a site that only evaluates, however late it joins.
        if judges := set(state.online) - set(state.trainers(online=True)):
            for version in state.ancestry(newest.parent):
                self._score(version, sorted(judges))
        self._score(newest, state.online)
        for decision in decide_waiting(self._ledger):
            verdict = "serves it" if decision.serves else f"refuses it: {decision.reason}"
            say(f"  version {decision.version}: {decision.site} {verdict}")

    def _score(self, version: facts.VersionTrained, sites: list[str]) -> None:
        state = self._state
        if sites := [it for it in sites if version.version not in state.sites[it].scores]:
            answers = score_at(
                sites,
                self._model(version).weights,
                method=state.scenario.method,
                visited=version.visited,
                state=state,
                link=self._link,
            )
            for site, answer in answers.items():
                self._ledger.append(
                    facts.VersionScored(
                        version=version.version,
                        site=site,
                        traffic=answer.traffic,
                        **dict(answer.body),
                    )
                )

    def _model(self, version: facts.VersionTrained) -> Checkpoint:
        return Checkpoint.from_bytes(self._store.get(version.model))
