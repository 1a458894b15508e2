"""What a site reports about the scans of its daily work. All of it is aggregate."""

from dataclasses import dataclass
from datetime import date
from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from locum.scenario.fields import Fraction, Settings

MOST_BLOCKS = 1000


class Block(Settings):
    """Some scans in a row, as many as the site's `smallest_group`."""

    last: PositiveInt
    """The number of its last scan. A site counts its scans from 1."""
    scans: PositiveInt
    review: NonNegativeInt
    refused: NonNegativeInt
    expected_dice: Fraction | None
    true_dice: Fraction | None
    """Each is None unless every scan of the block has one."""


class Alarm(Settings):
    scan: PositiveInt
    """The number of the scan that raised it."""
    flagged: PositiveInt
    among: PositiveInt
    """So many of the scans up to that one were doubtful, among so many."""
    remedy: Literal["visit", "rollback"]


class Monitored(Settings):
    blocks: tuple[Block, ...] = Field(max_length=MOST_BLOCKS)
    alarm: Alarm | None
    """The alarm that stands now, if one does."""


@dataclass
class Episode:
    """An alarm, and what the ledger says came of it."""

    alarm: Alarm
    raised: date
    is_visit_requested: bool = False
    visit: int | None = None
    """The version that the site has trained since."""
    answer: tuple[int, date] | None = None
    """The version that the site has served since, after its own visit or a rollback, and when."""
    ended: date | None = None
