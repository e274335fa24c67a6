"""Folders that are built once, however many processes ask, and checked before each use."""

import errno
import glob
import logging
import math
import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from gmtctr.errors import InputError
from gmtctr.storage.access import PRIVATE
from gmtctr.storage.entry import Entry
from gmtctr.storage.eviction import evict
from gmtctr.storage.keys import cache_root, fingerprint, source_code
from gmtctr.storage.writing import can_write, draft_of, naming_full_disk, staged

log = logging.getLogger(__name__)

SCRATCH = "scratch"


def cached(
    kind: str,
    key: str,
    build: Callable[[Path], None],
    code: str | None = None,
    access: int = PRIVATE,
) -> Path:
    """The cache folder for `key`, which `build` fills if it is missing or damaged.

    It is filled again after any change to the `source_code` of the file `code`, or to its `access`.
    """
    name = f"{key}-{fingerprint(source_code(code), access)}" if code else key
    entry = Entry(target := cache_root() / kind / name)
    if not os.access(target.parent, os.W_OK) and entry.is_sound():
        return target
    with naming_full_disk(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(entry.lock):
            if not (was_sound := entry.is_sound()):
                try:
                    _build(entry, build, access)
                except OSError as error:
                    if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                        raise
                    evict(room=math.inf)
                    _build(entry, build, access)
            entry.lease()
    if not was_sound:
        evict()
    return target


def _build(entry: Entry, build: Callable[[Path], None], access: int) -> None:
    if entry.record.exists() and entry.folder.exists():
        log.warning(f"{entry.folder} is damaged or incomplete, so it is being made again.")
    clear_abandoned(held=entry.folder)
    evict()
    with staged(entry.folder, access) as draft:
        draft.mkdir()
        build(draft)
        entry.delete()
    entry.write_record()


def scratch_root() -> Path:
    """Where temporary files go: the cache, or if that is read-only, the system's own folder."""
    if can_write(cache_root() / SCRATCH / "any"):
        return cache_root()
    try:
        return Path(tempfile.gettempdir())
    except FileNotFoundError:
        raise InputError(
            f"Neither {cache_root()} nor a temporary folder can be written. Set TMPDIR to a folder "
            "that can, or give a container one with --tmpfs /tmp."
        ) from None


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """An empty, private folder in `scratch_root`, which is deleted afterwards."""
    if scratch_root() != cache_root():
        other = tempfile.TemporaryDirectory(prefix="gmtctr-", ignore_cleanup_errors=True)
        with other, naming_full_disk(Path(other.name)):
            yield Path(other.name)
        return
    name = cache_root() / SCRATCH / uuid.uuid4().hex
    folder, lock = draft_of(name), name.with_suffix(".lock")
    with naming_full_disk(folder):
        folder.parent.mkdir(parents=True, exist_ok=True)
        clear_abandoned(kinds=SCRATCH)
        try:
            with FileLock(lock):
                try:
                    folder.mkdir(PRIVATE)
                    yield folder
                finally:
                    shutil.rmtree(folder, ignore_errors=True)
        finally:
            with suppress(OSError):  # Windows deletes no file that anyone has open
                lock.unlink()


def clear_abandoned(kinds: str = "*", held: Path | None = None) -> None:
    """Deletes the drafts of killed processes: those whose lock is free, or is `held` by us."""
    root = cache_root()
    # Unlike `Path.glob`, this passes over a folder that another process deletes meanwhile.
    for name in glob.glob(f"{kinds}/.partial-*-*", root_dir=root):  # noqa: PTH207
        draft = root / name
        target = draft.with_name(draft.name.split("-", 2)[2])
        lock = target.with_suffix(".lock")
        if lock.exists():
            with suppress(Timeout), nullcontext() if target == held else FileLock(lock, timeout=0):
                shutil.rmtree(draft, ignore_errors=True)
