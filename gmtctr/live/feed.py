"""The changes of a store that one run has yet to apply to its data."""

import json
import logging
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow.compute as pc

from gmtctr.data.added import ADDED, HELD_ORIGIN, EventIndex, Intake
from gmtctr.data.dataset import Dataset
from gmtctr.data.identity import feedback_parts
from gmtctr.data.rows import OUTCOME, Rows, encode_feedback, encode_fields
from gmtctr.data.times import LATEST
from gmtctr.errors import InputError
from gmtctr.io.cells import holds, is_empty
from gmtctr.live.store.location import Address, open_store
from gmtctr.live.store.tables import Change
from gmtctr.live.stored_rows import RowReader, of_forgotten_users
from gmtctr.runs.folder import Run
from gmtctr.storage.mirror import shown

log = logging.getLogger(__name__)


class EventFeed:
    """Threads may share it. The run's data holds the store's changes up to the number `start`.

    `create` allows a new store, and lets the store know of the run. With `any_store`, it need not
    be the one that the run was trained on.
    """

    def __init__(
        self,
        run: Run,
        dataset: Dataset,
        events: Address | None,
        create: bool = False,
        any_store: bool = False,
    ) -> None:
        self.dataset, self.reader, self._until = dataset, RowReader(dataset), LATEST
        self.folder, self.index = run.folder.resolve(), EventIndex.load(run.data_folder)
        self.intake = intake = Intake.load(run.data_folder / ADDED)
        self.store = store = open_store(events, self.folder, dataset, create and not intake.store)
        try:
            self.start = intake.last if store.has(intake.last, intake.stamp) else 0
            self.is_other_store = False  # than the one that the run was trained on
            self.lacks_pruned = bool(store.id) and self._check_store(events, any_store)
            if create:
                store.note_run(shown(self.folder))
        except BaseException:
            store.close()
            raise

    def close(self) -> None:
        self.store.close()
        self.reader.close()

    @property
    def is_rehearsal(self) -> bool:
        return self._until < LATEST

    def rehearse(self, until: int) -> None:
        """From now on the store is a copy in memory, and the data holds nothing from `until`."""
        stored, self.store, self._until = self.store, self.store.rehearsal(until), until
        stored.close()

    def untaken(self, after: int, last: int) -> Iterator[list[Change]]:
        """In parts, the changes that the run was not trained on."""
        for changes in self.store.changes(after, last):
            taken = self.intake.has([change.stamp for change in changes])
            yield [change for change, is_taken in zip(changes, taken, strict=True) if not is_taken]

    def between(self, after: int, last: int) -> Iterator[list[Rows]]:
        """The `placed` changes in parts, without events that were withdrawn as of `last`."""
        for changes in self.untaken(after, last):
            standing = [c for c in changes if not c.withdrawn or c.withdrawn > last]
            found = [self.placed(rows, standing) for rows in self.reader.read(standing, drop=True)]
            if found := [rows for rows in found if len(rows)]:
                yield found

    def placed(self, rows: Rows, changes: Sequence[Change]) -> Rows:
        """What these rows change in the run's data. Their "place" is among `changes`.

        Each event gets its "origin", which is the one in `index` if the run holds it, and the
        number of its "first" version. It is merged with the row that the run holds.
        """
        rows = rows.take(~self.are_removed(rows, self.dataset.settings.forgotten))
        if rows.kind:
            return rows
        readable = [changes[place] for place in rows["place"].tolist()]
        places, origin = self._places(rows), (rows["identity"] + rows["time"]) % HELD_ORIGIN
        origin[held := places >= 0] = self.index.rows[places[places >= 0], 0]
        rows |= {"origin": origin, "first": np.array([change.first for change in readable], int)}
        if not held.any():
            return rows
        shown, merges = is_empty(rows["event"]), [change.corrected is False for change in readable]
        at, is_news = np.flatnonzero(held & shown & merges), ~held | (shown & ~np.array(merges))
        versions = Rows.joined([rows, self._trained_versions(rows.take(at), places[at])])
        for part in feedback_parts(versions, self.dataset.settings):
            new, old, source = part.ranks[at], part.ranks[len(rows) :], np.arange(len(rows))
            is_news[at[new > old]] = True
            source[at[old > new]] = len(rows) + np.flatnonzero(old > new)
            rows |= {name: versions[name].take(source) for name in part.decoded}
        return rows.take(is_news)

    def are_removed(self, rows: Rows, forgotten: Sequence[int]) -> np.ndarray:
        """Which rows are of those users, or are events that the run knows to be withdrawn."""
        removed = of_forgotten_users(rows, self.dataset, forgotten)
        if not rows.kind and len(self.intake.withdrawn):
            removed |= np.isin(rows["identity"], self.intake.withdrawn)
        return removed

    def trained(self, events: Rows) -> tuple[np.ndarray, Rows, dict[int, str]]:
        """Where those stand that the run holds, and the versions that it holds.

        Also returns, by their place, whether any differ from those in "time" or in "context".
        """
        places, log = self._places(events), self.dataset.log
        at, others = np.flatnonzero(places >= 0), self.index.matches(events["identity"])
        rows = self.index.rows[others[1], 1]
        moved = others[0][(rows >= 0) & (log.time[rows] < self._until) & (places[others[0]] < 0)]
        conflicts = dict.fromkeys(moved.tolist(), "time")
        if not len(shown := at[self.index.rows[places[at], 1] >= 0]):
            return at, events.take(at), conflicts
        impressions = events.take(shown)
        sent = encode_fields(impressions, self.dataset.context)
        held = log.context.take(self.index.rows[places[shown], 1])
        same = np.c_[sent.categories == held.categories, np.isclose(sent.numbers, held.numbers)]
        conflicts |= dict.fromkeys(shown[~same.all(axis=1)].tolist(), "context")
        lines = np.setdiff1d(at, shown)
        versions = [self._trained_versions(impressions, places[shown]), events.take(lines)]
        return np.r_[shown, lines], Rows.joined(versions), conflicts

    def removed(self, last: int) -> tuple[np.ndarray, Rows | None, list[int]]:
        """What the run's data must lose, as of the change `last`.

        That is the withdrawn impressions, as places in `index`; the other withdrawn lines; and the
        hashes of the users who were forgotten since it was trained.
        """
        withdrawn, users = self.store.removals(last)
        users = sorted(set(users) - set(self.dataset.settings.forgotten))
        for events in self.reader.read(withdrawn):
            places = np.unique(self.index.matches(events["identity"])[1])
            lines = events.take((self._places(events) >= 0) & ~is_empty(events["event"]))
            return places[self.index.rows[places, 1] >= 0], lines, users
        return np.zeros(0, int), None, users

    def _places(self, events: Rows) -> np.ndarray:
        """The place of each in `index`, or -1."""
        found, time = np.full(len(events), -1), events["time"]
        if not len(self.index.hashes):
            return found
        # Runs of format 2 list a line under its name, and not its identity.
        for column in ("name", "identity"):
            at, places = self.index.matches(events[column])
            row, shown = self.index.rows[places, 1], is_empty(events["event"])[at]
            fits = np.where(shown, (row >= 0) & (self.dataset.log.time[row] == time[at]), row < 0)
            found[at[fits]] = places[fits]
        return np.where(time < self._until, found, -1)

    def _trained_versions(self, impressions: Rows, places: np.ndarray) -> Rows:
        """The impressions, with the feedback that the run's log has at these places of `index`."""
        held, found = self.dataset.log.take(self.index.rows[places, 1]), {}
        if not self.dataset.settings.event:
            found = {"label.0": held.label, "label_time.0": held.label_time}
            for k in range(len(self.dataset.settings.targets)):
                found[f"label.{k + 1}"] = value = held.labels_of(k + 1)
                if held.target_time is not None:
                    found[f"label_time.{k + 1}"] = held.target_time[:, k]
                    value[held.target_time[:, k] < LATEST] = 1  # which its part may not know
        # The log has its outcomes only encoded. One that encodes alike is taken to be the same.
        sent = encode_feedback(impressions, self.dataset)["outcomes"]
        ours, theirs = map(self.dataset.outcomes.decode, (held.outcomes, sent))
        for name, values in ours.items():
            given = impressions[OUTCOME + name]
            if isinstance(values, np.ndarray):
                same = np.isclose(values, theirs[name], 1e-9, 0, equal_nan=True)
                found[OUTCOME + name] = np.where(same, given, values)
            else:
                same = holds(pc.equal(values, theirs[name]))
                found[OUTCOME + name] = pc.if_else(same, given, values)
        return impressions | {name: column for name, column in found.items() if name in impressions}

    def _check_store(self, events: Address | None, any_store: bool) -> bool:
        """Objects to another store than the run's. Returns whether the run lacks pruned rows."""
        about, name = self.store.about(), self.store.database.name
        if not (any_store or self.intake.store in (None, about.id, *json.loads(about.imported))):
            problem = (
                f"{self.folder} was trained on the events of another store than {name}. Give that "
                "one, or copy it into this one with gmtctr events import."
            )
            if events is not None:
                raise InputError(problem)
            self.is_other_store = True
            log.warning(f"Warning: {problem}")
        if lacks := bool(about.pruned and not self.intake.has([about.pruned_stamp])[0]):
            log.warning(
                f"Warning: {name} was pruned for a later run than {self.folder}, so this run lacks "
                "some of its events."
            )
        return lacks
