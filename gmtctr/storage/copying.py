"""Copies a cache folder into a run, so that writing to one never changes the other."""

import ctypes
import filecmp
import os
import shutil
import sys
import uuid
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from gmtctr.errors import InputError
from gmtctr.storage.cache import SCRATCH
from gmtctr.storage.entry import Entry
from gmtctr.storage.keys import cache_root
from gmtctr.storage.writing import staged

POOL = ".shared"  # in a sweep's folder while it runs: the copies that its jobs link to
_SHARED_FROM = 32 * 2**20  # bytes in a folder, below which a copy costs next to nothing
_FICLONE = 0x40049409  # Linux's request for a copy-on-write clone


def copy_entry(source: Path, target: Path, pool: Path | None = None) -> None:
    """Gives `target` the files of `source`, as clones where the disk has them.

    On other disks, callers that name the same `pool` share one read-only copy of a large folder,
    by hard links. The folder is then called `target`-SUFFIX, with a random suffix. No other run has
    files of those names, so copying another run over this one cannot write to them.
    """
    entry = Entry(source)
    if target.is_relative_to((cache_root() / SCRATCH).resolve()):
        _link_tree(source, source, target)  # a trial's run, which is deleted before anyone sees it
    elif pool and entry.size() >= _SHARED_FROM and not _can_clone(source, pool):
        shared = _pooled(source, pool / f"{entry.kind}-{source.name}")
        _link_tree(source, shared, target.with_name(f"{target.name}-{shared.name}"))
    else:
        _copy_tree(source, target)
    if source.parent.parent == cache_root() and not entry.is_sound():
        raise InputError(
            f"{source} was changed or deleted while it was in use. Run the command again; "
            "with resume=true, training goes on from its checkpoint."
        )


def _pooled(source: Path, place: Path) -> Path:
    """The one copy of `source` in `place`, which the first to ask makes."""
    place.mkdir(parents=True, exist_ok=True)
    with FileLock(place / ".lock"):
        if not (shared := next(place.glob("[!.]*"), None)):
            with staged(shared := place / uuid.uuid4().hex[:12]) as draft:
                _copy_tree(source, draft)
    return shared


def _link_tree(source: Path, shared: Path, target: Path) -> None:
    """Links to the files of `shared`. Any that differs from `source` is copied from there."""
    for old, new in _pairs(source, target):
        twin = shared / old.relative_to(source)
        try:
            if filecmp.cmp(old, twin):  # which reads neither, if sizes and times are equal
                if twin != old and os.name == "posix":  # Windows could not delete it
                    twin.chmod(twin.stat().st_mode & 0o444)
                new.hardlink_to(twin)
                continue
        except OSError:  # the disk has no hard links, or the pool is gone
            pass
        _copy(old, new)


def _copy_tree(source: Path, target: Path) -> None:
    for old, new in _pairs(source, target):
        _copy(old, new)


def _pairs(source: Path, target: Path) -> list[tuple[Path, Path]]:
    """Makes the folders of `source` in `target`, and gives each file with its place there."""
    pairs = [(old, target / old.relative_to(source)) for old in source.rglob("[!.]*")]
    for folder in (target, *(new for old, new in pairs if old.is_dir())):
        folder.mkdir(parents=True, exist_ok=True)
    return [(old, new) for old, new in pairs if old.is_file()]


def _copy(old: Path, new: Path) -> None:
    if not _clone(old, new):
        shutil.copyfile(old, new)
    status = old.stat()
    with suppress(OSError):
        os.utime(new, ns=(status.st_atime_ns, status.st_mtime_ns))


def _can_clone(source: Path, folder: Path) -> bool:
    folder.mkdir(parents=True, exist_ok=True)
    trial = folder / f".{uuid.uuid4().hex}"
    try:
        return _clone(next(path for path in source.rglob("*") if path.is_file()), trial)
    finally:
        trial.unlink(missing_ok=True)


def _clone(old: Path, new: Path) -> bool:
    """Whether the disk has made `new` a copy-on-write clone of `old`."""
    if sys.platform == "darwin":
        return ctypes.CDLL(None).clonefile(bytes(old), bytes(new), 0) == 0
    if sys.platform == "linux":
        import fcntl

        with old.open("rb") as original, new.open("wb") as clone, suppress(OSError):
            fcntl.ioctl(clone, _FICLONE, original.fileno())
            return True
    return False
