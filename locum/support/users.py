"""The name of the user, as the ledger records it."""

import getpass

from locum.support.errors import printable


def current_user() -> str:
    try:
        return printable(getpass.getuser())
    except (KeyError, OSError):  # A container's user may have no name.
        return "unknown"
