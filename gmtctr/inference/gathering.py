"""Adds several callers' rows at once. Parsing and committing cost little more for ten than one."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from duckdb import DuckDBPyConnection as Connection

from gmtctr.errors import InputError
from gmtctr.inference.scorer import Scorer
from gmtctr.io.frames import cell_table, frame_table, with_index
from gmtctr.io.table import Origin
from gmtctr.live.store.ledger import Added, Batch

_FEW = 100  # rows; a longer frame is parsed on its own


def add_frames(
    scorer: Scorer, frames: Sequence[pd.DataFrame], kind: str | None
) -> list[Added | InputError]:
    """Each frame is stored whole or refused, as if it had come alone."""
    derive, batches = scorer.dataset.settings.derive, dict[int, Batch]()
    results: dict[int, Added | InputError] = {}
    with scorer.feed.reader.connection() as sql:
        for places in _alike(frames):
            with suppress(InputError):  # each is then parsed alone, to find the one at fault
                own = _parsed_together(scorer, sql, [frames[k] for k in places], kind)
                batches |= zip(places, own, strict=True)
        for place in (place for place in range(len(frames)) if place not in batches):
            try:
                table = frame_table(sql, frames[place], derive, *scorer.columns_to_add(kind))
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


def _alike(frames: Sequence[pd.DataFrame]) -> list[list[int]]:
    """The places of short frames that have the same columns."""
    groups = defaultdict[tuple[object, ...], list[int]](list)
    for place, frame in enumerate(frames):
        if isinstance(frame, pd.DataFrame) and 0 < len(frame) <= _FEW:
            groups[tuple(with_index(frame).columns)].append(place)
    return [places for places in groups.values() if len(places) > 1]


def _parsed_together(
    scorer: Scorer, sql: Connection, frames: Sequence[pd.DataFrame], kind: str | None
) -> list[Batch]:
    needed, others = scorer.columns_to_add(kind)
    frames, ends = list(map(with_index, frames)), np.cumsum([0, *map(len, frames)])
    cells = np.concatenate([frame.to_numpy(object) for frame in frames])
    # Whether a frame has a field of an object depends on its cells, and `object` widens a float32.
    types = set(map(type, cells.flat))
    if dict in types or (float in types and any(map(_has_float32, frames))):
        raise InputError
    columns = zip(frames[0].columns, cells.T.tolist(), strict=True)
    origin, derive = Origin("rows", len(cells)), scorer.dataset.settings.derive
    whole, kept = scorer.parse(cell_table(sql, origin, columns, derive, needed, others), kind)
    cuts = np.searchsorted(kept, ends)
    return [
        Batch(whole.changes[low:high], partial(_where, kept[low:high] - start))
        for low, high, start in zip(cuts, cuts[1:], ends, strict=False)
    ]


def _has_float32(frame: pd.DataFrame) -> bool:
    return any(str(kind).lower().startswith("float32") for kind in frame.dtypes.tolist())


def _where(rows: np.ndarray, change: int) -> str:
    return f"rows, row {rows[change] + 1}"
