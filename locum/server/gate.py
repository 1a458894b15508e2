"""Whether a site serves a version. The gate sees validation scores only."""

from locum.audit.facts import GateDecided
from locum.audit.ledger import Ledger
from locum.audit.state import State

# So that a drop of exactly the allowed size passes, however it rounds.
ROUNDING = 1e-9


def decide_waiting(ledger: Ledger) -> list[GateDecided]:
    """Decide under the lock, so that a rollback during a run is never overruled."""
    decisions = []
    with ledger.writing():
        for name, site in ledger.state.sites.items():
            while site.undecided:
                decisions.append(decide(ledger.state, name, site.undecided[0]))
                ledger.append(decisions[-1])
    return decisions


def decide(state: State, name: str, version: int) -> GateDecided:
    site, gate = state.sites[name], state.scenario.gate
    if site.pinned:
        serves, reason = False, f"pinned to version {site.version}"
    elif not gate.enabled:
        serves, reason = True, "the gate is off"
    elif objections := _objections(state, name, version):
        more = len(objections) - 1
        others = f", and {more} more label{'s' * (more > 1)} failed" if more else ""
        serves, reason = False, objections[0] + others
    else:
        serves, reason = True, "passed the gate"
    return GateDecided(version=version, site=name, serves=serves, reason=reason)


def _objections(state: State, name: str, version: int) -> list[str]:
    site, gate = state.sites[name], state.scenario.gate
    candidate = _validated(state, name, version)
    if not candidate:
        return ["none of its labels could be validated here"]
    served = {earlier: _validated(state, name, earlier) for earlier in site.has_served}
    objections = []
    for label, dice in candidate.items():
        best = max(((its[label], at) for at, its in served.items() if label in its), default=None)
        if best is None and dice < gate.min_dice:
            objections.append(f"{label} has {dice:.3f}, below the minimum of {gate.min_dice:g}")
        elif best and best[0] - dice > gate.max_dice_drop + ROUNDING:
            objections.append(f"{label} fell to {dice:.3f} from {best[0]:.3f} in version {best[1]}")
    return objections


def _validated(state: State, name: str, version: int) -> dict[str, float]:
    """A label that no site has taught the version yet is not held against it."""
    learnt = state.learnt_labels(version)
    scores = state.sites[name].scores[version].validation
    return {label: dice for label, dice in scores.items() if dice is not None and label in learnt}
