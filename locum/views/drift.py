"""A site's drift alarms in words, for `status`, the report and MLflow alike."""

from collections.abc import Iterator

from locum.audit.monitoring import Alarm, Episode
from locum.audit.state import State
from locum.support.errors import counted

REMEDIES = {
    "visit": "Add masks for some new scans, and order a visit with a "
    "`new_data` event or `locum deploy visit`",
    "rollback": "The scans look as before, and the version is new: roll the site back",
}


def alarm_words(alarm: Alarm) -> str:
    return f"{alarm.flagged} of {alarm.among} scans in a row were doubtful"


def standing_alarm(state: State, name: str) -> str | None:
    """Returns the site's alarm and what to do about it, if it has one."""
    if not (episode := state.sites[name].episode):
        return None
    if episode.answer:
        next_step = f"Version {episode.answer[0]} answers it, and it ends once scans are ok again"
    elif episode.visit:
        next_step = f"Version {episode.visit} was trained for it, and is not served"
    else:
        next_step = "A visit is due" if name in state.due else REMEDIES[episode.alarm.remedy]
    return f"drift alarm since {episode.raised}: {alarm_words(episode.alarm)}. {next_step}"


def story(state: State, name: str, episode: Episode) -> Iterator[str]:
    """Yields the sentences that tell one alarm: the change, the drop, the repair and the delays."""
    stream, alarm = state.scenario.stream_at(name), episode.alarm
    changed = (
        stream.changes if stream and stream.changes and stream.changes <= episode.raised else None
    )
    if changed:
        scans = counted((episode.raised - changed).days + 1, "scan")
        yield f"The simulated scanner changed on {changed}, and the alarm came after {scans}."
    yield f"It was raised on {episode.raised}, when {alarm_words(alarm)}."
    blocks = state.sites[name].blocks
    is_true = bool(blocks) and all(block.true_dice is not None for block in blocks)
    dice = {block.last: block.true_dice if is_true else block.expected_dice for block in blocks}
    before = [score for last, score in dice.items() if score and last <= alarm.scan - alarm.among]
    after = [score for last, score in dice.items() if score is not None and last >= alarm.scan]
    kind = "True" if is_true else "Expected"
    if before and after:
        yield f"{kind} Dice went from {before[-1]:.2f} to {min(after[:2]):.2f}."
    if episode.answer:
        version, day = episode.answer
        since = f"{counted((day - (changed or episode.raised)).days, 'day')} after the"
        yield f"Version {version} answered it on {day}, {since} {'change' if changed else 'alarm'}."
    if episode.ended:
        latest = f", and {kind.lower()} Dice was last {after[-1]:.2f}" if after else ""
        yield f"The alarm ended on {episode.ended}{latest}."
    elif not episode.answer:
        yield f"{REMEDIES[alarm.remedy]}."
