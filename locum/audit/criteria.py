"""What a label must reach on a site's validation cases to pass its gate."""

from collections.abc import Mapping

from locum.scenario.schema import Gate

Dice = Mapping[str, float]

# So that a drop of exactly the allowed size passes, however it rounds.
ROUNDING = 1e-9


def failed_labels(gate: Gate, candidate: Dice, served: Mapping[int, Dice]) -> dict[str, str]:
    """Each with the reason. `served` has the scores of the versions that the site has served."""
    failed = {}
    for label, dice in candidate.items():
        earlier = ((scores[label], number) for number, scores in served.items() if label in scores)
        best = max(earlier, default=None)
        if best is None and dice < gate.min_dice:
            failed[label] = f"{label} has {dice:.3f}, below the minimum of {gate.min_dice:g}"
        elif best and best[0] - dice > gate.max_dice_drop + ROUNDING:
            failed[label] = f"{label} fell to {dice:.3f} from {best[0]:.3f} in version {best[1]}"
    return failed
