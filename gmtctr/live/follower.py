"""Keeps a data set and its graph up to date with a journal or a store, in memory."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from threading import Event, Lock, RLock, Thread, get_ident
from time import monotonic

from gmtctr.errors import InputError, StoreError, UnusableStoreError
from gmtctr.live.changes import Change, is_relation
from gmtctr.live.feed import Feed
from gmtctr.live.lists import NoRoomError
from gmtctr.live.merging import Merges
from gmtctr.live.skew import Skew
from gmtctr.live.snapshot import Snapshot
from gmtctr.live.state import LiveState
from gmtctr.live.store.ledger import Added, Batch, Head, Written

log = logging.getLogger(__name__)

# So many changes are applied in place. More go to a second state, while scoring goes on with the
# first. That takes longer, so the limit is higher where no other thread has ever scored.
IN_PLACE, IN_PLACE_ALONE = 2000, 20_000
_QUEUED = 200  # changes that a writer may leave to the next score, or to the next `keep_up`
_OVERDUE = 5  # seconds, after which a store that has not answered counts as failing
# Seconds that a score waits for news: as a rule; if another thread is sure to apply it; and while
# the store is failing.
_PATIENCE, _SHORT_PATIENCE, _NO_PATIENCE = 2.0, 0.25, 0.05


class Follower:
    """Threads may share it. One at a time catches up, and stops scoring only to apply a few changes
    in place, or to swap the state.
    """

    def __init__(self, feed: Feed, merges: Merges, skew: Skew) -> None:
        self._feed, self._merges, self._skew = feed, merges, skew
        self._state: LiveState | None = None
        self._seen = self._head = Head(feed.start)  # what the state holds, and what is stored
        self._scoring, self._advancing, self._asking = RLock(), Lock(), Lock()
        self._look: Thread | None = None
        # The database's version before some question about its head, and the last number then.
        self._answer: tuple[int | None, int] = None, 0
        self._room, self._rebuilding, self._writers = 1, False, list[None]()
        self._error: str | None = None
        self._questions: list[float] = []  # when each that is unanswered was asked
        self._scorer: int | None = None  # the one thread that has scored; 0 if several have
        self.newest: int | None = None
        self.in_background = False  # whether some thread calls `keep_up` from time to time
        # It is given changes before any score sees them, and the last number that scores may have
        # seen. Changes that are replayed come again.
        self.listener: Callable[[Sequence[Change], int], None] = lambda changes, seen: None

    @property
    def error(self) -> str | None:
        """Why the ledger could not be read, the last time."""
        if not self._error and any(monotonic() - at > _OVERDUE for at in self._questions[:1]):
            return f"{self._feed.ledger.database.name} does not answer."
        return self._error

    @property
    def lag(self) -> int:
        """How many stored changes the state is known to lack."""
        return max(self._head.last - self._seen.last, 0)

    def merge_is_due(self) -> bool:
        return self._merges.is_due(self._seen if self._state else self._merges.head())

    @contextmanager
    def state(self) -> Iterator[LiveState]:
        """The state, with all that was queued. It does not change meanwhile."""
        while True:
            with self._scoring:
                self._add_queued()
                if self._state:
                    yield self._state
                    return
            self.catch_up()

    def catch_up(self, written: Written | None = None) -> None:
        """Apply what any process has written. What this one has just `written` need not be read."""
        with self._advancing:
            self._advance(written)
            state = self._state
            may_wait = _QUEUED if written and self.in_background else 0
            if state and state.queued > may_wait:
                with self._scoring:
                    self._add_queued()
                if not self._state:
                    self._rebuild(self._seen)

    def keep_up(self, written: Written | None = None) -> None:
        """Like `catch_up`, but if the ledger fails, the state stays as it is."""
        try:
            self.catch_up(written)
        except (StoreError, InputError) as error:
            self._note(str(error))

    def append(self, batches: Sequence[Batch]) -> list[Added | InputError]:
        """Store the batches. Every later score sees them."""
        self._writers.append(None)
        try:
            written = self._feed.ledger.append(batches, self._feed.reader.read)
            if self._advancing.locked() or self._state:  # One that is being built may lack them.
                self.keep_up(written)
        finally:
            self._writers.pop()
        return written.results

    def refresh(self) -> None:
        """Before a score: catch up, but wait neither for a failing store nor for another thread.

        A thread of its own asks the store, since a question to one that hangs takes seconds.
        """
        if self.in_background and self._has_no_news():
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
        if self._head != self._seen and not (self.in_background or self.error or busy):
            self.keep_up()

    def close(self) -> None:
        if self._look:
            self._look.join()

    def _has_no_news(self) -> bool:
        version, last = self._answer
        is_known = version is not None and last <= self._seen.last
        return is_known and version == self._feed.ledger.database.version()

    def _look_up(self, done: Event) -> None:
        try:
            self._ask()
            if self.in_background and 0 < self.lag <= IN_PLACE and not self._rebuilding:
                self.keep_up()
        except (StoreError, InputError) as error:
            self._note(str(error))
        finally:
            done.set()

    def _ask(self) -> Head:
        known, version = self._seen, self._feed.ledger.database.version()
        self._questions.append(asked := monotonic())
        try:
            head = self._merges.head()
        finally:
            self._questions.remove(asked)
        if head.last < known.last:
            raise UnusableStoreError(
                f"{self._feed.ledger.database.name} has lost changes while it was open, as if an "
                "older copy had been restored. Open the run again."
            )
        self._head, self._answer = head, (version, head.last)
        self._note(None)
        return head

    def _note(self, error: str | None) -> None:
        if error and not self._error:
            log.warning(f"Warning: scores will lack newer events. {error}")
        self._error = error

    def _advance(self, written: Written | None) -> None:
        """Queue the changes that the state lacks, or else build another state."""
        seen = self._seen
        if written and written.changes and self._state:
            last = written.after + len(written.changes)
            if last <= seen.last:
                return
            if written.after == seen.last and self._fits(len(written.changes)):
                self._queue(self._feed.placed(written.changes), seen._replace(last=last))
                return
        head = self._ask()
        if self._state and head == seen:
            return
        only_added = (head.merged, head.withdrawn) == (seen.merged, seen.withdrawn)
        if only_added and self._fits(head.last - seen.last):
            parts = self._feed.between(seen.last, head.last)
            self._queue([change for part in parts for change in part], head)
        else:
            self._rebuild(head)

    def _fits(self, count: int) -> bool:
        """If the room ran out in place, scoring would wait for a rebuild."""
        if not ((state := self._state) and state.data):
            return False
        if not self.in_background and self._scorer in (None, get_ident()):
            return count <= IN_PLACE_ALONE
        return count <= IN_PLACE and state.has_room(count)

    def _queue(self, changes: Sequence[Change], head: Head) -> None:
        self.listener(changes, self._seen.last)
        if (state := self._state) and not any(is_relation(change.entity) for change in changes):
            state.queue(changes)
            self._seen = head
        else:
            self._rebuild(head)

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

    def _rebuild(self, head: Head) -> None:
        self._rebuilding = True
        try:
            base, old = self._merges.base(head), self._state
            if old and old.data and not old.has_room(IN_PLACE):
                self._room *= 2
            if self._feed.ledger.has_relations(base.last, head.last):
                base = base.with_changes(self._feed, head.last)
            room = max(self._room, (head.last - base.last) // (len(base.dataset.log) // 8 + 1000))
            while not (state := self._replayed(base, head.last, room)):
                self._room = room = 2 * room
            self._swap(state, head)
        finally:
            self._rebuilding = False

    def _replayed(self, base: Snapshot, last: int, room: int) -> LiveState | None:
        """None if the room is too small."""
        with suppress(NoRoomError):
            parts = map(self._announced, self._feed.between(base.last, last))
            state = LiveState(base, next(parts, []), room, self._skew)
            for changes in parts:
                state.add(changes)
            return state
        return None

    def _announced(self, changes: list[Change]) -> list[Change]:
        self.listener(changes, self._seen.last)
        return changes

    def _swap(self, state: LiveState, head: Head) -> None:
        with self._scoring:
            old, self._state, self._seen, self.newest = self._state, state, head, state.newest
        del old  # Its memory is freed only now, while scoring goes on.
