"""Keeps what is made from some files no more open than those files."""

import os
import stat
from collections.abc import Iterable
from pathlib import Path

PRIVATE, GROUP, PUBLIC = 0o700, 0o750, 0o777  # the permission bits that a file may keep


def access_of(*sources: object) -> int:
    """Who may read all the `sources`. One that is no path, such as a DataFrame, is private."""

    def readers(source: object) -> int:
        if not isinstance(source, Path):
            return PRIVATE
        status = source.stat()
        if status.st_mode & stat.S_IROTH:  # as every file is on Windows
            return PUBLIC
        # New files get our own group, which need not be the source's.
        shared = status.st_mode & stat.S_IRGRP and status.st_gid == os.getegid()
        return GROUP if shared else PRIVATE

    return min(map(readers, sources), default=PUBLIC)


def restrict(paths: Iterable[Path], access: int) -> None:
    """Takes away the permissions that `access` lacks."""
    for path in paths:
        if (mode := path.stat().st_mode) & PUBLIC & ~access:
            path.chmod(stat.S_IMODE(mode) & ~(PUBLIC & ~access))
