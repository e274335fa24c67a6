"""Which version of an entity was known at a given time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True)
class Versions:
    """In order of node, then of time."""

    node: np.ndarray
    time: np.ndarray

    @cached_property
    def _moments(self) -> np.ndarray:
        return np.unique(self.time)

    @cached_property
    def _keys(self) -> np.ndarray:
        return self._key(self.node, self.time)

    def _key(self, nodes: np.ndarray, times: np.ndarray) -> np.ndarray:
        return nodes.astype(np.int64) * len(self._moments) + np.searchsorted(self._moments, times)

    def rows_at(self, nodes: np.ndarray, times: np.ndarray, first: int) -> np.ndarray:
        """`first` plus each node's latest version strictly before its time; or else the node."""
        at = np.searchsorted(self._keys, self._key(nodes, times)) - 1
        return np.where((at >= 0) & (self.node[at] == nodes), first + at, nodes)
