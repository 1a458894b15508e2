"""What a label must reach on a site's validation cases to pass its gate."""

from collections.abc import Mapping

from locum.scenario.schema import Gate

Dice = Mapping[str, float]

# This tolerance lets a drop of exactly the allowed size pass, however it rounds.
ROUNDING = 1e-9


def failed_labels(gate: Gate, candidate: Dice, served: Mapping[int, Dice]) -> dict[str, str]:
    """Return the labels that fail the gate, each with the reason.

    `served` has the scores of the versions that the site has served.
    """
    failed = {}
    for label, dice in candidate.items():
        earlier = ((scores[label], number) for number, scores in served.items() if label in scores)
        best = max(earlier, default=None)
        if best:
            best_dice, version = best
            if best_dice - dice > gate.max_dice_drop + ROUNDING:
                failed[label] = (
                    f"{label} fell to {dice:.3f} from {best_dice:.3f} in version {version}"
                )
        elif dice < gate.min_dice:
            failed[label] = f"{label} has {dice:.3f}, below the minimum of {gate.min_dice:g}"
    return failed
