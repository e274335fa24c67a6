"""Keeps Python's garbage collector from stopping every thread during a large addition."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_NEVER = 2**30


@contextmanager
def no_full_collections() -> Iterator[None]:
    """Each would visit every change in memory, and free none. Young garbage is still collected.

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
