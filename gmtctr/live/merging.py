"""Merges changes into a second data set and graph, so that opening need not replay all of them."""

import os
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from gmtctr.live.feed import EventFeed
from gmtctr.live.snapshot import Snapshot
from gmtctr.live.store.event_store import StoreHead
from gmtctr.storage import cache_root, cached, fingerprint, save_arrays
from gmtctr.storage.entry import Entry

MERGE_AFTER = 50_000  # changes, or an eighth of the log if that is more
_KIND = "merged"


class Compactor:
    """The merges of one run with one store. `trained` is the run's snapshot, with no changes.

    They lie in the cache, under the number and the stamp of their last change.
    """

    def __init__(self, trained: Snapshot, feed: EventFeed, run_id: str) -> None:
        self._trained, self._feed = trained, feed
        self._root = cache_root() / _KIND
        self._name = fingerprint(feed.store.database.name, run_id)
        self._in_memory: tuple[StoreHead, Snapshot] | None = None

    def base(self, head: StoreHead) -> Snapshot:
        """The snapshot from which the changes up to `head` are replayed."""
        stored = self._stored(head)
        if self._in_memory:
            (last, stamp, _), snapshot = self._in_memory
            if last >= max(stored, default=0) and self._is_usable(last, stamp, head):
                return snapshot
        self._in_memory = None
        for last, (stamp, name) in sorted(stored.items(), reverse=True):
            # It may be damaged, or have given way to a later one. The store has it all.
            with suppress(OSError, ValueError, KeyError, TypeError, EOFError):
                if self._is_usable(last, stamp, head):
                    return self._trained.merged_in(cached(_KIND, name, _refuse), last)
        if head.withdrawn > self._trained.last:
            return self._trained.without(*self._feed.removed(head.last))
        return self._trained

    def built_anew(self, head: StoreHead) -> Snapshot:
        """The snapshot with all the changes. It is the `base` until there is a later merge."""
        self._in_memory = head, self.base(head).with_changes(self._feed, head.last)
        return self._in_memory[1]

    def is_due(self, head: StoreHead) -> bool:
        start, rows = self._trained.last, len(self._trained.dataset.log)
        if head.last - start <= MERGE_AFTER or self._feed.is_rehearsal:
            return False
        merged = max([start, *self._stored(head)])
        return head.last - merged > max(MERGE_AFTER, (rows + merged - start) // 8)

    def merge(self) -> None:
        """Does nothing while another thread or process merges. Scoring and adding go on."""
        self._root.mkdir(parents=True, exist_ok=True)
        with suppress(Timeout), FileLock(self._root / f"{self._name}.lock", timeout=0):
            if self.is_due(head := self._feed.store.head()):
                name = f"{self._name}-{head.last}-{head.stamp}"
                cached(_KIND, name, lambda folder: self._write(head, folder))
                for other in set(self._names()) - {name}:
                    Entry(self._root / other).delete()

    def _names(self) -> list[str]:
        with suppress(OSError):
            names = [] if self._feed.is_rehearsal else os.listdir(self._root)  # noqa: PTH208
            return [name for name in names if name.startswith(self._name) and "." not in name]
        return []

    def _stored(self, head: StoreHead) -> dict[int, tuple[int, str]]:
        """The stamp and the name of each merge that may be of use, by its last number."""
        found = ((*map(int, name.split("-")[1:]), name) for name in self._names())
        return {n: (stamp, name) for n, stamp, name in found if head.withdrawn <= n <= head.last}  # type: ignore[misc, operator]

    def _is_usable(self, last: int, stamp: int, head: StoreHead) -> bool:
        return head.withdrawn <= last <= head.last and self._feed.store.has(last, stamp)

    def _write(self, head: StoreHead, folder: Path) -> None:
        whole = self.base(head).with_changes(self._feed, head.last, folder / "graph")
        save_arrays(folder, {"events": whole.merged})
        whole.dataset.save(folder / "data")
        if whole.graph:
            whole.graph.save(folder / "graph")


def _refuse(folder: Path) -> None:
    raise FileNotFoundError(folder)
