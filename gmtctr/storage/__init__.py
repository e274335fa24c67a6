"""Folders and files that appear whole or not at all, and the cache made of them."""

from gmtctr.storage.access import PRIVATE, PUBLIC, access_of
from gmtctr.storage.cache import cached, scratch_folder, scratch_root
from gmtctr.storage.formats import (
    check_format,
    map_arrays,
    read_json,
    save_arrays,
    write_all,
    write_header,
    write_json,
)
from gmtctr.storage.keys import cache_root, file_digest, fingerprint, key_of, source_code
from gmtctr.storage.writing import (
    NO_ROOM,
    check_writable,
    naming_full_disk,
    refuse_occupied,
    staged,
)

__all__ = [
    "NO_ROOM",
    "PRIVATE",
    "PUBLIC",
    "access_of",
    "cache_root",
    "cached",
    "check_format",
    "check_writable",
    "file_digest",
    "fingerprint",
    "key_of",
    "map_arrays",
    "naming_full_disk",
    "read_json",
    "refuse_occupied",
    "save_arrays",
    "scratch_folder",
    "scratch_root",
    "source_code",
    "staged",
    "write_all",
    "write_header",
    "write_json",
]
