"""The two ways in which a command fails, and a way to report many mistakes at once."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class UserError(Exception):
    """Mistakes that the user can fix. Each problem reads "place: cause. Remedy."."""

    def __init__(self, *problems: str) -> None:
        super().__init__("\n".join(problems))
        self.problems = problems


class RunError(Exception):
    """A run or a verification that failed although the input was acceptable."""


class Refusal(Exception):
    """A request that a site will not carry out, whoever asks."""


class Problems(list[str]):
    """Gathers mistakes, so that the user sees all of them and not just the first."""

    @contextmanager
    def gathering(self) -> Iterator[None]:
        try:
            yield
        except UserError as error:
            self.extend(error.problems)

    def raise_if_any(self) -> None:
        if self:
            raise UserError(*dict.fromkeys(self))


def is_unicode(text: object) -> bool:
    """Return whether the text has no lone surrogate.

    Python keeps a byte that it could not decode as a lone surrogate, which nothing can store.
    """
    return not re.search("[\ud800-\udfff]", str(text))


def refuse_garbled_names(paths: Iterable[object]) -> None:
    Problems(
        f"{path}: has a name that is not UTF-8. Rename it."
        for path in paths
        if not is_unicode(path)
    ).raise_if_any()


def suggestion(word: str, choices: Iterable[str]) -> str:
    """Return a remedy for a mistyped word: the nearest choice, or else all of them."""
    options = list(choices)
    if nearest := get_close_matches(word.casefold(), options, n=1):
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {listing(options, most=30)}."


def listing(items: Iterable[object], *, most: int = 12) -> str:
    words = [str(item) for item in items]
    rest = f" and {len(words) - most} more" if len(words) > most else ""
    return (", ".join(words[:most]) + rest) or "none"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def printable(text: str) -> str:
    """Spell out control characters, so that a name cannot move the cursor or start a line."""
    if text.isprintable():
        return text
    return "".join(
        char if char.isprintable() else char.encode("unicode_escape").decode() for char in text
    )
