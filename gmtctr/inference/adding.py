"""Adds rows to a run's store, from a file, a DataFrame or the requests of several callers."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from gmtctr.data.building.examples import drop_rows
from gmtctr.data.codecs.ids import IdCodec
from gmtctr.data.identity import stored_key
from gmtctr.data.new_rows import read_new_rows
from gmtctr.data.row_columns import checked_kind, columns_to_add, feature_columns
from gmtctr.data.rows import Rows, decode_rows
from gmtctr.data.schema import RELATION
from gmtctr.errors import InputError
from gmtctr.inference.scorer import Scorer, Source
from gmtctr.io.finding import find_files
from gmtctr.io.frames import Records, frame_table
from gmtctr.io.reader import Reader, open_reader
from gmtctr.io.table import Table
from gmtctr.live.collector import no_full_collections
from gmtctr.live.stored_rows import given_cells
from gmtctr.live.writes import Added, Call, Write
from gmtctr.storage import fingerprint

log = logging.getLogger(__name__)

_FEW = 100  # rows; a longer request is decoded on its own


class Addition(NamedTuple):
    rows: pd.DataFrame | Records
    correct: bool = False


def add(scorer: Scorer, source: Source, kind: str | None, correct: bool = False) -> Added:
    """Store all the rows or none: as events, or as rows of the table of this `kind`."""
    if isinstance(source, pd.DataFrame):
        (result,) = add_many(scorer, [Addition(source, correct)], kind)
    else:
        with open_reader(scorer.dataset.settings.derive, scorer.encoding) as reader:
            table = _read(scorer, reader, source, checked_kind(scorer.dataset.settings, kind))
            with no_full_collections():
                (result,) = _store(scorer, _calls(scorer, table, kind, correct, [len(table)]))
    if isinstance(result, InputError):
        raise result
    return result


def add_many(
    scorer: Scorer, requests: Sequence[Addition], kind: str | None = None
) -> list[Added | InputError]:
    """Adds several requests in one commit. Each is stored whole or refused, as if alone.

    Decoding and committing cost little more for ten than for one. Raises StoreError.
    """
    scorer.check_files()
    calls, refused = dict[int, Call](), dict[int, InputError]()
    derive, nullable = scorer.dataset.settings.derive, feature_columns(scorer.dataset, kind)
    with no_full_collections(), scorer.feed.reader.connection() as sql:

        def decode(rows: pd.DataFrame | Records, places: Sequence[int]) -> None:
            table = frame_table(sql, rows, derive, *_columns(scorer, kind), nullable)
            sizes, correct = [len(requests[k].rows) for k in places], requests[places[0]].correct
            calls.update(zip(places, _calls(scorer, table, kind, correct, sizes), strict=True))

        for (columns, _), group in _alike(requests).items():
            with suppress(InputError):  # Each is then decoded alone, to find the one at fault.
                decode(Records(columns, [*chain(*group.values())]), list(group))
        for place in (place for place in range(len(requests)) if place not in calls):
            try:
                decode(requests[place].rows, [place])
            except InputError as error:
                refused[place] = error
        places = sorted(calls)
        results = dict(zip(places, _store(scorer, [calls[k] for k in places]), strict=True))
    return [refused.get(place) or results[place] for place in range(len(requests))]


def _alike(requests: Sequence[Addition]) -> dict[tuple[tuple[str, ...], bool], dict[int, list]]:
    """The rows of short requests that have the same columns and `correct`, by their places.

    One with an object in a cell stays alone, since its cells decide which fields it has.
    """
    groups = defaultdict[tuple[tuple[str, ...], bool], dict[int, list]](dict)
    for place, (records, correct) in enumerate(requests):
        if not (isinstance(records, Records) and 0 < len(records) <= _FEW):
            continue
        if dict not in map(type, chain(*records.rows)):
            groups[records.columns, correct][place] = list(records.rows)
    return {key: group for key, group in groups.items() if len(group) > 1}


def _columns(scorer: Scorer, kind: str | None) -> tuple[list[str], list[str]]:
    data, mode = scorer.dataset.settings, scorer.visibility.mode
    if mode == "untimed":
        remedy = "data.split.random=false" if data.time else "data.time=COLUMN"
        raise InputError(f"Nothing can be added to an untimed run. Train it with {remedy}.")
    if mode == "frozen":
        raise InputError("Nothing can be added to a frozen run. Give visibility=rolling.")
    return columns_to_add(scorer.dataset, kind)


def _read(scorer: Scorer, reader: Reader, source: Source, kind: str | None) -> Table:
    needed, data = _columns(scorer, kind)[0], scorer.dataset.settings
    if kind is None:
        table = read_new_rows(reader, source, data, needed)
        for name in (name for name in data.outcomes if name not in table):
            log.warning(f"The input has no '{name}', so its events have no such outcome.")
        return table
    settings = data.tables.get(kind) or data.relations[kind.removeprefix(RELATION)]
    # With a query, new rows have the columns of its output.
    changes = {"separator": None, "columns": () if settings.query else settings.columns}
    files = find_files(str(source), pipes=True)
    return reader.read(files, settings.model_copy(update=changes), needed)


def _calls(
    scorer: Scorer, table: Table, kind: str | None, correct: bool, sizes: Sequence[int]
) -> list[Call]:
    """The table's rows as consecutive calls of these `sizes`."""
    dataset, data = scorer.dataset, scorer.dataset.settings
    kind = checked_kind(data, kind)
    kept = table if kind else drop_rows(table, data, repeats=False)[0]
    if not len(kept):
        return [Call(Rows(kind, {}), [], [], str, dropped=size) for size in sizes]
    rows, given = decode_rows(kept, dataset, kind), given_cells(kept, dataset, kind)
    if kind:
        keys = rows["key"].to_pylist()
    else:
        scorer.horizon().refuse_later(kept, rows, data)
        has_ids = data.event_id in kept
        keys = IdCodec().decode(kept, data.event_id).to_pylist() if has_ids else [""] * len(kept)
        if correct and not all(keys):
            raise InputError(
                f"{kept.where(keys.index(''))}: a correction needs the '{data.event_id}' of its "
                "event. gmtctr events export gives one to the events that came with none."
            )
    starts, calls = np.cumsum([0, *sizes]), []
    for k, (low, high) in enumerate(pairwise(np.searchsorted(kept.positions, starts))):
        where, decoded = kept.where, rows
        if len(sizes) > 1:
            where = partial(_row_of_request, kept.positions[low:high] - starts[k])
            decoded = Rows(kind, {name: column[low:high] for name, column in rows.columns.items()})
        named = _with_made_up_ids(keys[low:high], decoded)
        calls.append(
            Call(decoded, named, given[low:high], where, correct, sizes[k] - int(high - low))
        )
    return calls


def _with_made_up_ids(keys: list[str], rows: Rows) -> list[str]:
    """An event with no ID gets one from its call and its place there, which a retry repeats.

    The call is known by its values, so a retry may spell them otherwise.
    """
    call = "" if all(keys) else fingerprint(rows.values(sorted(rows.columns)))[:16]
    return [stored_key(key) if key else f"#{call}-{row}" for row, key in enumerate(keys, 1)]


def _row_of_request(rows: np.ndarray, kept: int) -> str:
    return f"rows, row {rows[kept] + 1}"


def _store(scorer: Scorer, calls: Sequence[Call]) -> list[Added | InputError]:
    if not (filled := [call for call in calls if call.keys]):
        return [Added(dropped=call.dropped) for call in calls]
    scorer.follower.append(write := Write(scorer.feed, filled))
    if not scorer.follower.in_background:
        scorer.merge_if_due()
    results = iter(write.results)
    return [next(results) if call.keys else Added(dropped=call.dropped) for call in calls]
