"""The items with the most clicks among the latest impressions."""

import numpy as np

from gmtctr.candidates.catalogue import Catalogue, Query
from gmtctr.candidates.steps import NodeScores

WINDOWS = (32768, 4096, 512, 64)  # impressions; a log with no times has only the first


def popular(query: Query) -> dict[str, NodeScores]:
    catalogue, horizon = query.catalogue, query.horizon
    key = horizon, catalogue.state.changes
    return catalogue.kept("popular", key, lambda: _counted(catalogue, horizon))


def _counted(catalogue: Catalogue, horizon: int) -> dict[str, NodeScores]:
    dataset, history = catalogue.state.dataset, catalogue.graph.history
    log, data = dataset.log, dataset.settings
    limit = horizon if data.timed else min(horizon, catalogue.visibility.cutoff)
    end = int(log.time.searchsorted(limit))
    each = 2 if data.labelled else 2 + data.negatives.per_positive  # not every row is an edge
    start = max(end - each * WINDOWS[0], 0)
    rows = start + np.flatnonzero(log.is_edge[start:end])
    times, nodes = catalogue.state.added_rows()
    added = np.flatnonzero(times < horizon)
    time = np.r_[log.time[rows], times[added]]
    node, rows = (
        np.r_[log.item[rows] + catalogue.first, nodes[added]],
        np.r_[rows, len(log) + added],
    )
    clicked = history.row_signal[rows, 0] > 0
    if len(history.label_time):
        clicked &= history.label_time[rows] < horizon
    found, order = {}, np.sort(time, kind="stable")
    node, time = node[clicked], time[clicked]
    for window in WINDOWS if data.timed else WINDOWS[:1]:
        if len(order) > window:  # Rows of one time stay together.
            inside = time >= min(order[-window] + 1, order[-1])
            node, time = node[inside], time[inside]
        items, counts = np.unique(node, return_counts=True)
        found[f"clicks_{window}"] = catalogue.walker.best(
            NodeScores(items, counts.astype(float)), 4096
        )
    return found
