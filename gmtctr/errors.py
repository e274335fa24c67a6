"""The one exception that stands for a user's mistake."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(Exception):
    """A file or setting cannot be used. The message names the cause and the remedy."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest of `known`, or lists them when none is near."""
    options = list(known)
    if nearest := get_close_matches(name, options, n=1):
        return f"Did you mean '{nearest[0]}'?"
    more = ", ..." if len(options) > 30 else "."
    return f"Choose from: {', '.join(options[:30])}{more}" if options else "There are none."
