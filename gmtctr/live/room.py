"""Copies of arrays with room to grow. The workers of a server share what none of them changes."""

import hashlib
import math
import mmap
import shutil
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
from filelock import FileLock

from gmtctr.storage import write_all

SHARED_FROM = 1 << 18  # bytes
_KEPT_SECONDS = 600  # in which the other workers ask for the same copy

_folder: Path | None = None


def share_in(folder: Path | None) -> None:
    """From now on, processes that name the same folder share the pages of equal copies."""
    global _folder
    _folder = folder


def with_room(array: np.ndarray, size: int) -> np.ndarray:
    """A copy that goes on in zeros, which take no memory until they are written.

    It is mapped, since `malloc` may write the zeros itself, and keep them when they are freed.
    """
    shape = (size, *array.shape[1:])
    length = max(math.prod(shape) * array.itemsize, 1)
    with suppress(OSError):  # Without a file, it only takes more memory.
        if _folder and array.nbytes >= SHARED_FROM and shutil.disk_usage(_folder).free > length:
            return np.ndarray(shape, array.dtype, _shared_pages(_folder, array, length))
    longer = np.ndarray(shape, array.dtype, mmap.mmap(-1, length, access=mmap.ACCESS_COPY))
    longer[: len(array)] = array
    return longer


def _shared_pages(folder: Path, array: np.ndarray, length: int) -> mmap.mmap:
    """Maps a file that is named after its content. A page becomes private when it is written."""
    array = np.ascontiguousarray(array)
    path = folder / f"{hashlib.sha256(array.data).hexdigest()}-{length}.copy"
    with FileLock(folder / "copies.lock"):
        if not path.exists():
            _delete_old(folder)
            with (draft := folder / "draft.copy").open("wb") as file:
                write_all(file, array)
                file.truncate(length)
            draft.replace(path)
        with path.open("rb") as file:
            return mmap.mmap(file.fileno(), length, access=mmap.ACCESS_COPY)


def _delete_old(folder: Path) -> None:
    """A file that is still mapped lasts until its last user lets go of it."""
    for path in folder.glob("*.copy"):
        if path.stat().st_mtime < time.time() - _KEPT_SECONDS:
            path.unlink()
