"""Sampled negatives, for a log whose rows are all positives."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from gmtctr.data.dataset import NOBODY
from gmtctr.data.lookup import paired
from gmtctr.data.schema import DataSettings
from gmtctr.memory import check_memory

_ATTEMPTS = 100
_WINDOWS = (256, 8192)  # in a timed log, "mixed" also draws from so many of the latest positives
_BYTES = 50  # at least, for each negative while they are drawn
_LEAST_REPEATS = 30  # of items, behind a verdict on a column


@dataclass(frozen=True)
class Negatives:
    positive: np.ndarray  # the row whose user, context, time and part each negative takes
    item: np.ndarray
    scored: np.ndarray  # per positive: false where it has no negatives to be told from
    # Of each positive and then each negative: the `Log.offset`, which only "mixed" gives.
    offset: np.ndarray | None = None


@dataclass(frozen=True)
class _Pool:
    """Row `k` of the log may draw any of `items[start[k]:end[k]]`."""

    items: np.ndarray
    start: np.ndarray
    end: np.ndarray

    def draw(self, rows: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        return self.items[generator.integers(self.start[rows], self.end[rows])]

    def chance(self, rows: np.ndarray, item: np.ndarray) -> np.ndarray:
        """The chance that each row draws its `item`."""
        keys = np.sort(paired(self.items, np.arange(len(self.items))))
        low, high = (keys.searchsorted(paired(item, at[rows])) for at in (self.start, self.end))
        return (high - low) / (self.end[rows] - self.start[rows]).clip(1)


def sample_negatives(
    data: DataSettings,
    time: np.ndarray,
    user: np.ndarray,
    item: np.ndarray,
    is_edge: np.ndarray,
    as_of: np.ndarray,
) -> Negatives:
    """Draws from the items of edges strictly before `as_of`. The rows are in order of time.

    A positive that this could not have drawn is not scored. Otherwise "the item has no history",
    or in an untimed log "the pair was seen before", would give its label away.
    """
    edges = np.flatnonzero(is_edge & (item != NOBODY))
    pools = _pools(data, edges, time, item, as_of)
    scored = _seen_before(item.astype(np.int64), time, as_of, edges)

    # A negative is no positive of its owner: a user at one time, or in an untimed log a user.
    person = np.where(user == NOBODY, -1 - np.arange(len(user)), user)
    owners = np.column_stack([person, as_of if data.timed else np.zeros_like(time)])
    owner = np.unique(owners, axis=0, return_inverse=True)[1].ravel() * (int(item.max()) + 1)
    if not data.timed:
        scored &= ~_seen_before(owner + item, time, as_of, edges)

    generator = np.random.default_rng([data.seed, 1])
    count = int(scored.sum()) * data.negatives.per_positive
    check_memory(count * _BYTES, f"{count:,} negatives", "Lower data.negatives.per_positive.")
    positive = np.repeat(np.flatnonzero(scored), data.negatives.per_positive)
    drawn, pending = np.zeros(len(positive), item.dtype), np.arange(len(positive))
    taken = np.unique(owner + item)
    for _ in range(_ATTEMPTS):
        rows = positive[pending]
        chosen = generator.integers(len(pools), size=len(rows) if pools[1:] else 0)
        for k, pool in enumerate(pools):
            of_pool = chosen == k if pools[1:] else slice(None)
            drawn[pending[of_pool]] = pool.draw(rows[of_pool], generator)
        pair = owner[rows] + drawn[pending]
        pending = pending[taken.take(np.searchsorted(taken, pair), mode="clip") == pair]
    scored[positive[pending]] = False
    positive, drawn = positive[scored[positive]], drawn[scored[positive]]
    if data.negatives.sampler != "mixed" or not len(drawn):
        return Negatives(positive, drawn, scored)
    rows, items = np.r_[np.arange(len(item)), positive], np.r_[item, drawn]
    offset = -np.log(np.where(scored[rows], sum(pool.chance(rows, items) for pool in pools), 1))
    return Negatives(positive, drawn, scored, offset.astype(np.float32))


def _pools(
    data: DataSettings, edges: np.ndarray, time: np.ndarray, item: np.ndarray, as_of: np.ndarray
) -> list[_Pool]:
    """A negative comes from any one of these with the same chance."""

    def pool(rows: np.ndarray, window: int = len(time)) -> _Pool:
        end = np.searchsorted(time[rows], as_of)
        return _Pool(item[rows], (end - window).clip(0), end)

    pools, sampler = [], data.negatives.sampler
    if sampler != "uniform":
        pools.append(pool(edges))
    if sampler != "popularity":
        pools.append(pool(np.sort(edges[np.unique(item[edges], return_index=True)[1]])))
    return pools + [pool(edges, window) for window in _WINDOWS if sampler == "mixed" and data.timed]


def follows_item(values: pa.Array, first: np.ndarray) -> float:
    """1 where each item has one value, 0 where its rows agree no more than any others.

    `first` gives, for each row, the first row of its item.
    """
    codes = values.dictionary_encode().indices.to_numpy()
    again = np.flatnonzero(first != np.arange(len(first)))
    if len(again) < _LEAST_REPEATS:
        return 0.0
    chance = (np.bincount(codes)[codes[first[again]]] / len(codes)).mean()
    return 0.0 if chance == 1 else ((codes == codes[first])[again].mean() - chance) / (1 - chance)


def _seen_before(
    key: np.ndarray, time: np.ndarray, as_of: np.ndarray, edges: np.ndarray
) -> np.ndarray:
    """Whether each row's key is on an edge strictly before its `as_of`."""
    which = np.unique(key, return_inverse=True)[1]
    first = np.full(which.max() + 1, np.iinfo(np.int64).max)
    np.minimum.at(first, which[edges], time[edges])
    return first[which] < as_of
