"""Walks the timeline. A run resumes because each step first asks the ledger whether it is done."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from typing import Literal

from locum import protocol
from locum.audit import facts
from locum.audit.ledger import Ledger
from locum.audit.model_store import ModelStore
from locum.learning.checkpoint import Checkpoint
from locum.methods.registry import make_method
from locum.scenario.timeline import timeline
from locum.server import previews
from locum.server.baselines import BaselineRun
from locum.server.events import apply_moment, count_cases
from locum.server.gate import decide_waiting
from locum.server.lending import Lender, purge
from locum.server.link import Link
from locum.server.monitoring import record_profiles
from locum.server.scoring import record_scores, stored_model
from locum.server.turn import Diverged, Turn
from locum.support.progress import duration, say


class Outdated(Exception):
    """A deployment's scenario was amended while its first model was under way."""


class Coordinator:
    def __init__(self, ledger: Ledger, link: Link) -> None:
        self._ledger, self._state, self._link = ledger, ledger.state, link
        self._store = ModelStore(ledger.run)
        self._method = method = make_method(ledger.state.scenario.method)
        self._lender: Lender | None = None
        if method.consent:
            self._lender = Lender(ledger, link, method.consent, method.borrowed_share)
        self._divergences: list[Diverged] = []
        self._replans = ledger.state.replans

    @property
    def is_outdated(self) -> bool:
        return self._replans != self._state.replans

    @contextmanager
    def _recording(self) -> Iterator[None]:
        with self._ledger.writing():
            if self.is_outdated:
                raise Outdated
            yield

    def run(self, until: date | None = None) -> None:
        """Walks the timeline. A visit that diverges stops no other site, but fails the run."""
        state = self._state
        for site in state.scenario.sites:
            if site.name in state.sites:
                purge(self._ledger, site.name, keep=site.shares)
        count_cases(state.online, self._ledger, self._link)
        for name, number in previews.missing(self._ledger):
            record_scores(self._ledger, self._link, state.versions[number], [name])
        moments = timeline(state.scenario)
        while True:
            self.settle()
            coming = moments[state.events :]
            if not any(moment.action in ("joins", "new_data") for moment in coming):
                self.finish()
            if not coming:
                break
            if until and (coming[0].day or date.min) > until:
                if state.day != until:
                    self._ledger.append(facts.ClockAdvanced(), day=until)
                break
            apply_moment(coming[0], self._ledger, self._link)
        record_profiles(state.online, self._ledger, self._link)
        if self._divergences:
            raise self._divergences[0]

    def settle(self) -> None:
        """Does all the scoring, gating, lending and training that the ledger shows to be due."""
        state = self._state
        self._offer_newest()
        if site := state.next_due:
            self._fix_plan(site)
        if self._lender and state.planned:
            self._lender.collect()
        while not self._method.pools and (site := state.next_due):
            self._visit(site)
        for baseline in self._baselines:
            baseline.catch_up()

    def finish(self) -> None:
        """Trains the models that pool the sites' cases, once no more cases are to come."""
        state = self._state
        if self._method.pools and self._pooled_turns and (host := state.host):
            self._visit(host)
        for baseline in self._baselines:
            baseline.finish()

    @property
    def _baselines(self) -> list[BaselineRun]:
        names = self._state.scenario.baselines if self._state.planned else ()
        return [BaselineRun(name, self._ledger, self._link) for name in names]

    @property
    def _pooled_turns(self) -> tuple[str, ...]:
        """The due sites whose cases are pooled. A site that does not share goes on waiting."""
        pooled = self._lender.sites(besides="") if self._lender else []
        return tuple(name for name in self._state.due if name in pooled)

    def _fix_plan(self, site: str) -> None:
        if not self._state.planned:
            answer = self._link.ask(site, protocol.Describe())
            plan, recipe = self._method.checked_plan(answer.body, self._state.scenario)
            with self._recording():
                self._ledger.append(
                    facts.PlanFixed(site=site, plan=plan, recipe=recipe, traffic=answer.traffic)
                )

    def _visit(self, site: str) -> None:
        state, ledger = self._state, self._ledger
        with self._recording():
            parent = None if self._method.pools else state.newest
        waiting = self._pooled_turns if self._method.pools else (site,)
        say(f"  the model visits {site}")
        earlier, model = self._starting_model(parent)
        source = parent or state.origin
        turn = Turn(
            state,
            self._link,
            site=site,
            method=state.scenario.method,
            earlier=earlier,
            one_piece=source.one_piece if source else {},
            lender=self._lender,
        )

        def discard(cause: Literal["diverged", "recalled"]) -> None:
            with self._recording():
                ledger.append(turn.discarded(cause, turns=waiting))

        try:
            trained = self._method.conduct(turn, model)
        except Diverged as error:
            self._divergences.append(error)
            say(f"  training diverged at {site}; its model is discarded")
            return discard("diverged")
        with self._recording():
            if parent and parent.version in state.recalled:
                say(f"  version {parent.version} was recalled meanwhile; {site} trains again")
                return discard("recalled")
            version = facts.VersionTrained(
                version=len(state.versions) + 1,
                parent=parent.version if parent else None,
                trigger=state.due[waiting[-1]],
                turns=waiting,
                model=self._store.put_version(trained.to_bytes()),
                **turn.training_fields(),
            )
            ledger.append(version)
        say(f"  version {version.version} trained at {site} in {duration(version.seconds)}")
        return self._offer_newest()

    def _starting_model(
        self, parent: facts.VersionTrained | None
    ) -> tuple[tuple[str, ...], Checkpoint | None]:
        """Returns the sites at which the model for a visit has trained, and that model."""
        if parent:
            return parent.visited, stored_model(self._ledger, parent.model)
        if not (origin := self._state.origin):
            return (), None
        model = stored_model(self._ledger, origin.model)
        # What one method remembers means nothing to another, or with other heads.
        theirs = make_method(origin.method)
        remembers = type(theirs) is type(self._method) and theirs.bare(2) == self._method.bare(2)
        sites = tuple(task.site for task in origin.tasks)
        if remembers:
            return sites, model
        return sites, Checkpoint(self._method.adopt(model.weights, sites))

    def _offer_newest(self) -> None:
        """Every online site scores the newest version once, and its gate decides."""
        state = self._state
        wanted: dict[int, list[str]] = {}
        lineage = [ancestor.version for ancestor in state.lineage]
        for name in state.online:
            site = state.sites[name]
            # The omega scores need every stage at a site that only evaluates, even a late one.
            offered = lineage[-1:] if site.trains else lineage
            for number in {*site.stale, *offered}:
                if number not in site.scores:
                    wanted.setdefault(number, []).append(name)
            if any(number not in site.scores for number in offered):
                for number in state.references(name):  # Format 1 kept no case's scores.
                    if not site.scores[number].evidence:
                        wanted.setdefault(number, []).append(name)
        for number in sorted(wanted):
            record_scores(self._ledger, self._link, state.versions[number], wanted[number])
        for decision in decide_waiting(self._ledger):
            say(f"  {decision}")
