"""Whether a site serves a version. The gate sees validation scores only."""

from locum.audit.facts import GateDecided
from locum.audit.ledger import Ledger
from locum.audit.state import State
from locum.errors import counted

# So that a drop of exactly the allowed size passes, however it rounds.
ROUNDING = 1e-9


def decide_waiting(ledger: Ledger) -> list[GateDecided]:
    """Decide under the lock, so that a rollback during a run is never overruled."""
    decisions = []
    with ledger.writing():
        for name, site in ledger.state.sites.items():
            while site.undecided and site.online and not site.stale:
                decisions.append(decide(ledger.state, name, site.undecided[0]))
                ledger.append(decisions[-1])
    return decisions


def decide(state: State, name: str, version: int) -> GateDecided:
    gate, objection = state.scenario.gate, objection_to(state, name, version)
    waits = not objection and gate.approval == "manual"
    reason = objection or ("passed the gate" if gate.enabled else "the gate is off")
    return GateDecided(
        version=version,
        site=name,
        serves=not (objection or waits),
        waits=waits,
        reason=reason + ", and waits for approval" * waits,
    )


def objection_to(state: State, name: str, version: int) -> str | None:
    if state.sites[name].pinned:
        return f"pinned to version {state.sites[name].version}"
    if not (state.scenario.gate.enabled and (objections := _objections(state, name, version))):
        return None
    more = len(objections) - 1
    return objections[0] + (f", and {counted(more, 'more label')} failed" if more else "")


def _objections(state: State, name: str, version: int) -> list[str]:
    site, gate = state.sites[name], state.scenario.gate
    candidate = state.validated(name, version)
    if not candidate:
        return ["none of its labels could be validated here"]
    served = {earlier: state.validated(name, earlier) for earlier in site.has_served}
    objections = []
    for label, dice in candidate.items():
        best = max(((its[label], at) for at, its in served.items() if label in its), default=None)
        if best is None and dice < gate.min_dice:
            objections.append(f"{label} has {dice:.3f}, below the minimum of {gate.min_dice:g}")
        elif best and best[0] - dice > gate.max_dice_drop + ROUNDING:
            objections.append(f"{label} fell to {dice:.3f} from {best[0]:.3f} in version {best[1]}")
    return objections
