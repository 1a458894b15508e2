"""The gate for scores that hold only each label's mean, as those of format 1 do."""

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
                fall = f"a validation Dice of {dice:.3f}, from {best_dice:.3f}"
                failed[label] = f"{label} fell to {fall} in version {version}"
        elif dice < gate.min_dice:
            minimum = f"below the minimum of {gate.min_dice:g}"
            failed[label] = f"{label} has a validation Dice of {dice:.3f}, {minimum}"
    return failed
