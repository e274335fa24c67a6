"""One folder of the cache: the record of its files, and the processes that are using it."""

import os
import shutil
import sys
import threading
import weakref
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from gmtctr.storage.formats import read_json, write_json
from gmtctr.storage.keys import file_digest
from gmtctr.storage.writing import draft_of

RECORDS = ".records"  # beside the folders of each kind, so that an entry holds only its content
_leases = threading.local()  # by kind, the entry that this thread is using


def release_leases() -> None:
    """Declares that this thread no longer uses any entry."""
    vars(_leases).clear()


@dataclass(frozen=True)
class Entry:
    """Hold `lock` to build, lease or delete an entry."""

    folder: Path

    @cached_property
    def kind(self) -> str:
        return self.folder.parent.name

    @property
    def record(self) -> Path:
        """Lists the entry's files. Its time of modification is the entry's last use."""
        return self.folder.parent.parent / RECORDS / self.kind / f"{self.folder.name}.json"

    @property
    def lock(self) -> Path:
        return self.folder.with_suffix(".lock")

    def size(self) -> int:
        """By the record, if there is one, which is quicker than looking at each file."""
        with suppress(OSError, ValueError, TypeError, LookupError):
            return sum(stamp[0] for stamp, _ in dict(read_json(self.record)).values())
        return sum(status.st_size for status in self._files().values())

    def last_used(self) -> float:
        with suppress(FileNotFoundError):
            return self.record.stat().st_mtime
        return 0

    def write_record(self) -> None:
        files = self._files()
        self.store({name: (stamp_of(files[name]), self._digest(name)) for name in files})

    def is_sound(self) -> bool:
        """Whether the files are as they were built. Only those that were touched are read."""
        try:
            known, files = dict(read_json(self.record)), self._files()
            if not self.folder.is_dir() or known.keys() != files.keys():
                return False
            touched = [name for name in files if known[name][0] != stamp_of(files[name])]
            if any(self._digest(name) != known[name][1] for name in touched):
                return False
        except (OSError, ValueError, TypeError, LookupError):  # the record itself is damaged
            return False
        if touched:
            with suppress(OSError):  # a cache that cannot be written only costs time
                self.store({name: (stamp_of(files[name]), known[name][1]) for name in files})
        return True

    def lease(self) -> None:
        """Notes a use, and keeps the entry from eviction until this thread leases the next.

        A job reads one data set and one graph, so one entry of each kind is enough.
        """
        self.record.touch()
        self._lock_use(shared=True)
        setattr(_leases, self.kind, self)

    def in_use(self) -> bool:
        try:
            Entry(self.folder)._lock_use(shared=False)
        except (BlockingIOError, PermissionError):
            return True
        return False

    def _lock_use(self, shared: bool) -> None:
        """Holds a lock for as long as this object lives."""
        if sys.platform != "win32":  # where a folder with a mapped file cannot be deleted anyway
            import fcntl

            descriptor = os.open(self.record.with_suffix(".use"), os.O_RDWR | os.O_CREAT, 0o666)
            weakref.finalize(self, os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_SH if shared else fcntl.LOCK_EX | fcntl.LOCK_NB)

    def delete(self) -> None:
        """The folder loses its name first, so that nobody sees a part of it."""
        doomed = draft_of(self.folder)
        with suppress(FileNotFoundError):
            self.folder.rename(doomed)
        self.record.unlink(missing_ok=True)
        shutil.rmtree(doomed, ignore_errors=True)

    def _files(self) -> dict[str, os.stat_result]:
        found = {}
        for parent, _, names in os.walk(self.folder):
            # A file browser may leave hidden files, which nothing reads.
            for path in (Path(parent, name) for name in names if not name.startswith(".")):
                with suppress(FileNotFoundError):
                    found[path.relative_to(self.folder).as_posix()] = path.stat()
        return found

    def _digest(self, name: str) -> str:
        return file_digest(self.folder / name)

    def store(self, files: Mapping[str, object]) -> None:
        self.record.parent.mkdir(parents=True, exist_ok=True)
        write_json(draft := draft_of(self.record), files)
        draft.replace(self.record)


def stamp_of(status: os.stat_result) -> list[int]:
    """What any write to a file changes, even one that restores its time of modification."""
    return [status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns]
