"""Decides whether each row that is sent is new, replaces one, repeats one or is dropped."""

import json
from collections import ChainMap, Counter
from collections.abc import Callable, MutableMapping, Sequence
from dataclasses import dataclass
from operator import gt
from secrets import randbits
from sys import maxsize
from typing import Any, NamedTuple

import numpy as np

from gmtctr.data.identity import Part, feedback_parts
from gmtctr.data.rows import CONTENT, FIELD, Rows
from gmtctr.errors import InputError
from gmtctr.io.frames import names_read
from gmtctr.io.names import plain_name
from gmtctr.live.feed import EventFeed
from gmtctr.live.store.tables import Change
from gmtctr.live.stored_rows import of_forgotten_users, with_keys

Ranks = Sequence[int]  # of a version, in each part of the feedback


@dataclass(frozen=True)
class Added:
    """What became of each row."""

    added: int = 0
    replaced: int = 0  # changed what was known of an earlier event or entity
    repeated: int = 0  # was known already, and counts once
    dropped: int = 0  # was left out by data.drop, was withdrawn, or is of a forgotten user


class Call(NamedTuple):
    """Rows that are stored all or none."""

    rows: Rows
    keys: Sequence[str]
    given: Sequence[str]  # each row's cells, as JSON
    where: Callable[[int], str]  # names a row in a message
    correct: bool = False  # whether its versions replace what is stored
    dropped: int = 0  # rows that data.drop has left out
    copies: Sequence[Change] = ()  # if the rows come from another store, their changes there


class _Version(NamedTuple):
    """The latest version of an event or an entity."""

    change: Change
    fixed: Any  # what another version of an event must repeat, or all that an entity says
    ranks: Ranks
    highest: Ranks  # of all its versions, including those that a correction has replaced


class Write:
    """Calls with rows of one kind, which share a transaction. It is the store's `Planner`.

    A call that is refused does not affect the others. Of a copy, only the row at fault is refused.
    """

    def __init__(self, feed: EventFeed, calls: Sequence[Call]) -> None:
        self._feed, self._calls = feed, calls
        keys = [key for call in calls for key in call.keys]
        self._rows = with_keys(Rows.joined([call.rows for call in calls]), keys)
        self.keys = set(keys)

    def __call__(self, earlier: list[Change], forgotten: list[int], first: int) -> list[Change]:
        self.results: list[Added | InputError] = []
        self.faults: list[str] = []  # of copies
        self.changes: list[Change] = []
        self._places: list[int] = []  # of the changes' rows
        self._first, self._stamp, self._are_as_sent = first, randbits(62), True
        known, start = self._known_versions(earlier, forgotten), 0
        for call in self._calls:
            versions, count = ChainMap[Any, _Version]({}, known), len(self.changes)
            try:
                self.results.append(self._plan(call, start, versions))
                known |= versions.maps[0]
            except InputError as error:
                self.results.append(error)
                del self.changes[count:], self._places[count:]
            start += len(call.keys)
        return self.changes

    def placed(self) -> Rows | None:
        """The changes as the feed would read them back; or None, if they have to be read."""
        if not (self.changes and self._are_as_sent):
            return None
        rows = self._rows.take(np.array(self._places)) | {"place": np.arange(len(self.changes))}
        return self._feed.placed(rows, self.changes)

    def _known_versions(self, earlier: list[Change], forgotten: list[int]) -> dict[Any, _Version]:
        """The latest stored versions. It also ranks the new ones among those, and the run's."""
        feed, rows, data = self._feed, self._rows, self._feed.dataset.settings
        earlier = [change for change in earlier if change.entity == rows.kind]
        stored = feed.reader.read(earlier)
        changes = [earlier[place] for found in stored for place in found["place"].tolist()]
        at, trained, self._conflicts = np.zeros(0, int), [], dict[int, str]()
        self._dropped = of_forgotten_users(rows, feed.dataset, forgotten)
        if not self._calls[0].copies:
            self._dropped |= feed.are_removed(rows, data.forgotten)
            if not rows.kind and len(feed.index.hashes):
                at, held, self._conflicts = feed.trained(rows)
                trained = [held]
        if withdrawn := [k for k, change in enumerate(changes) if change.withdrawn]:
            self._dropped |= np.isin(rows["identity"], stored[0]["identity"][withdrawn])
        pool, self._parts = Rows.joined([rows, *stored, *trained]), list[Part]()
        self._ids = pool["key"].to_pylist() if rows.kind else pool["identity"].tolist()
        self._times = [None] * len(rows) if rows.kind else rows["time"].tolist()
        self._fixed: Sequence[Any] = [None] * len(pool)
        self._ranks: Sequence[Ranks] = [()] * len(pool)
        if len(set(self._ids)) < len(pool):  # or else no row has to be compared
            fixed = FIELD, CONTENT, "time", "created"
            self._fixed = pool.values([name for name in pool.columns if name.startswith(fixed)])
            if not rows.kind:
                self._parts = feedback_parts(pool, data)
                self._ranks = np.column_stack([part.ranks for part in self._parts]).tolist()
        self._held = dict(zip(at.tolist(), self._ranks[len(pool) - len(at) :], strict=True))
        known: dict[Any, _Version] = {}
        for k, change in enumerate(changes, len(rows)):
            before, ranks = known.get(self._ids[k]), self._ranks[k]
            highest = _highest(ranks, before and before.highest)
            if change.corrected and not before and feed.intake.has([change.stamp])[0]:
                # Neither the store nor the run has what it replaced, so any version may be a retry.
                highest = [maxsize] * len(ranks)
            known[self._ids[k]] = _Version(change, self._fixed[k], ranks, highest)
        return known

    def _plan(self, call: Call, start: int, known: MutableMapping[Any, _Version]) -> Added:
        counts, kind = Counter(dropped=call.dropped), self._rows.kind
        for row, (key, given) in enumerate(zip(call.keys, call.given, strict=True)):
            if self._dropped[at := start + row]:
                counts["dropped"] += 1
                continue
            stored, copy = known.get(self._ids[at]), call.copies[row] if call.copies else None
            if not kind and (part := self._conflict(at, stored)):
                self.faults.append(
                    f"{call.where(row)}: event {key[:60]!r} came before with this user and item, "
                    f"but with another {part}. Only its labels and outcomes can change: repeat the "
                    "rest, or give a new event its own ID. If that column holds no event IDs, "
                    "leave it out."
                )
                if copy:
                    continue
                raise InputError(self.faults.pop())
            number, ranks = self._first + len(self.changes), self._ranks[at]
            stamp, corrected = (copy.stamp, copy.corrected) if copy else (None, call.correct)
            if kind:
                fate, is_kept = self._classify_entity(at, stored)
            else:
                # Each version in a store of format 1 replaced the ones before it.
                replaces = bool(corrected or (copy and corrected is None and copy.replaces))
                fate, is_kept = self._classify_event(at, stored, replaces)
                if is_kept and stored and not replaces:
                    given = self._merged_cells(stored, given, ranks)
                    ranks = _highest(ranks, stored.ranks)
                    corrected = corrected if corrected is None else stored.change.corrected
            counts[fate] += 1
            if is_kept or (kind and copy):
                first, stamp = stored and stored.change.first, stamp or self._stamp + number
                time = self._times[at]
                change = Change(number, kind, key, first, time, None, given, stamp, corrected)
                highest = _highest(ranks, stored and stored.highest)
                known[self._ids[at]] = _Version(change, self._fixed[at], ranks, highest)
                self.changes.append(change)
                self._places.append(at)
        return Added(**counts)

    def _conflict(self, at: int, stored: _Version | None) -> str | None:
        if not stored:
            return self._conflicts.get(at)
        if stored.fixed == self._fixed[at]:
            return None
        return "time" if stored.change.time != self._times[at] else "context"

    def _classify_entity(self, at: int, stored: _Version | None) -> tuple[str, bool]:
        """A field of `Added`, and whether the row is stored.

        A repeat of what the run has taken in is stored, since a restored store may lack a version
        that came between.
        """
        if stored and stored.fixed == self._fixed[at]:
            return "repeated", bool(self._feed.intake.has([stored.change.stamp])[0])
        return "replaced" if stored else "added", True

    def _classify_event(self, at: int, stored: _Version | None, replaces: bool) -> tuple[str, bool]:
        """As for an entity. An event that only the run holds is stored too, for other runs."""
        ranks, held = self._ranks[at], self._held.get(at)
        if not stored and held is None:
            return "added", True
        state = held if not stored else stored.ranks
        if stored and stored.change.corrected is False:
            state = _highest(stored.ranks, held)
        assert state is not None
        if replaces:
            is_line = bool(self._rows["event"][at].as_py())
            return "repeated" if ranks == state else "replaced", not (stored and is_line)
        if stored:
            seen = _highest(stored.highest, held) if stored.change.corrected else stored.ranks
            if not any(map(gt, ranks, seen)):
                return "repeated", False
        return "replaced" if any(map(gt, ranks, state)) else "repeated", True

    def _merged_cells(self, stored: _Version, given: str, ranks: Ranks) -> str:
        """The new cells, with the stored ones that outrank them or that this run does not read."""
        derive = self._feed.dataset.settings.derive
        outranked = (p for p, a, b in zip(self._parts, stored.ranks, ranks, strict=True) if a > b)
        kept = names_read((name for part in outranked for name in part.given), derive)
        old, new = json.loads(stored.change.given), json.loads(given)
        new = {name: cell for name, cell in new.items() if plain_name(name) not in kept}
        read = names_read([*new, *(name for part in self._parts for name in part.given)], derive)
        old = {name: cell for name, cell in old.items() if plain_name(name) not in read - kept}
        self._are_as_sent &= not (kept or old)
        return json.dumps(new | old)


def _highest(ranks: Ranks, others: Ranks | None) -> Ranks:
    return ranks if others is None else list(map(max, ranks, others))
