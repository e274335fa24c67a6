"""What a journal and a store share: numbered changes, and the rules by which each counts once."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections import ChainMap, Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import cache
from typing import Any, ClassVar, NamedTuple, Self

import sqlalchemy as sa

from gmtctr.data.added import RELATION
from gmtctr.errors import InputError
from gmtctr.live.changes import Change
from gmtctr.live.store.database import Database

_FIXED = ("user", "item", "kind", "time", "context")  # what a replacement cannot change
_VERSIONS = 100  # of an event, among which a repeat is looked for
_PART, _PARTS = 2000, 32  # changes in a part, unless that makes more than so many parts
_AT_ONCE = 2000  # keys or rows in one statement


@dataclass(frozen=True)
class Added:
    """What became of each row."""

    added: int = 0
    replaced: int = 0  # took the place of an earlier row with its ID
    repeated: int = 0  # was there already, and counts once
    dropped: int = 0  # was left out by data.drop, or has the ID of a withdrawn event


class Head(NamedTuple):
    """Numbers of changes. Each ends a whole addition."""

    last: int = 0
    merged: int = 0  # the last that a journal's merge holds
    withdrawn: int = 0  # the last withdrawal
    pruned: int = 0  # changes up to this one may have been deleted


class Row(NamedTuple):
    """A change as it is stored."""

    number: int
    entity: str | None
    key: str | None
    origin: int  # the number of the first change with its key
    given: str  # JSON
    parsed: str | None  # likewise, in a journal
    withdrawn: int | None  # the number of its withdrawal, in a store

    @property
    def event_id(self) -> str:
        return self.key or made_up_id(self.number, self.given)

    @property
    def cells(self) -> dict[str, Any]:
        """What was given. A journal of the first release has its fractions there as text."""
        cells, values = json.loads(self.given), json.loads(self.parsed) if self.parsed else {}
        for part in values.keys() & {"context", "outcomes", "fields"}:
            for name, value in values[part].items():
                if name in cells and isinstance(value, float) and value % 1:
                    cells[name] = value
        return cells


class Batch(NamedTuple):
    """Changes that are stored all or none. `where` names the row behind each."""

    changes: Sequence[Change]
    where: Callable[[int], str]


class Written(NamedTuple):
    results: list[Added | InputError]  # for each batch
    after: int  # the new changes follow this number
    changes: list[Change]  # with their origins


Read = Callable[[Sequence[Row]], list[Change | None]]  # None for a row that a run cannot read
_Key = tuple[str | None, str]


@dataclass
class _Version:
    row: Row
    values: dict[str, Any] | None = None


@dataclass
class _Plan:
    """What a transaction will insert. `versions` has those of each key, the latest first."""

    last: int
    versions: MutableMapping[_Key, list[_Version]]
    new: list[tuple[Row, Change]] = field(default_factory=list)


def made_up_id(number: int, given: str) -> str:
    """For an event that came with none. A copy of the event in another store keeps this ID."""
    return f"#{number}-{hashlib.sha256(given.encode()).hexdigest()[:12]}"


def changes_table(metadata: sa.MetaData, name: str, own: sa.Column[Any]) -> sa.Table:
    number = sa.BigInteger().with_variant(sa.Integer, "sqlite")  # which makes it the row's ID
    keyed = sa.text("key IS NOT NULL")
    return sa.Table(
        name,
        metadata,
        sa.Column("number", number, primary_key=True, autoincrement=False),
        sa.Column("entity", sa.Text),
        sa.Column("key", sa.Text),
        sa.Column("replaces", number),
        sa.Column("time", number),
        own,
        sa.Column("given", sa.Text, nullable=False),
        sa.Index(f"{name}_keys", "key", "entity", sqlite_where=keyed),
    )


class Ledger(ABC):
    """Threads and processes may share one. Changes become visible in the order of their numbers."""

    table: ClassVar[sa.Table]

    def __init__(self, database: Database) -> None:
        self.database, self.stored = database, True

    def close(self) -> None:
        self.database.close()

    @abstractmethod
    def head(self) -> Head: ...

    @abstractmethod
    def _lock(self, sql: sa.Connection) -> int:
        """Keep other writers out until the transaction ends. Returns the last number."""

    @abstractmethod
    def _record(self, row: Row, change: Change) -> dict[str, Any]:
        """The cells in which a journal and a store differ."""

    @abstractmethod
    def _note_last(self, sql: sa.Connection, last: int) -> None: ...

    def _stored_key(self, key: str) -> str:
        return key

    def rows(self, after: int, last: int) -> Iterator[list[Row]]:
        """Those with these numbers, in parts.

        A parsed change takes 2 kB, and the process keeps its peak. So parts are small, but also
        few, since each may make a live graph sort its late events again.
        """
        size = max(_PART, (last - after) // _PARTS)
        for start in range(after, last, size):
            bounds = {"after": start, "last": min(start + size, last)}
            with self.database.transaction() as sql:
                found = list(map(Row._make, sql.execute(_between(self.table), bounds)))
            if found:
                yield found

    def has_relations(self, after: int, last: int) -> bool:
        """Whether a row of a relation is among the changes with these numbers."""
        if last <= after:
            return False
        cells = self.table.c
        own = cells.number.between(after + 1, last) & cells.entity.startswith(RELATION)
        with self.database.transaction() as sql:
            return bool(sql.scalar(sa.select(sa.exists().where(own))))

    def withdrawn(self, last: int) -> list[Row]:
        """The first version of each event that had been withdrawn by the change `last`."""
        return []

    def append(self, batches: Sequence[Batch], read: Read, copying: bool = False) -> Written:
        """Store the batches in one transaction. One that is refused does not affect the others.

        When `copying` another ledger, no earlier version of an entity comes back.
        """
        if not any(batch.changes for batch in batches):
            return Written([Added()] * len(batches), 0, [])
        texts = [[json.dumps(change.given) for change in batch.changes] for batch in batches]
        with self.database.transaction(writes=True) as sql:
            plan = _Plan(self._lock(sql), self._versions(sql, batches, copying))
            self._read_versions(plan, batches, texts, read)
            results = [self._plan(plan, *pair) for pair in zip(batches, texts, strict=True)]
            for start in range(0, len(plan.new), _AT_ONCE):
                part = plan.new[start : start + _AT_ONCE]
                sql.execute(_insert(self.table), [self._cells(*pair) for pair in part])
            if plan.new:
                self._note_last(sql, plan.last + len(plan.new))
        changes = [change._replace(origin=row.origin) for row, change in plan.new]
        return Written(results, plan.last, changes)

    def rehearsal(self, until: int) -> Self:
        """A copy in memory that has no events from `until` on."""
        other, time = copy(self), self.table.c.time
        other.database, other.stored = Database(), False
        with other.database.transaction(writes=True) as target:
            other._lock(target)
            if last := self.head().last:
                earlier = sa.select(self.table).where(time.is_(None) | (time < until))
                with self.database.transaction() as sql:
                    found = sql.execute(earlier.where(self.table.c.number <= last))
                    for part in found.mappings().partitions(_AT_ONCE):
                        target.execute(_insert(self.table), list(map(dict, part)))
                other._note_last(target, last)
        return other

    def _cells(self, row: Row, change: Change) -> dict[str, Any]:
        return {
            "number": row.number,
            "entity": row.entity,
            "key": row.key,
            "replaces": None if row.origin == row.number else row.origin,
            "time": None if row.entity else change.values["time"],
            "given": row.given,
            **self._record(row, change),
        }

    def _key(self, change: Change) -> _Key:
        return change.entity, self._stored_key(change.key) if change.key else ""

    def _versions(
        self, sql: sa.Connection, batches: Sequence[Batch], copying: bool
    ) -> dict[_Key, list[_Version]]:
        """An impression that is sent again must not undo its click. An entity may change back."""
        asked, found = defaultdict[str | None, set[str]](set), dict[_Key, list[_Version]]()
        for entity, key in (self._key(c) for batch in batches for c in batch.changes if c.key):
            asked[entity].add(key)
        for entity, distinct in asked.items():
            keys, most = list(distinct), 1 if entity and not copying else _VERSIONS
            for start in range(0, len(keys), _AT_ONCE):
                given = {"keys": keys[start : start + _AT_ONCE], "entity": entity, "most": most}
                for row in map(Row._make, sql.execute(_latest(self.table, not entity), given)):
                    found.setdefault((entity, row.key or ""), []).append(_Version(row))
        return found

    def _read_versions(
        self, plan: _Plan, batches: Sequence[Batch], texts: Sequence[Sequence[str]], read: Read
    ) -> None:
        """A row that is sent again as it was is a repeat, so only the others' are parsed."""
        unsettled = {
            key: versions
            for batch, own in zip(batches, texts, strict=True)
            for change, text in zip(batch.changes, own, strict=True)
            if (versions := plan.versions.get(key := self._key(change)))
            and all(version.row.given != text for version in versions)
        }
        versions = [version for own in unsettled.values() for version in own]
        for version, earlier in zip(versions, read([v.row for v in versions]), strict=True):
            version.values = earlier.values if earlier else None

    def _plan(self, plan: _Plan, batch: Batch, texts: Sequence[str]) -> Added | InputError:
        counts, new = Counter[str](), list[tuple[Row, Change]]()
        versions = ChainMap[_Key, list[_Version]]({}, plan.versions)
        for place, (change, text) in enumerate(zip(batch.changes, texts, strict=True)):
            entity, key = self._key(change)
            earlier = versions.get((entity, key), []) if key else []
            try:
                counts[fate := _fate(change, text, earlier)] += 1
            except InputError as error:
                return InputError(f"{batch.where(place)}: {error}")
            if fate in ("added", "replaced"):
                number = plan.last + len(plan.new) + len(new) + 1
                origin = earlier[0].row.origin if earlier else number
                new.append(
                    (row := Row(number, entity, key or None, origin, text, None, None), change)
                )
                if key:
                    kept = [] if entity else earlier[: _VERSIONS - 1]
                    versions[entity, key] = [_Version(row, change.values), *kept]
        plan.versions.update(versions.maps[0])
        plan.new += new
        return Added(**counts)


def _fate(change: Change, text: str, earlier: Sequence[_Version]) -> str:
    """What becomes of a change that has these `earlier` versions: a field of `Added`."""
    if not earlier:
        return "added"
    if earlier[0].row.withdrawn:
        return "dropped"
    if any(text == version.row.given or change.values == version.values for version in earlier):
        return "repeated"
    latest: Mapping[str, Any] = earlier[0].values or {}
    for part in () if change.entity else _FIXED:
        if latest.get(part) != change.values.get(part):
            how = f"with another {part}" if latest else "in a form that this run cannot read"
            raise InputError(
                f"event {str(change.key)[:60]!r} came before {how}. Only its label "
                "and outcomes can change: repeat the rest, or give a new event its own ID. "
                "If that column holds no event IDs, leave it out."
            )
    return "replaced"


def select_rows(table: sa.Table) -> sa.Select[Any]:
    """The cells of `Row`."""
    cells = table.c
    own = (cells.get(name, sa.null()) for name in ("parsed", "withdrawn"))
    origin = sa.func.coalesce(cells.replaces, cells.number)
    return sa.select(cells.number, cells.entity, cells.key, origin, cells.given, *own)


# Building a statement takes longer than running it, so those of each request are built once.


@cache
def _insert(table: sa.Table) -> sa.Insert:
    return table.insert()


@cache
def _between(table: sa.Table) -> sa.Select[Any]:
    number = table.c.number
    inside = (number > sa.bindparam("after")) & (number <= sa.bindparam("last"))
    return select_rows(table).where(inside).order_by(number)


@cache
def _latest(table: sa.Table, of_events: bool) -> sa.Select[Any]:
    """The `most` recent versions of each of `keys`, the latest first."""
    cells = table.c
    age = sa.func.row_number().over(partition_by=cells.key, order_by=cells.number.desc())
    kind = cells.entity.is_(None) if of_events else cells.entity == sa.bindparam("entity")
    keyed = cells.key.in_(sa.bindparam("keys", expanding=True))
    aged = sa.select(cells.number, age.label("age")).where(keyed, kind).subquery()
    recent = sa.select(aged.c.number).where(aged.c.age <= sa.bindparam("most"))
    return select_rows(table).where(cells.number.in_(recent)).order_by(cells.number.desc())
