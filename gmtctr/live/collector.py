"""Keeps Python's garbage collector from stopping every thread during a large addition."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_NEVER = 2**30


@contextmanager
def no_full_collections() -> Iterator[None]:
    """Suspends full garbage collections, which would visit every change and free none.

    If threads overlap here, the one that came first ends the pause.
    """
    young, middle, full = gc.get_threshold()
    if full == _NEVER:
        yield
        return
    gc.set_threshold(young, middle, _NEVER)
    try:
        yield
    finally:
        gc.set_threshold(young, middle, full)
