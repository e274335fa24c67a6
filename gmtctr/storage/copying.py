"""Copies a cache folder into a run, so that writing to one never changes the other."""

import ctypes
import filecmp
import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path

from gmtctr.errors import InputError
from gmtctr.storage.entry import Entry
from gmtctr.storage.eviction import evict
from gmtctr.storage.keys import cache_root, fingerprint

_SHARED_FROM = 32 * 2**20  # bytes in a folder, below which a copy costs next to nothing
_FICLONE = 0x40049409  # Linux's request for a copy-on-write clone


def copy_entry(source: Path, target: Path, sweep: Path | None = None) -> None:
    """Gives `target` the files of `source`, as clones where the disk has them.

    On other disks, the runs in the folder `sweep` share a large folder, by hard links. It is called
    `target`-SUFFIX, after its content and the sweep, so that copying a run from elsewhere over one
    of them cannot write to the shared files.
    """
    entry, twin = Entry(source), None
    size, is_cached = entry.size(), source.parent.parent == cache_root()
    if sweep and size >= _SHARED_FROM:
        suffix = fingerprint(source.name, str(sweep.resolve()))[:12]
        target = target.with_name(f"{target.name}-{suffix}")
        twin = next(sweep.glob(f"*/{target.name}"), None)
    if is_cached and not twin:
        evict(room=size)
    target.mkdir(parents=True)
    for old in sorted(source.rglob("[!.]*")):
        new = target / (name := old.relative_to(source))
        if old.is_dir():
            new.mkdir()
        elif not (_clone(old, new) or (twin and _link(old, twin / name, new))):
            shutil.copyfile(old, new)
    if is_cached and not entry.is_sound():
        raise InputError(
            f"{source} was changed or deleted while it was in use. Run the command again; "
            "with resume=true, training goes on from its checkpoint."
        )


def _link(old: Path, twin: Path, new: Path) -> bool:
    """Whether `new` has become a hard link to `twin`, which must have the content of `old`."""
    with suppress(OSError):  # the disk has no hard links, or the other run is gone
        if filecmp.cmp(old, twin, shallow=False):
            if os.name == "posix":  # Windows could not delete a read-only file
                twin.chmod(twin.stat().st_mode & 0o444)
            new.unlink(missing_ok=True)
            new.hardlink_to(twin)
            return True
    return False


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
