"""Seeds that depend on what a draw is for, and not on what was drawn before it."""

from locum.support.files import digest_of


def seed_for(*purpose: str | int) -> int:
    return int(digest_of(purpose)[:12], 16)
