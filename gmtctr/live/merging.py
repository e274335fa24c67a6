"""Merges changes into a second data set and graph, so that opening need not replay all of them."""

import os
import shutil
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from gmtctr.errors import InputError
from gmtctr.live.feed import Feed
from gmtctr.live.snapshot import Snapshot
from gmtctr.live.store.event_store import EventStore
from gmtctr.live.store.journal import Journal
from gmtctr.live.store.ledger import Head
from gmtctr.storage import cache_root, cached, fingerprint, save_arrays, staged
from gmtctr.storage.entry import Entry

MERGE_AFTER = 50_000  # changes, or an eighth of the log if that is more


class Merges(ABC):
    """Those of one run. `trained` is its snapshot, with no changes."""

    def __init__(self, trained: Snapshot, feed: Feed) -> None:
        self._trained, self._feed = trained, feed

    def head(self) -> Head:
        """The ledger's head, whose `merged` is 0 unless that merge can be used."""
        head = self._feed.ledger.head()
        merged = self._latest(head) if self._feed.ledger.stored else 0
        return head._replace(merged=merged * (merged >= head.withdrawn))

    def base(self, head: Head) -> Snapshot:
        """The snapshot from which the changes up to `head` are replayed."""
        if head.merged:
            try:
                return self._trained.merged_in(self._folder(head.merged), head.merged)
            except (OSError, ValueError, KeyError, TypeError, EOFError):
                self._refuse_if_damaged(head.merged)
        if head.withdrawn > self._trained.last:
            return self._trained.without(*self._feed.withdrawn(head.last))
        return self._trained

    def is_due(self, head: Head) -> bool:
        start, rows = self._trained.last, len(self._trained.dataset.log)
        merged = max(head.merged, start)
        limit = max(MERGE_AFTER, (rows + merged - start) // 8)
        return self._feed.ledger.stored and head.last - merged > limit

    def merge(self) -> None:
        """Does nothing while another thread or process merges. Scoring and adding go on."""
        with suppress(Timeout), FileLock(self._lock_file(), timeout=0):
            if self.is_due(head := self.head()):
                self._store(head)

    def _write(self, head: Head, folder: Path) -> None:
        whole = self.base(head).with_changes(self._feed, head.last, folder / "graph")
        save_arrays(folder, {"events": whole.merged})
        whole.dataset.save(folder / "data")
        if whole.graph:
            whole.graph.save(folder / "graph")

    @abstractmethod
    def _latest(self, head: Head) -> int: ...

    @abstractmethod
    def _folder(self, last: int) -> Path: ...

    @abstractmethod
    def _lock_file(self) -> Path: ...

    @abstractmethod
    def _store(self, head: Head) -> None: ...

    @abstractmethod
    def _refuse_if_damaged(self, last: int) -> None:
        """A merge could not be read. It may just have given way to a later one."""


class _InJournal(Merges):
    def __init__(self, trained: Snapshot, feed: Feed, journal: Journal) -> None:
        super().__init__(trained, feed)
        self._journal = journal

    def _latest(self, head: Head) -> int:
        return head.merged if head.merged and self._folder(head.merged).is_dir() else 0

    def _folder(self, last: int) -> Path:
        return self._journal.folder / f"merged-{last}"

    def _lock_file(self) -> Path:
        return self._journal.folder / "merge.lock"

    def _store(self, head: Head) -> None:
        self._keep_only(head.merged)
        with staged(self._folder(head.last)) as draft:
            self._write(head, draft)
        self._journal.note_merge(head.last)
        self._keep_only(head.last)

    def _keep_only(self, last: int) -> None:
        """Delete earlier merges, and what a killed one left."""
        for other in self._journal.folder.glob("*merged-*"):
            if other != self._folder(last):
                shutil.rmtree(other, ignore_errors=True)

    def _refuse_if_damaged(self, last: int) -> None:
        if self.head().merged == last:
            raise InputError(
                f"{self._folder(last)} is damaged. Delete it: the journal has it all."
            ) from None


class _InCache(Merges):
    """A store's merges are kept on each machine, so the run's folder need not be writable."""

    def __init__(self, trained: Snapshot, feed: Feed, name: str) -> None:
        super().__init__(trained, feed)
        self._root, self._name = cache_root() / "merged", name
        self._keys: dict[int, str] = {}

    def _key(self, last: int) -> str:
        """It names the last change, whose number a store that is restored gives out again."""
        if last not in self._keys:
            found = [row.given for rows in self._feed.ledger.rows(last - 1, last) for row in rows]
            self._keys[last] = f"{self._name}-{last}-{fingerprint(found)}"
        return self._keys[last]

    def _stored(self) -> dict[str, int]:
        try:
            names = os.listdir(self._root)  # noqa: PTH208 (it is done for each request)
        except OSError:
            return {}
        own = (name for name in names if name.startswith(self._name) and "." not in name)
        return {name: int(name.split("-")[1]) for name in own}

    def _latest(self, head: Head) -> int:
        stored = self._stored().items()
        return max((n for name, n in stored if n <= head.last and name == self._key(n)), default=0)

    def _folder(self, last: int) -> Path:
        def refuse(folder: Path) -> None:
            raise FileNotFoundError(folder)

        return cached(self._root.name, self._key(last), refuse)

    def _lock_file(self) -> Path:
        self._root.mkdir(parents=True, exist_ok=True)
        return self._root / f"{self._name}.lock"

    def _store(self, head: Head) -> None:
        folder = cached(self._root.name, self._key(head.last), lambda to: self._write(head, to))
        for name in self._stored().keys() - {folder.name}:
            Entry(self._root / name).delete()

    def _refuse_if_damaged(self, last: int) -> None:
        with suppress(OSError):  # the store has it all
            Entry(self._root / self._key(last)).delete()


def merges_of(trained: Snapshot, feed: Feed, run_id: str) -> Merges:
    if isinstance(ledger := feed.ledger, Journal):
        return _InJournal(trained, feed, ledger)
    assert isinstance(ledger, EventStore)
    return _InCache(trained, feed, fingerprint(ledger.id, run_id))
