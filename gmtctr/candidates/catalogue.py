"""The items that exist for a request, newest first, and what a source is asked."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, TypeVar
from weakref import proxy

import numpy as np

from gmtctr.candidates.filters import Filter, matching
from gmtctr.candidates.steps import NodeScores, Walker
from gmtctr.data.dataset import NOBODY
from gmtctr.data.schema import ITEM
from gmtctr.data.times import LATEST
from gmtctr.graph.visibility import Visibility
from gmtctr.live.state import LiveState

Result = TypeVar("Result")
_CLICKS = 256  # the latest of a user's, from which walks start
_KEPT = 16  # results of each kind that are kept for later requests


class Catalogue:
    """Follows a live state. Not for several threads at once.

    Items are known by their nodes in the graph, which begin at `first`.
    """

    def __init__(self, state: LiveState, visibility: Visibility) -> None:
        assert state.graph
        self.state: LiveState = proxy(state)  # so that a state's catalogue does not keep it alive
        self.graph, self.visibility = state.graph, visibility
        self.items, self.walker = state.dataset.entities[ITEM], Walker(state.graph)
        self.first = int(state.graph.nodes.first[1])
        self._kept: dict[str, dict[Hashable, Any]] = {}
        self._changes, self._birth, self.version = -1, np.zeros(0, np.int64), (0, 0)

    def kept(self, kind: str, key: Hashable, make: Callable[[], Result]) -> Result:
        """What `make` gave for this key, if that was among the latest few."""
        results = self._kept.setdefault(kind, {})
        results[key] = results.pop(key) if key in results else make()
        if len(results) > _KEPT:
            del results[next(iter(results))]
        return results[key]

    def query(
        self, user: int, clicks: np.ndarray, time: int, where: Filter, out: np.ndarray
    ) -> "Query":
        """`out` are the items that are left out."""
        self._catch_up()
        horizon, data = self.horizon(time), self.state.dataset.settings
        # Whether an item that is only listed was there earlier cannot be told from the table.
        is_present = time >= self.state.newest + data.timed and self.visibility.until == LATEST
        version = time if data.items and data.items.valid_from else None

        def allowed() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            mask = matching(self.state, where, time)
            order = self._order[mask[self._order]]
            return mask, order + self.first, self._birth[order]

        mask, order, birth = self.kept("filter", (where, where and version, self.version), allowed)
        limit = time if is_present else horizon
        listed = order[birth.searchsorted(LATEST) if is_present else len(order) :]
        born = order[: birth.searchsorted(limit)]
        latest = NodeScores(clicks[:_CLICKS], np.ones(min(len(clicks), _CLICKS)))
        return Query(self, user, latest, time, horizon, mask, out, limit, born, listed)

    def query_like(self, item: int, time: int, where: Filter, out: np.ndarray) -> "Query":
        return self.query(NOBODY, np.array([item]), time, where, out)

    def nodes_of(self, ids: list[str]) -> np.ndarray:
        """An ID that is unknown gives the items' NOBODY."""
        return self.first + self.items.find(list(ids)).astype(np.int64)

    def ids_of(self, nodes: np.ndarray) -> list[str]:
        return self.items.ids_of(nodes - self.first)

    def horizon(self, time: int) -> int:
        return int(self.visibility.horizons(np.array([time]))[0])

    def clicks_of(self, user: int, time: int) -> np.ndarray:
        """The distinct items that a user is seen to have clicked, the log's latest first."""
        start, walker = NodeScores(np.array([user]), np.ones(1)), self.walker
        return walker.step(start, walker.clicks, self.horizon(time), 2**31, from_root=True).node

    def _catch_up(self) -> None:
        if self._changes == self.state.changes:
            return
        self._changes, birth = self.state.changes, self.items.birth[: self.items.count]
        if moved := not np.array_equal(birth, self._birth):
            self._birth, order = birth.copy(), np.argsort(birth, kind="stable")
            self._order = order[order != NOBODY]
        self.version = self.version[0] + moved, self.state.item_changes


@dataclass(frozen=True)
class Query:
    """A user at a time. A query for similar items has no user, and that item as its one click."""

    catalogue: Catalogue
    user: int
    clicks: NodeScores  # the latest first, each with its weight
    time: int
    horizon: int
    mask: np.ndarray  # per item: whether it passes the filter
    out: np.ndarray
    limit: int  # items that are born before this exist
    born: np.ndarray  # those of them that pass the filter, oldest first
    listed: np.ndarray  # and those that pass it and have never been shown, the latest posted last

    def allows(self, nodes: np.ndarray) -> np.ndarray:
        """Which of these items may be in the list."""
        birth = self.catalogue.graph.nodes.birth[nodes]
        exists = (birth < self.limit) | ((birth == LATEST) & (len(self.listed) > 0))
        is_out = self.catalogue.walker.values_at(
            NodeScores(self.out, np.ones(len(self.out))), nodes
        )
        return exists & self.mask[nodes - self.catalogue.first] & (is_out == 0)

    def items_in(self, scores: NodeScores) -> NodeScores:
        return scores.take(self.catalogue.graph.nodes.type[scores.node] == 1)
