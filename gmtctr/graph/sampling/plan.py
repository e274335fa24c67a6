"""What every sampler is given and gives back."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gmtctr.errors import InputError, suggest
from gmtctr.graph.recipe import GraphSettings
from gmtctr.graph.store.graph import Graph

MAX_NEIGHBOURS = 1000  # per root; masks grow with the square of it
_NO_LIMIT = 2**31


class Plan(NamedTuple):
    """A recipe's sampling settings, as kernels read them."""

    budget: np.ndarray  # (2, types): for the user's sample and for the item's
    max_hops: int
    max_edges: int
    recency: np.ndarray  # the weight of a node's latest edge, the one before it, ...
    metapaths: np.ndarray  # (paths, steps) of types, filled with -1


class Roots(NamedTuple):
    node: np.ndarray  # (rows, 2): the user and the item
    seed: np.ndarray  # (rows, 2)
    time: np.ndarray
    horizon: np.ndarray


class Samples(NamedTuple):
    """The nodes drawn for each root, the root first."""

    node: np.ndarray  # (rows, 2, 1 + neighbours)
    hop: np.ndarray
    size: np.ndarray  # (rows, 2)


def put_first(samples: Samples, rows: np.ndarray, node: np.ndarray, hop: np.ndarray) -> None:
    """Puts distinct nodes, or -1, first in the item's sample. The last ones drawn make room."""
    size, drawn = samples.node.shape[2], samples.node[rows, 1]
    is_drawn = np.arange(size) < samples.size[rows, 1, None]
    is_drawn &= ~(drawn[:, :, None] == node[:, None]).any(axis=2)

    def inserted(old: np.ndarray, new: np.ndarray) -> np.ndarray:
        return np.hstack([old[:, :1], new, old[:, 1:]])

    real = inserted(is_drawn, node >= 0)
    order = np.argsort(~real, axis=1, kind="stable")[:, :size]
    for array, new in ((samples.node, node), (samples.hop, hop)):
        array[rows, 1] = np.take_along_axis(inserted(array[rows, 1], new), order, axis=1)
    samples.size[rows, 1] = np.minimum(real.sum(axis=1), size)


class Scratch(NamedTuple):
    """Working memory with a slot for every node. Kernels leave `mark` zero, as they find it."""

    mark: np.ndarray
    candidate: np.ndarray
    reached_from: np.ndarray
    weight: np.ndarray
    chance: np.ndarray
    left: np.ndarray  # per type, the budget that remains


def new_scratch(graph: Graph) -> Scratch:
    size = len(graph.nodes.type) + 1
    mark, candidate, reached_from = np.zeros((3, size), np.int32)
    weight, chance = np.zeros((2, size))
    return Scratch(mark, candidate, reached_from, weight, chance, np.zeros(len(graph.types), int))


def make_plan(graph: Graph, settings: GraphSettings) -> Plan:
    budget = _share_out(settings.neighbours, len(graph.types))
    for name, nodes in settings.budgets.items():
        budget[:, _type_number(graph, name, "graph.budgets")] = nodes
    if budget.sum(axis=1).max() > MAX_NEIGHBOURS:
        raise InputError(f"graph.neighbours and graph.budgets are limited to {MAX_NEIGHBOURS:,}.")
    return Plan(
        budget,
        settings.max_hops or _NO_LIMIT,
        settings.max_edges_read or _NO_LIMIT,
        np.arange(1.0, 1025) ** -settings.recency,
        _metapaths(graph, settings),
    )


def _share_out(neighbours: int, types: int) -> np.ndarray:
    """A fifth to the other types; of the rest, two thirds to the root's own counterparts."""
    others = min(max(neighbours // 5, types - 2), neighbours // 2) if types > 2 else 0
    each = [(others + k) // (types - 2) for k in reversed(range(types - 2))]
    same_type = (neighbours - others) // 3
    opposite = neighbours - others - same_type
    return np.array([[same_type, opposite, *each], [opposite, same_type, *each]])


def _type_number(graph: Graph, name: str, key: str) -> int:
    if name not in graph.types:
        raise InputError(
            f"{key}: the graph has no node type '{name}'. {suggest(name, graph.types)}"
        )
    return graph.types.index(name)


def _metapaths(graph: Graph, settings: GraphSettings) -> np.ndarray:
    """The recipe's; or from each root to every adjacent type, back, and there again."""
    edges = graph.edges
    adjacent = [edges.target[a:b].tolist() for a, b in pairwise(edges.first_channel)]
    paths = [[_type_number(graph, n, "graph.metapaths") for n in p] for p in settings.metapaths]
    for path, names in zip(paths, settings.metapaths, strict=True):
        if len(path) < 2 or path[0] > 1 or any(b not in adjacent[a] for a, b in pairwise(path)):
            raise InputError(
                f"graph.metapaths: [{', '.join(names)}] must start at user or item, "
                "and follow the graph's relations."
            )
    paths = paths or [[root, far] * 2 for root in (0, 1) for far in dict.fromkeys(adjacent[root])]
    steps = max(map(len, paths))
    return np.array([path + [-1] * (steps - len(path)) for path in paths])
