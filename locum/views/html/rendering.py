"""Fills the templates. Whatever a user wrote stays text."""

import re
from functools import cache
from itertools import cycle

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from locum import __version__
from locum.support.errors import counted, listing, printable
from locum.support.progress import duration
from locum.support.tables import figure
from locum.views.html.colours import heat
from locum.views.text.comparison import spread_text


def render(template: str, **content: object) -> str:
    return _environment().get_template(template).render(locum=__version__, **content)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("locum.views.html"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "with_code": _with_code,
        "counted": counted,
        "duration": duration,
        "figure": figure,
        "heat": heat,
        "listing": listing,
        "spread": spread_text,
    }
    return environment


def _with_code(text: str) -> Markup:
    """Shows the commands in a note as code."""
    parts = re.split(r"`(locum [^`]*)`", printable(text))
    forms = cycle([Markup("{}"), Markup("<code>{}</code>")])
    return Markup().join(form.format(part) for form, part in zip(forms, parts, strict=False))


def _shown(value: object) -> object:
    """Formats floats, and escapes invisible characters, which could reverse the text nearby."""
    if isinstance(value, float):
        return f"{value:g}"
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value
