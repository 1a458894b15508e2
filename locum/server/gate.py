"""The gate decides whether a site serves a version. It sees validation scores only."""

from locum.audit.facts import GateDecided
from locum.audit.ledger import Ledger
from locum.audit.state import State
from locum.support.errors import counted


def decide_waiting(ledger: Ledger) -> list[GateDecided]:
    """Decides the undecided versions under the lock, so that a rollback is never overruled."""
    decisions = []
    with ledger.writing():
        for name, site in ledger.state.sites.items():
            while site.undecided and site.online and not site.stale:
                decisions.append(decide(ledger.state, name, site.undecided[0]))
                ledger.append(decisions[-1])
    return decisions


def decide(state: State, name: str, version: int) -> GateDecided:
    gate = state.scenario.gate
    objection = objection_to(state, name, version)
    waits = not objection and gate.approval == "manual"
    reason = objection or ("passed the gate" if gate.enabled else "the gate is off")
    if waits:
        reason += ", and waits for approval"
    return GateDecided(
        version=version,
        site=name,
        serves=not (objection or waits),
        waits=waits,
        reason=reason,
    )


def objection_to(state: State, name: str, version: int) -> str | None:
    if state.sites[name].pinned:
        return f"pinned to version {state.sites[name].version}"
    if not state.scenario.gate.enabled:
        return None
    if not state.validated(name, version):
        return "none of its labels could be validated here"
    if not (failed := state.failed_labels(name, version)):
        return None
    first, *more = failed.values()
    return first + (f", and {counted(len(more), 'more label')} failed" if more else "")
