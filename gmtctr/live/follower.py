"""Keeps a data set and its graph up to date with a store, in memory."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from threading import Event, Lock, RLock, Thread, get_ident
from time import monotonic

from gmtctr.data.rows import Rows
from gmtctr.errors import InputError, StoreError
from gmtctr.live.feed import EventFeed
from gmtctr.live.lists import NoRoomError
from gmtctr.live.merging import Compactor
from gmtctr.live.skew import Skew
from gmtctr.live.snapshot import Snapshot
from gmtctr.live.state import LiveState
from gmtctr.live.store.event_store import StoreHead
from gmtctr.live.writes import Write

log = logging.getLogger(__name__)

# So many changes are applied in place. More go to a second state, while scoring goes on with the
# first. That takes longer, so the limit is higher where no other thread has ever scored.
IN_PLACE, IN_PLACE_ALONE = 2000, 20_000
_QUEUED = 200  # changes that a writer may leave to the next score, or to the next `keep_up`
_OVERDUE = 5  # seconds, after which a store that has not answered counts as failing
_PROBE = 1  # seconds from a write that failed to a test of whether writing works again
# Seconds that a score waits for news: as a rule; if another thread is sure to apply it; and while
# the store is failing.
_PATIENCE, _SHORT_PATIENCE, _NO_PATIENCE = 2.0, 0.25, 0.05


class Follower:
    """Threads may share it. One at a time catches up, and stops scoring only to apply a few changes
    in place, or to swap the state.
    """

    def __init__(self, feed: EventFeed, merges: Compactor, skew: Skew) -> None:
        self._feed, self._merges, self._skew = feed, merges, skew
        self._state: LiveState | None = None
        self._seen = self.head = StoreHead()  # what the state holds, and what is stored
        self._version: int | None = None  # the database's, before the question that gave `head`
        self._scoring, self._advancing, self._asking = RLock(), Lock(), Lock()
        self._look: Thread | None = None
        self._room, self._rebuilding, self._writers = 1, False, list[None]()
        self._errors: dict[str, str] = {}  # why the store failed the last "read" or "write"
        self._questions: list[float] = []  # when each that is unanswered was asked
        self._scorer: int | None = None  # the one thread that has scored; 0 if several have
        self._next_probe, self._is_noted = 0.0, False
        self.newest: int | None = None
        self.in_background = False  # whether some thread calls `keep_up` from time to time
        # It is given changes before any score sees them, and the last number that scores may have
        # seen. Changes that are replayed come again.
        self.listener: Callable[[Rows, int], None] = lambda rows, seen: None

    @property
    def error(self) -> str | None:
        """Why the store could not be read or written, the last time."""
        if not self._errors and any(monotonic() - at > _OVERDUE for at in self._questions[:1]):
            return f"{self._feed.store.database.name} does not answer."
        return next(iter(self._errors.copy().values()), None)

    @property
    def lag(self) -> int:
        """How many stored changes the state is known to lack."""
        return max(self.head.last - self._seen.last, 0)

    @contextmanager
    def state(self) -> Iterator[LiveState]:
        """The state, with all that was queued. It does not change meanwhile."""
        while True:
            with self._scoring:
                self._add_queued()
                if self._state:
                    yield self._state
                    return
            with self._advancing:
                self._advance(may_rebuild=True)

    def keep_up(self, may_rebuild: bool = True) -> None:
        """Apply what any process has written. If the store fails, the state stays as it is."""
        with self._noting("read"), self._advancing:
            self._advance(may_rebuild)
            self._apply(0)
        if may_rebuild and "write" in self._errors and monotonic() > self._next_probe:
            with self._noting("write"):  # A server that reports a failure may get no more writes.
                self._feed.store.probe()

    def append(self, write: Write) -> None:
        """Store the rows. Every later score sees them."""
        self._writers.append(None)
        try:
            with self._noting("write", raises=True):
                before, after = self._feed.store.append(write.keys, write)
            self.head = max(self.head, after)
            if not self._is_noted:  # The store may not have existed before.
                self._feed.store.note_run(str(self._feed.folder))
            self._is_noted = True
            if self._advancing.locked() or self._state:  # One that is being built may lack them.
                with self._noting("read"), self._advancing:
                    self._take_written(write, before, after)
                    self._apply(_QUEUED if self.in_background else 0)
        finally:
            self._writers.pop()

    def refresh(self) -> None:
        """Before a score: catch up, but wait neither for a failing store nor for another thread.

        A thread of its own asks the store, since a question to one that hangs takes seconds.
        """
        if self._has_no_news() and (self.in_background or self._scorer in (0, get_ident())):
            return
        with self._asking:
            self._scorer = get_ident() if self._scorer in (None, get_ident()) else 0
            if self._look and self._look.is_alive():
                return
            done, helped = Event(), self.in_background or self._writers
            patience = _NO_PATIENCE if self.error else _SHORT_PATIENCE if helped else _PATIENCE
            self._look = Thread(target=self._look_up, args=[done], daemon=True)
            self._look.start()
            if not done.wait(patience):
                return
            self._look.join()
        busy = self._rebuilding or (self._writers and self.lag > IN_PLACE)
        if self.head != self._seen and not (self.in_background or "read" in self._errors or busy):
            self.keep_up(may_rebuild=not self._writers)

    def close(self) -> None:
        if self._look:
            self._look.join()

    def _has_no_news(self) -> bool:
        version = self._version
        is_known = self.head == self._seen and (self.in_background or not self._errors)
        return is_known and version is not None and version == self._feed.store.database.version()

    def _look_up(self, done: Event) -> None:
        try:
            with self._noting("read"):
                self._ask()
            is_news = self.head != self._seen and "read" not in self._errors
            if self.in_background and is_news and not self._rebuilding:
                self.keep_up(may_rebuild=False)
        finally:
            done.set()

    def _ask(self) -> StoreHead:
        version = self._feed.store.database.version()
        self._questions.append(asked := monotonic())
        try:
            head = self._feed.store.head()
        finally:
            self._questions.remove(asked)
        self.head, self._version = head, version
        return head

    @contextmanager
    def _noting(self, action: str, raises: bool = False) -> Iterator[None]:
        """Keeps the cause if the store fails to "read" or to "write", and logs it once."""
        try:
            yield
        except (StoreError, InputError) as error:
            if action not in self._errors and (action == "read" or self.in_background):
                effect = (
                    "scores will lack newer events" if action == "read" else "events are refused"
                )
                log.warning(f"Warning: {effect}. {error}")
            self._errors[action], self._next_probe = str(error), monotonic() + _PROBE
            if raises:
                raise
        else:
            self._errors.pop(action, None)

    def _take_written(self, write: Write, before: StoreHead, after: StoreHead) -> None:
        """What this process has just written need not be read, unless others wrote before it."""
        is_next = before == self._seen and self._fits(after.last - before.last)
        rows = write.placed() if is_next else None
        if rows is None or not self._queue([rows], after):
            self._advance(may_rebuild=True)

    def _advance(self, may_rebuild: bool) -> None:
        """Queue the changes that the state lacks, or else build another state."""
        seen, head, store = self._seen, self._ask(), self._feed.store
        if self._state and head == seen:
            return
        only_added = self._state and head.withdrawn == seen.withdrawn
        if only_added and not store.has(seen.last, seen.stamp):
            if may_rebuild:
                log.warning(
                    f"Warning: {store.database.name} has lost changes, as after a failover or a "
                    "restored backup. It is read again."
                )
        elif only_added and self._fits(head.last - seen.last):
            changes = [*chain(*self._feed.between(seen.last, head.last))]
            if self._queue(changes, head):
                return
        if may_rebuild:
            self._rebuild(head)

    def _is_alone(self) -> bool:
        return not self.in_background and self._scorer in (None, get_ident())

    def _fits(self, count: int) -> bool:
        """If the room ran out in place, scoring would wait for a rebuild."""
        if not ((state := self._state) and state.data):
            return False
        if self._is_alone():
            return count <= IN_PLACE_ALONE
        return count <= IN_PLACE and state.has_room(count)

    def _queue(self, changes: Sequence[Rows], head: StoreHead) -> bool:
        """False if they need another state."""
        if any(rows.kind for rows in changes):
            with self._scoring:
                self._add_queued()
                if self._state and self._state.needs_new_graph(changes, not self._is_alone()):
                    return False
        if not (state := self._state):
            return False
        state.queue([rows for rows in self._announced(changes) if len(rows)])
        self._seen = head
        return True

    def _apply(self, may_wait: int) -> None:
        """Apply what is queued, unless that is no more than so many changes."""
        if (state := self._state) and state.queued > may_wait:
            with self._scoring:
                self._add_queued()
            if not self._state:
                self._rebuild(self._seen)

    def _add_queued(self) -> None:
        """The caller holds `_scoring`. A failure leaves no state, rather than one half changed."""
        try:
            if self._state:
                self._state.add_queued()
                self.newest = self._state.newest
        except BaseException as error:
            self._state = None
            if not isinstance(error, NoRoomError):
                raise
            self._room *= 2

    def _rebuild(self, head: StoreHead) -> None:
        self._rebuilding = True
        try:
            base, old, state = self._merges.base(head), self._state, None
            if old and old.data and not old.has_room(IN_PLACE):
                self._room *= 2
            room = max(self._room, (head.last - base.last) // (len(base.dataset.log) // 8 + 1000))
            while not state:
                try:
                    state = self._replayed(base, head, room)
                except NoRoomError:
                    self._room = room = 2 * room
            with self._scoring:
                self._state, self._seen, self.newest = state, head, state.newest
        finally:  # The old state's memory is freed only now, while scoring goes on.
            self._rebuilding = False

    def _replayed(self, base: Snapshot, head: StoreHead, room: int) -> LiveState:
        """With no change to replay, the state reads the stored files, and takes no memory."""
        state = None
        for changes in self._feed.between(base.last, head.last):
            state = state or LiveState(base, room, self._skew)
            if state.needs_new_graph(changes, holds_up_scores=False):
                return LiveState(self._merges.built_anew(head), self._room, self._skew)
            state.add(self._announced(changes))
        return state or LiveState(base, 0, self._skew)

    def _announced(self, changes: Sequence[Rows]) -> Sequence[Rows]:
        for rows in changes:
            self.listener(rows, self._seen.last)
        return changes
