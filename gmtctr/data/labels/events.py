"""A raw event log: the kind of each line, and the events that make an impression positive."""

import shlex
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gmtctr.data.codecs.categories import CategoryCodec, spell_once
from gmtctr.data.dataset import EVENT, NOBODY, Log, Relation
from gmtctr.data.labels.arrivals import Labels, Target
from gmtctr.data.labels.targets import TargetSettings, window_end
from gmtctr.data.lookup import paired
from gmtctr.data.schema import ITEM, USER, DataSettings
from gmtctr.data.times import LATEST
from gmtctr.errors import InputError, suggest
from gmtctr.io.cells import TEXT, blank_text, by_value, is_empty, is_in
from gmtctr.io.chunks import Arrays, each_chunk, in_chunks
from gmtctr.io.names import plain_name
from gmtctr.io.table import Table

MOST_KINDS = 50


class Shown(NamedTuple):
    """Impressions, as far as events are traced to them."""

    user: np.ndarray
    item: np.ndarray
    time: np.ndarray
    request: np.ndarray | None = None

    @classmethod
    def of(cls, log: Log) -> Self:
        return cls(log.user, log.item, log.time, log.request)


def plain_kinds(words: Iterable[str]) -> list[str]:
    """Kinds of event without their differences of case and spacing."""
    return [plain_name(word) for word in spell_once(pa.array(words, TEXT)).to_pylist()]


def _plain_words(table: Table, column: str) -> pa.Array:
    words = CategoryCodec().decode(table, column)
    return by_value(lambda kinds: pa.array(plain_kinds(kinds.to_pylist()), TEXT), words)


def _words(table: Table, column: str) -> pa.Array:
    if (empty := is_empty(table.text(column))).any():
        remedy = shlex.quote(f'data.drop={{{column}:[""]}}')
        problem = f"but each line needs its kind of event. To leave them out, train with {remedy}."
        table.refuse(empty, column, problem)
    return _plain_words(table, column)


def _counted(words: pa.Array) -> Counter[str]:
    counts = Counter[str]()
    for found in each_chunk(pc.value_counts, words):
        counts.update({entry["values"]: entry["counts"] for entry in found.to_pylist()})
    return counts


def _listed(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{kind[:40]} {count:,}" for kind, count in Counter(counts).most_common(12))


def find_kinds(table: Table, data: DataSettings) -> tuple[tuple[str, ...], str]:
    """The kinds of event in the training files, impressions aside, and a note that counts them."""
    assert data.event
    counts = _counted(_words(table, data.event))
    if len(counts) > MOST_KINDS:
        raise InputError(
            f"{table.label}: '{data.event}' has {len(counts):,} different values, and the limit is "
            f"{MOST_KINDS}. data.event must name the column that says view, cart or buy."
        )
    named = {"data.impression": data.impression}
    named |= {f"The target '{target.name}'": target.positive for target in data.all_targets}
    for key, kinds in named.items():
        for kind in (kind for kind in plain_kinds(kinds) if kind not in counts):
            raise InputError(
                f"{key}: no line of {table.label} has '{kind}' in '{data.event}'. "
                f"{suggest(kind, counts)} The lines are: {_listed(counts)}."
            )
    others = sorted(counts.keys() - plain_kinds(data.impression))
    history = set(others) - {kind for kinds in named.values() for kind in plain_kinds(kinds)}
    note = f"Lines by event: {_listed(counts)}."
    if history:
        note += f" No setting names {', '.join(sorted(history))}, so those are only history."
    return tuple(others), note


def read_kinds(table: Table, data: DataSettings, kinds: Sequence[str]) -> np.ndarray:
    """Each line's place among `kinds`, or -1 for an impression."""
    assert data.event
    words, shown = _words(table, data.event), plain_kinds(data.impression)
    if (unknown := ~is_in(words, [*kinds, *shown])).any():
        counts = _listed(_counted(words.filter(unknown)))
        table.refuse(
            unknown,
            data.event,
            f"a kind of event that the run does not know ({counts}). "
            f"It knows {', '.join([*shown, *kinds])}. Leave those lines out, or train again.",
        )
    known = pa.array(kinds, TEXT)
    return by_value(lambda kinds: pc.index_in(kinds, known).fill_null(-1).to_numpy(), words)


def line_kinds(table: Table, data: DataSettings) -> pa.Array:
    """The kind of each line, which is empty for an impression."""
    if not (data.event and len(table)):
        return blank_text(len(table))
    words, shown = _plain_words(table, data.event), plain_kinds(data.impression)
    return by_value(lambda kinds: pc.if_else(is_in(kinds, shown), "", kinds), words)


def other_events(table: Table, data: DataSettings, kinds: Sequence[str]) -> np.ndarray:
    """Which lines say that they are one of these `kinds`, and so no impression."""
    if not (data.event and data.event in table and len(table)):
        return np.zeros(len(table), bool)
    return is_in(_plain_words(table, data.event), kinds)


def read_requests(table: Table, column: str | None) -> np.ndarray:
    """A hash of the page that each line names, or 0."""

    def hashed(text: pa.Array) -> np.ndarray:
        names = spell_once(text).to_numpy(zero_copy_only=False)
        return pd.util.hash_array(names, categorize=False).view(np.int64) * ~is_empty(text)

    named = column and column in table and len(table)
    return by_value(hashed, table.text(str(column))) if named else np.zeros(len(table), np.int64)


def event_relation(
    kind: str,
    user: np.ndarray,
    item: np.ndarray,
    time: np.ndarray,
    request: np.ndarray | None = None,
) -> Relation:
    """The events of one kind as edges. One with no user or no item joins nothing."""
    named = (user != NOBODY) & (item != NOBODY)
    source, target = (end[named].astype(np.int32) for end in (user, item))
    edges = Relation(EVENT + kind, (USER, ITEM), None, source, target, time[named])
    return edges if request is None else replace(edges, request=request[named])


def event_relations(
    kinds: Sequence[str], kind: np.ndarray, ends: Sequence[np.ndarray], of_requests: Sequence[str]
) -> list[Relation]:
    """`kind` is each event's place among `kinds`. `ends` are its user, item, time and request."""
    return [
        event_relation(name, *(end[kind == number] for end in ends[: 3 + (name in of_requests)]))
        for number, name in enumerate(kinds)
    ]


def pair_keys(user: np.ndarray, item: np.ndarray, request: np.ndarray | None) -> np.ndarray:
    """What an event must share with an impression: the pair, and the request if it names one."""
    return paired(user, item) if request is None else paired(user, item) ^ request


@dataclass(frozen=True)
class PositiveEvents:
    """The events that can make a target positive."""

    target: TargetSettings
    pair: np.ndarray  # their `pair_keys`, ascending; and within a pair, by time
    time: np.ndarray

    @classmethod
    def among(cls, relations: Iterable[Relation], target: TargetSettings) -> Self:
        names = [EVENT + kind for kind in plain_kinds(target.positive)]
        timed = [(r, r.time) for r in relations if r.name in names and r.time is not None]
        none = [np.zeros(0, np.int64)]
        pair = np.concatenate(none + [pair_keys(r.source, r.target, r.request) for r, _ in timed])
        time = np.concatenate(none + [time for _, time in timed])
        order = np.lexsort((time, pair))
        return cls(target, pair[order], time[order])

    @cached_property
    def _moments(self) -> np.ndarray:
        return np.unique(self.time)

    @cached_property
    def _keys(self) -> np.ndarray:
        return self._key(self.pair, self.time)

    def _key(self, pair: np.ndarray, time: np.ndarray) -> np.ndarray:
        ranks = np.searchsorted(self.pair, pair), np.searchsorted(self._moments, time)
        return ranks[0] * (len(self._moments) + 1) + ranks[1]

    def arrivals(self, shown: Shown) -> np.ndarray:
        """For each impression, its first event from then to its window's end; or LATEST."""
        user, item, time, request = shown

        def first(pair: np.ndarray, time: np.ndarray) -> np.ndarray:
            at = np.searchsorted(self._keys, self._key(pair, time)).clip(max=len(self.time) - 1)
            found = self.time[at]
            fits = (self.pair[at] == pair) & (time <= found)
            return np.where(fits & (found <= window_end(self.target, time)), found, LATEST)

        if not len(self.time):
            return np.full(len(time), LATEST)
        found = in_chunks(first, in_chunks(paired, user, item), time)
        if request is None:
            return found
        first_time = in_chunks(first, in_chunks(pair_keys, user, item, request), time)
        return in_chunks(np.minimum, found, first_time)


def attributed(
    shown: Shown,
    relations: Sequence[Relation],
    data: DataSettings,
    also: Labels | None = None,
) -> Labels:
    """The labels that the events among `relations` give, with those that other events `also` do."""
    found = []
    for number, target in enumerate(data.all_targets):
        arrives = PositiveEvents.among(relations, target).arrivals(shown)
        if also:
            arrives = in_chunks(np.minimum, arrives, also.targets[number].arrives)
        found.append(Target((arrives < LATEST).view(np.int8), arrives))
    return Labels(data, found, window_end(data.all_targets[0], shown.time), [])


def edges_of(relation: Relation) -> Arrays:
    assert relation.time is not None
    return {"source": relation.source, "target": relation.target, "time": relation.time}


def lines_of(relation: Relation) -> Arrays:
    """The edges of one kind of event, with their requests if they name those."""
    return edges_of(relation) | ({} if relation.request is None else {"request": relation.request})


def with_lines(relation: Relation, lines: Arrays) -> Relation:
    return replace(relation, **lines)  # type: ignore[arg-type]
