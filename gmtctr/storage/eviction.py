"""Keeps the cache in proportion to its entries, within its limit, and off a full disk."""

import glob
import logging
import os
import shutil
import time
from collections import defaultdict
from contextlib import suppress
from functools import lru_cache
from operator import itemgetter
from pathlib import Path

from filelock import FileLock
from pydantic import ByteSize, TypeAdapter, ValidationError

from gmtctr.errors import InputError
from gmtctr.storage.entry import RECORDS, Entry
from gmtctr.storage.keys import cache_root

log = logging.getLogger(__name__)

LOSSES = {  # the kinds that cannot be built again from the user's files
    "downloads": "It will be downloaded again if a job needs it.",
    "frames": "Runs have their own copy, but a config that names it needs the DataFrame again.",
}
_IDLE_DAYS = 30  # Those are evicted only after this long without a use.
_COPIES, _SMALL = 4, 8 * 10**6  # A kind may hold so many times its largest entry, or so many bytes.
_RESERVE = 5 * 10**9  # bytes that are left free, or a tenth of a small disk


def size_limit() -> int:
    text = os.environ.get("GMTCTR_CACHE_LIMIT") or "50GB"
    try:
        return TypeAdapter(ByteSize).validate_python(text)
    except ValidationError:
        raise InputError(f"GMTCTR_CACHE_LIMIT must be a size such as 20GB, not '{text}'.") from None


def entries() -> dict[Entry, int]:
    """Every entry with its size, the least recently used first.

    A folder that has no record is not ours. Each job lists the cache several times, so this reads
    only the records that are new.
    """
    found, root = [], cache_root() / RECORDS
    for record in glob.glob(os.path.join(glob.escape(str(root)), "*", "*.json")):  # noqa: PTH118, PTH207
        with suppress(FileNotFoundError):
            status = os.stat(record)  # noqa: PTH116 (pathlib would take most of the time)
            entry, size = _recorded(record, status.st_ino, status.st_size)
            if entry.folder.is_dir():
                found.append((status.st_mtime_ns, entry, size))
    return {entry: size for _, entry, size in sorted(found, key=itemgetter(0))}


@lru_cache(maxsize=2**16)
def _recorded(record: str, *stamp: int) -> tuple[Entry, int]:
    """A record that changes is replaced by a new file, and so has another `stamp`."""
    path = Path(record)
    entry = Entry(path.parents[2] / path.parent.name / path.stem)
    return entry, entry.size()


def delete_if_unused(entry: Entry) -> bool:
    with suppress(OSError), FileLock(entry.lock, timeout=0):  # a Timeout is an OSError
        if not entry.in_use():
            entry.delete()
            entry.record.with_suffix(".use").unlink(missing_ok=True)
            if entry.kind in LOSSES:
                log.warning(f"Deleted {entry.folder} from the cache. {LOSSES[entry.kind]}")
            return True
    return False


def evict(room: float = 0) -> None:
    """Deletes the least recently used entries that are too many, or that `room` bytes need."""
    sizes = entries()
    disk = shutil.disk_usage(cache_root())
    lacking = room + min(_RESERVE, disk.total / 10) - disk.free
    excess = max(sum(sizes.values()) - size_limit(), lacking)
    by_kind = defaultdict(list)
    for entry, size in sizes.items():
        by_kind[entry.kind].append(size)
    surplus = {kind: sum(own) - max(_COPIES * max(own), _SMALL) for kind, own in by_kind.items()}
    for entry in sorted(sizes, key=lambda entry: entry.kind in LOSSES):
        spared = entry.kind in LOSSES and time.time() - entry.last_used() < _IDLE_DAYS * 86_400
        if max(excess, surplus[entry.kind]) > 0 and not spared and delete_if_unused(entry):
            excess -= sizes[entry]
            surplus[entry.kind] -= sizes[entry]
