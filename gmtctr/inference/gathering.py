"""Adds several callers' rows at once. Parsing and committing cost little more for ten than one."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np
import pandas as pd
from duckdb import DuckDBPyConnection as Connection

from gmtctr.errors import InputError
from gmtctr.inference.scorer import Scorer
from gmtctr.io.frames import Records, frame_table
from gmtctr.live.changes import feature_columns
from gmtctr.live.store.ledger import Added, Batch

_FEW = 100  # rows; a longer frame is parsed on its own


def add_frames(
    scorer: Scorer, frames: Sequence[pd.DataFrame | Records], kind: str | None
) -> list[Added | InputError]:
    """Each frame is stored whole or refused, as if it had come alone."""
    derive, batches = scorer.dataset.settings.derive, dict[int, Batch]()
    results: dict[int, Added | InputError] = {}
    with scorer.feed.reader.connection() as sql:
        for alike in _alike(frames):
            with suppress(InputError):  # each is then parsed alone, to find the one at fault
                own = _parsed_together(scorer, sql, list(alike.values()), kind)
                batches |= zip(alike, own, strict=True)
        for place in (place for place in range(len(frames)) if place not in batches):
            try:
                needed, others = scorer.columns_to_add(kind)
                nullable = feature_columns(scorer.dataset, kind)
                table = frame_table(sql, frames[place], derive, needed, others, nullable)
                batches[place] = scorer.parse(table, kind)[0]
            except InputError as error:
                results[place] = error
    places = sorted(batches)
    for place, result in zip(
        places, scorer.follower.append([batches[k] for k in places]), strict=True
    ):
        if isinstance(result, Added):
            dropped = len(frames[place]) - len(batches[place].changes)
            result = replace(result, dropped=result.dropped + dropped)
        results[place] = result
    return [results[place] for place in range(len(frames))]


def _alike(frames: Sequence[pd.DataFrame | Records]) -> list[dict[int, Records]]:
    """Groups of short records that have the same columns, each by its place.

    One with an object in a cell stays alone, since its cells decide which fields it has.
    """
    groups = defaultdict[tuple[str, ...], dict[int, Records]](dict)
    for place, own in enumerate(frames):
        if not (isinstance(own, Records) and 0 < len(own) <= _FEW):
            continue
        if dict not in map(type, chain(*own.rows)):
            groups[own.columns][place] = own
    return [group for group in groups.values() if len(group) > 1]


def _parsed_together(
    scorer: Scorer, sql: Connection, group: Sequence[Records], kind: str | None
) -> list[Batch]:
    rows = Records(group[0].columns, [row for own in group for row in own.rows])
    table = frame_table(sql, rows, scorer.dataset.settings.derive, *scorer.columns_to_add(kind))
    (whole, kept), ends = scorer.parse(table, kind), np.cumsum([0, *map(len, group)])
    cuts = np.searchsorted(kept, ends)
    return [
        Batch(whole.changes[low:high], partial(_where, kept[low:high] - start))
        for low, high, start in zip(cuts, cuts[1:], ends, strict=False)
    ]


def _where(rows: np.ndarray, change: int) -> str:
    return f"rows, row {rows[change] + 1}"
