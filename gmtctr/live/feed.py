"""The changes of a journal or a store that one run has yet to apply to its data."""

import logging
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from gmtctr.data.added import Holdings, event_hashes
from gmtctr.data.dataset import Dataset
from gmtctr.data.schema import ITEM, USER
from gmtctr.data.times import LATEST
from gmtctr.errors import InputError
from gmtctr.io.cells import TEXT
from gmtctr.live.changes import Change
from gmtctr.live.reading import RowReader
from gmtctr.live.store.event_store import Address, EventStore
from gmtctr.live.store.journal import Journal
from gmtctr.live.store.ledger import Ledger
from gmtctr.runs.folder import Run

log = logging.getLogger(__name__)


class Feed:
    """Threads may share it. The run's data holds the ledger's changes up to the number `start`.

    An event that the data holds gets the origin under which `holdings` lists its row, so that it
    takes the place of that row. `create` allows a new store.
    """

    def __init__(
        self, run: Run, dataset: Dataset, events: Address | None, create: bool = False
    ) -> None:
        self.dataset, self.holdings, self.reader = dataset, run.holdings(), RowReader(dataset)
        self.start, self._until = 0, LATEST
        self.ledger: Ledger
        if events is None:
            self.ledger = Journal(run.folder, run.data_key)
        else:
            self.ledger = store = EventStore(events, dataset, create and not self.holdings.store)
            try:
                self.start = _start_in(store, self.holdings, run)
            except BaseException:
                store.close()
                raise

    def close(self) -> None:
        self.ledger.close()
        self.reader.close()

    def rehearse(self, until: int) -> None:
        """From now on the ledger is a copy in memory, and the data holds nothing from `until`."""
        stored, self.ledger, self._until = self.ledger, self.ledger.rehearsal(until), until
        stored.close()

    def between(self, after: int, last: int) -> Iterator[list[Change]]:
        """In parts, without the events that had been withdrawn by the change `last`."""
        for rows in self.ledger.rows(after, last):
            standing = [row for row in rows if not row.withdrawn or row.withdrawn > last]
            if changes := self.placed([*filter(None, self.reader.read(standing, drop=True))]):
                yield changes

    def placed(self, changes: Sequence[Change]) -> list[Change]:
        """Without the events that the data holds and that cannot take their row's place."""
        if not len(self.holdings.hashes):
            return list(changes)
        kept, log = [], self.dataset.log
        for change, place in zip(changes, self._places(changes), strict=True):
            if place < 0:
                kept.append(change)
                continue
            origin, row = self.holdings.rows[place].tolist()
            if row >= 0 and log.time[row] >= self._until:
                kept.append(change)
            elif (
                row >= 0 and "kind" not in change.values and log.time[row] == change.values["time"]
            ):
                kept.append(change._replace(origin=origin))
        return kept

    def withdrawn(self, last: int) -> tuple[np.ndarray, list[Change]]:
        """Those that the data holds: places in its `rows`, and the lines of a log of events."""
        if not len(self.holdings.hashes):
            return np.zeros(0, int), []
        changes = [*filter(None, self.reader.read(self.ledger.withdrawn(last)))]
        places = self._places(changes)
        held = [change for change, place in zip(changes, places, strict=True) if place >= 0]
        places = places[places >= 0]
        shown = places[self.holdings.rows[places, 1] >= 0]
        return shown, [change for change in held if "kind" in change.values]

    def _places(self, changes: Sequence[Change]) -> np.ndarray:
        """Of each among the holdings, or -1."""
        events = [
            k
            for k, change in enumerate(changes)
            if change.key and not change.entity and change.values["time"] < self._until
        ]
        ids = pa.array([changes[k].key for k in events], TEXT)
        ends = [pa.array([changes[k].values[end] for k in events], TEXT) for end in (USER, ITEM)]
        places = np.full(len(changes), -1)
        places[events] = self.holdings.find(event_hashes(ids, *ends))
        return places


def _start_in(store: EventStore, holdings: Holdings, run: Run) -> int:
    name, head = store.database.name, store.head()
    start = holdings.last if holdings.store == store.id else 0
    if holdings.store not in (None, store.id, *store.imported):
        raise InputError(
            f"{run.folder} was trained on the events of another store than {name}. Give that "
            "one, or copy it into this one with gmtctr events import."
        )
    if head.last < start:
        raise InputError(
            f"{run.folder} holds {start:,} changes of {name}, which has only {head.last:,}. If "
            "it is an older backup, copy it into a new store with gmtctr events import."
        )
    if head.pruned > start:
        log.warning(
            f"Warning: {name} was pruned for a later run than {run.folder}, so this run lacks "
            f"up to {head.pruned - start:,} of its changes."
        )
    return start
