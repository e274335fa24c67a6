"""As-of counters of a row: what was known of its user, its item and their pairing.

Every model that reads history gets these same numbers.
"""

import numpy as np

from gmtctr.compiled import accessor, kernel
from gmtctr.data.dataset import Dataset
from gmtctr.data.fields import UNKNOWN
from gmtctr.graph.prefetch import prefetch, prefetch_span
from gmtctr.graph.sampling.plan import Roots
from gmtctr.graph.store.graph import Graph
from gmtctr.graph.store.history import (
    Context,
    History,
    groups_of,
    is_named,
    prefetch_times,
    scaled_age,
    sum_of_last,
    visible_history,
)
from gmtctr.graph.visibility import is_visible

WINDOW = 200  # of a node's latest impressions are looked at one by one; running sums cover all
PRIOR = 2.0  # average impressions added to each mean, so that a few rows do not swing it
_LAST = (1, 3, 10, 30)
_DECAYS = (0.25, 0.5, 0.75)  # half-lives, as places on the scale of `scaled_age`
_PEERS = 50


def tally_names(signals: int) -> list[str]:
    means = [
        f"{span}.{s}" for span in ("mean", *(f"last{k}" for k in _LAST)) for s in range(signals)
    ]
    return ["count", "idle", "tenure", *means]


@accessor
def scaled_count(count: float) -> float:
    return np.log1p(count) / 2


@accessor
def prefetch_tally(history: History, start: int, end: int) -> None:
    prefetch(history.total, end - 1)
    for last in _LAST:
        prefetch(history.total, max(end - last - 1, start))


@accessor
def tally(history: History, start: int, end: int, now: int, out: np.ndarray) -> int:
    """Write the counters that every node has; return how many they are."""
    count, signals = end - start, history.signal.shape[1]
    out[0] = scaled_count(count)
    out[1] = 2 * scaled_age(history, now - history.time[end - 1]) - 2 if count else 0.5
    out[2] = 2 * scaled_age(history, now - history.time[start]) if count else 0
    for s in range(signals):
        out[3 + s] = sum_of_last(history, start, end, count, s) / (count + PRIOR)
        for k in range(len(_LAST)):
            recent = sum_of_last(history, start, end, _LAST[k], s)
            out[3 + (k + 1) * signals + s] = recent / (min(count, _LAST[k]) + 1)
    return 3 + (1 + len(_LAST)) * signals


class RowCounters:
    def __init__(self, dataset: Dataset, graph: Graph) -> None:
        self._history, signals = graph.history, graph.history.signal.shape[1]
        context = [f.name for f in dataset.context.fields if f.kind == "categorical"]
        context = context[: graph.history.categories.shape[1]]
        self._owners = np.array([root for _, root in graph.groupings], np.int64)
        self._marks = np.zeros(len(graph.nodes.type), np.float32)
        short, span = graph.history.scale
        self._rates = np.array(
            [np.log(2) / (short * (span / short) ** p) if short else 0 for p in _DECAYS]
        )
        self.names: list[str] = []
        for side, root in enumerate(graph.types[:2]):
            pools = [f"decay{k}" for k in range(len(_DECAYS))] + [f"same.{c}" for c in context]
            pools += ["pair", "peers", "residual"]
            pools += [f"{'own' if owner == side else 'same'}.{n}" for n, owner in graph.groupings]
            self.names += [f"{root}.{name}" for name in tally_names(signals)]
            self.names += [
                f"{root}.{pool}.{s}" for pool in pools for s in ("count", *range(signals))
            ]

    def __call__(self, roots: Roots, context: Context) -> np.ndarray:
        """(rows, counters)"""
        out = np.zeros((len(roots.node), 2, len(self.names) // 2), np.float32)
        _count_rows(
            self._history, roots, context.categories, self._owners, self._rates, self._marks, out
        )
        return out.reshape(len(out), -1)


@accessor
def _add(history: History, at: int, weight: float, out: np.ndarray, pool: int) -> None:
    """Add an impression to a pool: a count, then a sum for each signal."""
    signals = history.signal.shape[1]
    out[pool * (1 + signals)] += weight
    for s in range(signals):
        out[pool * (1 + signals) + 1 + s] += weight * history.signal[at, s]


@accessor
def _add_peers(
    history: History, start: int, end: int, horizon: int, out: np.ndarray, pool: int
) -> None:
    """How the other ends of a node's impressions fare elsewhere, and how far it departs from that.

    A user who dislikes what others like is harsher than their own click rate says.
    """
    signals = history.signal.shape[1]
    peers, residual = pool * (1 + signals), (pool + 1) * (1 + signals)
    for at in range(max(start, end - _PEERS), end):
        first, last = visible_history(history, history.other[at], horizon)
        if last > first:
            out[peers] += 1
            out[residual] += scaled_count(last - first - 1)
            for s in range(signals):
                elsewhere = history.total[last - 1, s] - history.signal[at, s]
                expected = elsewhere / (last - first - 1 + PRIOR)
                out[peers + 1 + s] += expected
                out[residual + 1 + s] += history.signal[at, s] - expected


@accessor
def _prefetch_window(history: History, start: int, end: int, horizon: int) -> None:
    """Each round needs what the one before has asked for."""
    prefetch_tally(history, start, end)
    prefetch_span(history.signal, max(start, end - WINDOW), end)
    prefetch_span(history.row, max(start, end - WINDOW), end)
    for at in range(max(start, end - _PEERS), end):
        prefetch(history.start, history.other[at])
    for at in range(max(start, end - WINDOW), end):
        prefetch(history.categories, history.row[at])
        prefetch(history.group_start, history.other[at])
    for at in range(max(start, end - _PEERS), end):
        prefetch_times(history, history.other[at])
    for at in range(max(start, end - WINDOW), end):
        prefetch(history.group, history.group_start[history.other[at]])
    for at in range(max(start, end - _PEERS), end):
        prefetch(history.total, visible_history(history, history.other[at], horizon)[1] - 1)


@kernel
def _count_rows(
    history: History,
    roots: Roots,
    context: np.ndarray,
    owners: np.ndarray,
    rates: np.ndarray,
    marks: np.ndarray,
    counters: np.ndarray,
) -> None:
    signals, width = history.signal.shape[1], 1 + history.signal.shape[1]
    pair = len(rates) + context.shape[1]
    groups = pair + 3
    for row in range(len(counters)):
        now, horizon = roots.time[row], roots.horizon[row]
        for side in range(2):
            root, opposite = roots.node[row, side], roots.node[row, 1 - side]
            start, end = visible_history(history, root, horizon)
            _prefetch_window(history, start, end, horizon)
            out = counters[row, side, tally(history, start, end, now, counters[row, side]) :]
            marked = groups_of(history, opposite)
            for g in range(*marked):
                marks[history.group[g]] = is_visible(history.group_since[g], horizon)

            for at in range(max(start, end - WINDOW), end):
                other = history.other[at]
                for k in range(len(rates)):
                    faded = rates[k] * (now - history.time[at])
                    if faded < 12:
                        _add(history, at, np.exp(np.float32(-faded)), out, k)
                for c in range(context.shape[1]):
                    if UNKNOWN != context[row, c] == history.categories[history.row[at], c]:
                        _add(history, at, 1.0, out, len(rates) + c)
                if other == opposite and is_named(history, other):
                    _add(history, at, 1.0, out, pair)
                if marked[1] > marked[0]:
                    for g in range(*groups_of(history, other)):
                        if marks[history.group[g]] and is_visible(history.group_since[g], horizon):
                            _add(history, at, 1.0, out, groups + history.grouping[g])

            for g in range(*marked):
                marks[history.group[g]] = 0
            for g in range(*groups_of(history, root)):
                if not is_visible(history.group_since[g], horizon):
                    continue
                first, last = visible_history(history, history.group[g], horizon)
                pool = (groups + history.grouping[g]) * width
                out[pool] += last - first
                for s in range(signals):
                    out[pool + 1 + s] += sum_of_last(history, first, last, last - first, s)

            _add_peers(history, start, end, horizon, out, pair + 1)
            peers = out[(pair + 1) * width]
            for pool in range(groups + len(owners)):
                count = peers if pool == pair + 2 else out[pool * width]
                out[pool * width] = (
                    out[pool * width] / (peers + 1) if pool == pair + 2 else scaled_count(count)
                )
                for s in range(signals):
                    out[pool * width + 1 + s] /= count + PRIOR
