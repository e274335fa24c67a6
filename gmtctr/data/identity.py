"""When two rows are versions of one event, and how those merge.

An event is its ID, user, item and kind. Each part of its feedback comes from the version that ranks
highest in that part, so the result does not depend on the order of the versions, or on repeats.
"""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gmtctr.data.rows import OUTCOME, Rows
from gmtctr.data.schema import DataSettings
from gmtctr.io.cells import LIST_MARK, TEXT, by_value, is_empty
from gmtctr.io.chunks import in_chunks

LONGEST_KEY = 500  # characters; PostgreSQL cannot index a long one
_MARK = pa.scalar(LIST_MARK, TEXT)


class Part(NamedTuple):
    """Feedback that comes from one version."""

    decoded: list[str]  # its columns in `Rows`
    given: list[str]  # and in the log
    ranks: np.ndarray  # of each version


def text_hashes(*parts: pa.Array) -> np.ndarray:
    """A 64-bit hash of each row of these columns. Runs store them, so they must never change."""

    def hashed(*pieces: pa.Array) -> np.ndarray:
        text = pc.binary_join_element_wise(*pieces, _MARK).to_numpy(zero_copy_only=False)
        return pd.util.hash_array(text, categorize=False).view(np.int64)

    return in_chunks(hashed, *parts)


def stored_key(key: str) -> str:
    if len(key) <= LONGEST_KEY and "\0" not in key:
        return key
    return f"#{hashlib.sha256(key.encode()).hexdigest()}"


def identities(names: np.ndarray, kinds: pa.Array) -> np.ndarray:
    """`names` hash each event's ID, user and item. An impression has no kind, and is its name."""
    if (shown := is_empty(kinds)).all():
        return names
    return names + by_value(text_hashes, kinds) * ~shown


def are_forgotten(users: pa.Array, forgotten: Sequence[int]) -> np.ndarray:
    """Which of these IDs are among the `forgotten` hashes."""
    if not len(forgotten):
        return np.zeros(len(users), bool)
    return np.isin(by_value(text_hashes, users), forgotten)


def feedback_parts(versions: Rows, data: DataSettings) -> list[Part]:
    """The parts of these impressions' feedback.

    A positive outranks one that came after its window, and that outranks a negative. An earlier
    positive outranks a later one. An outcome comes from a version with the highest label. Then, and
    for the rest, a larger value outranks a smaller one, and any value an empty one.
    """
    parts, label = [], [versions[name] for name in ("label.0", "overdue.0") if name in versions]
    for number, target in enumerate(data.all_targets):
        names = [f"{n}.{number}" for n in ("label", "overdue", "label_time", "rating")]
        if names := [name for name in names if name in versions]:
            keys = [-versions[n] if n.startswith("label_time") else versions[n] for n in names]
            given = list(filter(None, (target.label, target.label_time)))
            parts.append(Part(names, given, _ranks(*keys)))
    for column, values in versions.under(OUTCOME).items():
        keys = [values] if column == data.position else [*label, values]
        parts.append(Part([OUTCOME + column], [column], _ranks(*keys)))
    for name in ("page", "weight"):
        if name in versions:
            parts.append(Part([name], [getattr(data, name)], _ranks(versions[name])))
    return parts


def highest(ranks: np.ndarray, event: np.ndarray) -> np.ndarray:
    """For each event, numbered from 0: the last of its versions that have the highest rank."""
    order = np.lexsort((ranks, event))
    return order[np.diff(event[order], append=-1) != 0]


def _ranks(*keys: Any) -> np.ndarray:
    """Numbers that sort as the rows of `keys` do."""
    ranks = np.zeros(len(keys[0]), np.int64)
    for key in keys:
        if isinstance(key, np.ndarray):
            places = np.unique(np.nan_to_num(key, nan=-np.inf), return_inverse=True)[1]
        else:
            text = pc.binary_join(key, _MARK) if pa.types.is_large_list(key.type) else key
            places = pc.rank(text, tiebreaker="dense").to_numpy().astype(np.int64)
        ranks = ranks * (places.max(initial=0) + 1) + places
    return ranks
