"""Keeps the cache within its limit on size."""

import logging
import os
import time
from contextlib import suppress

from filelock import FileLock
from pydantic import ByteSize, TypeAdapter, ValidationError

from gmtctr.errors import InputError
from gmtctr.storage.entry import LOSSES, ONE_FOR_A_JOB, RECORDS, Entry
from gmtctr.storage.keys import cache_root

log = logging.getLogger(__name__)

_DEFAULT_LIMIT = "50GB"
_IDLE_DAYS = 30  # Downloads and stored tables are evicted only after this long without a use.


def size_limit() -> int:
    text = os.environ.get("GMTCTR_CACHE_LIMIT") or _DEFAULT_LIMIT
    try:
        return TypeAdapter(ByteSize).validate_python(text)
    except ValidationError:
        raise InputError(f"GMTCTR_CACHE_LIMIT must be a size such as 20GB, not '{text}'.") from None


def in_units(size: int) -> str:
    return ByteSize(size).human_readable(decimal=True)


def entries() -> list[Entry]:
    """Every entry, the least recently used first. A folder that is not ours is none."""
    root = cache_root()
    kinds = {*ONE_FOR_A_JOB, *LOSSES, *(path.name for path in (root / RECORDS).glob("*"))}
    found = [Entry(path) for kind in kinds for path in (root / kind).glob("[!.]*")]
    # The first release kept no record of an entry, but left its lock.
    ours = [e for e in found if e.folder.is_dir() and (e.record.exists() or e.lock.exists())]
    return sorted(ours, key=Entry.last_used)


def delete_if_unused(entry: Entry) -> bool:
    with suppress(OSError), FileLock(entry.lock, timeout=0):  # a Timeout is an OSError
        if not entry.in_use():
            entry.delete()
            if entry.loss:
                log.warning(f"Deleted {entry.folder} from the cache. {entry.loss}")
            return True
    return False


def evict(limit: int) -> None:
    """Deletes entries until the rest fit `limit`, beginning with those that can be built again."""
    sizes = {entry: entry.size() for entry in entries()}
    excess, recent, spared = sum(sizes.values()) - limit, time.time() - _IDLE_DAYS * 86_400, 0
    for entry in sorted(sizes, key=lambda entry: bool(entry.loss)):
        if excess <= 0:
            return
        if entry.loss and entry.last_used() > recent:
            spared += sizes[entry]
        elif delete_if_unused(entry):
            excess -= sizes[entry]
    if excess > 0 and spared > limit:
        log.warning(
            f"The cache is over its limit of {in_units(limit)}: it keeps {in_units(spared)} of "
            "recent downloads and stored tables, which runs may need. Raise GMTCTR_CACHE_LIMIT, "
            "or run: gmtctr cache clear=all"
        )
