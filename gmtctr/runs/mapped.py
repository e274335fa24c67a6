"""Notices that the arrays of an open run have been written to, as by `cp -r OTHER/. RUN/`."""

import os
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from time import monotonic

from gmtctr.errors import InputError

_SAMPLED = 16  # a quick check looks at one file in so many,
_FRESH = 0.5  # unless all were last checked more than so many seconds ago


class OverwrittenError(InputError):
    """The arrays in memory are no longer the run's."""


class MappedFiles:
    """Mapped arrays follow their files, so reading one that was overwritten gives wrong scores.

    A file that is renamed or deleted stays mapped as it was, and does no harm.
    """

    def __init__(self, arrays: Iterable[Path]) -> None:
        self._known = {str(path): path.stat() for path in arrays}
        self._written, self._next_whole = False, 0.0

    def check(self, quickly: bool = False) -> None:
        if not (quickly := quickly and monotonic() < self._next_whole):
            self._next_whole = monotonic() + _FRESH
        paths = islice(self._known, 0, None, _SAMPLED if quickly else 1)
        self._written = self._written or any(map(self._was_written, paths))
        if self._written:
            raise OverwrittenError(
                "The run's files were overwritten while it was open. Copy the new run into a "
                "folder of its own, and serve or open that."
            )

    def _was_written(self, path: str) -> bool:
        try:
            now, then = os.stat(path), self._known[path]  # noqa: PTH116 (it is done for each request)
        except OSError:
            return False
        changed = (now.st_size, now.st_mtime_ns) != (then.st_size, then.st_mtime_ns)
        return changed and os.path.samestat(now, then)
