"""Folders and files that appear whole or not at all."""

import errno
import os
import shutil
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from gmtctr.errors import InputError
from gmtctr.storage.access import PRIVATE, PUBLIC, restrict
from gmtctr.storage.keys import cache_root

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class FullDiskError(OSError):
    def __str__(self) -> str:
        return str(self.strerror)


def _nearest_above(target: Path) -> Path:
    # Unlike `Path.exists`, this does not fail inside a folder that we may not enter.
    return next(filter(os.path.exists, target.absolute().parents or [target]))


def can_write(target: Path) -> bool:
    above = _nearest_above(target)
    return above.is_dir() and os.access(above, os.W_OK)


def check_writable(target: Path) -> None:
    """Refuses a place that cannot be written, before any long work is done for it."""
    if not can_write(target):
        above = _nearest_above(target)
        raise InputError(f"Cannot write {target}: {above} is not a folder that you may write to.")


def refuse_occupied(target: Path, key: str = "out") -> None:
    check_writable(target)
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise InputError(
            f"{target} already exists and is never overwritten. Choose another {key}=."
        )


def flush(path: Path) -> None:
    if os.name == "posix":  # Windows flushes neither a folder nor a file opened for reading
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def naming_full_disk(place: Path) -> Iterator[None]:
    """Adds the place and the remedy to the error of a write that finds no room."""
    try:
        yield
    except OSError as error:
        if error.errno not in NO_ROOM or isinstance(error, FullDiskError):
            raise
        remedy = "Free some space, or name a place on another disk."
        if place.resolve().is_relative_to(cache_root().resolve()):
            place, remedy = cache_root(), "Free some space, or set GMTCTR_CACHE to another disk."
        message = f"No room to write {place}: {os.strerror(error.errno)}. {remedy}"
        raise FullDiskError(error.errno, message) from None


def draft_of(target: Path) -> Path:
    return target.with_name(f".partial-{uuid.uuid4().hex[:8]}-{target.name}")


@contextmanager
def staged(target: Path, access: int = PUBLIC) -> Iterator[Path]:
    """A private path to write a file or folder at. It becomes `target`, with at most `access`."""
    target = target.resolve()
    holder = draft_of(target)
    with naming_full_disk(target):
        holder.mkdir(PRIVATE, parents=True)
        try:
            yield (draft := holder / target.name)
            restrict(written := [*draft.rglob("*"), draft], access)
            # Unflushed, the new name may outlast a power cut and the content not.
            with ThreadPoolExecutor(16) as pool:  # flushes that overlap share one wait for the disk
                list(pool.map(flush, written))
            draft.replace(target)  # fails rather than replace a folder that has content
            flush(target.parent)
        finally:
            shutil.rmtree(holder, ignore_errors=True)
