"""Keeps the cache in proportion to its entries, within its limit, and off a full disk."""

import logging
import os
import shutil
import time
from contextlib import suppress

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


def entries() -> list[Entry]:
    """Every entry, the least recently used first. A folder that has no record is not ours."""
    root = cache_root()
    found = (Entry(root / r.parent.name / r.stem) for r in (root / RECORDS).glob("*/[!.]*.json"))
    return sorted((entry for entry in found if entry.folder.is_dir()), key=Entry.last_used)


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
    sizes = {entry: entry.size() for entry in entries()}
    disk = shutil.disk_usage(cache_root())
    lacking = room + min(_RESERVE, disk.total / 10) - disk.free
    excess = max(sum(sizes.values()) - size_limit(), lacking)
    surplus = {}
    for kind in {entry.kind for entry in sizes}:
        of_kind = [size for entry, size in sizes.items() if entry.kind == kind]
        surplus[kind] = sum(of_kind) - max(_COPIES * max(of_kind), _SMALL)
    for entry in sorted(sizes, key=lambda entry: entry.kind in LOSSES):
        spared = entry.kind in LOSSES and time.time() - entry.last_used() < _IDLE_DAYS * 86_400
        if max(excess, surplus[entry.kind]) > 0 and not spared and delete_if_unused(entry):
            excess -= sizes[entry]
            surplus[entry.kind] -= sizes[entry]
