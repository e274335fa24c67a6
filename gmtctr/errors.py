"""The exceptions that stand for a user's mistake, and for a store of events that has failed."""

from collections.abc import Iterable
from difflib import SequenceMatcher, get_close_matches


class InputError(Exception):
    """A file or setting cannot be used. The message names the cause and the remedy."""


class RowsError(InputError):
    """Some rows of a table are at fault. `rows` are their places in it."""

    rows: Iterable[int] = ()


class StoreError(OSError):
    """The event store is gone, cannot be written, or cannot be reached.

    The rows that were being added may or may not be stored. With event IDs, sending them again is
    safe.
    """


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest of `known`, or lists them when none is near."""
    options = list(known)
    if near := get_close_matches(name, options):
        in_order = sorted(near, key=options.index)  # so that the first of equals is offered
        nearest = max(in_order, key=lambda option: SequenceMatcher(None, option, name).ratio())
        return f"Did you mean '{nearest}'?"
    more = ", ..." if len(options) > 30 else "."
    return f"Choose from: {', '.join(options[:30])}{more}" if options else "There are none."
