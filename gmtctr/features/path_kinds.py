"""The kinds of path from a user to an item that a graph's schema allows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gmtctr.data.dataset import Dataset
from gmtctr.data.schema import HISTORY
from gmtctr.graph.store.graph import Graph

MOST_KINDS = 32
CLICKS, NON_CLICKS, SIDE = range(3)  # a step follows clicks, non-clicks, or other relations


class Step(NamedTuple):
    channels: tuple[int, ...]  # it follows any of these, which all join the same two node types
    follows: int


PathKind = tuple[Step, ...]


def side_steps(dataset: Dataset, graph: Graph, kind: int) -> list[Step]:
    """From a node type, one step to each type that its other relations lead to."""
    events = {HISTORY, *(relation.name for relation in dataset.event_relations)}
    edges, to_type = graph.edges, dict[int, tuple[int, ...]]()
    for channel in range(*edges.first_channel[kind : kind + 2]):
        if (number := edges.relation[channel]) and graph.relations[number - 1] not in events:
            to_type[edges.target[channel]] = (*to_type.get(edges.target[channel], ()), channel)
    return [Step(channels, SIDE) for channels in to_type.values()]


def path_kinds(dataset: Dataset, graph: Graph) -> list[PathKind]:
    """Paths of two and three steps, and longer ones that compare a clicked item with this one.

    At most one step is a non-click, and it touches a root. A longer path is a click and then three
    other relations, or two and the same two back. Where a short path has a step along any of
    several relations, each of those also gives a kind of its own.
    """
    edges, history = graph.edges, graph.history_channel
    click = Step((0,) if history is None else (0, history), CLICKS)
    logged = [click, Step((0,), NON_CLICKS)]
    steps = [side_steps(dataset, graph, kind) for kind in range(len(graph.types))]
    steps[0] += logged
    steps[1] += [reverse(graph, step) for step in logged]

    def end_of(path: PathKind) -> int:
        return edges.target[path[-1].channels[0]] if path else 0

    def longer(paths: list[PathKind]) -> list[PathKind]:
        return [(*path, step) for path in paths for step in steps[end_of(path)]]

    def skips(path: PathKind) -> int:
        return sum(step.follows == NON_CLICKS for step in path)

    def narrowed(path: PathKind) -> Iterator[PathKind]:
        wide = [k for k, step in enumerate(path) if step.follows == SIDE and step.channels[1:]]
        for k in wide[-1:] if len(path) <= 3 and not skips(path) else ():
            yield from ((*path[:k], Step((c,), SIDE), *path[k + 1 :]) for c in path[k].channels)

    two = longer(longer([()]))
    three = [path for path in longer(two) if path[1].follows != NON_CLICKS]
    onward = [path for path in three if [step.follows for step in path] == [CLICKS, SIDE, SIDE]]
    four = [path for path in longer(onward) if path[-1].follows == SIDE]
    five = [(*p, reverse(graph, p[2]), reverse(graph, p[1])) for p in onward if end_of(p) > 1]
    found = [p for p in (*two, *three, *four, *five) if end_of(p) == 1 and skips(p) < 2]
    found.sort(key=lambda path: (skips(path), len(path)))
    return [*found, *(narrow for path in found for narrow in narrowed(path))][:MOST_KINDS]


def reverse(graph: Graph, step: Step) -> Step:
    """The same edges in the opposite direction."""
    relation = graph.edges.relation
    both = ((c, np.flatnonzero(relation == relation[c])) for c in step.channels)
    return Step(tuple(sorted(int(pair[0] + pair[-1] - c) for c, pair in both)), step.follows)


def step_name(graph: Graph, step: Step) -> str:
    edges, channel = graph.edges, step.channels[0]
    if step.follows != SIDE:
        return ("click", "non_click")[step.follows]
    if len(step.channels) > 1:
        return f"any.{graph.types[edges.target[channel]]}"
    is_backwards = edges.target[channel] == graph.type_of(channel) and not edges.forward[channel]
    return graph.relations[edges.relation[channel] - 1] + (".back" if is_backwards else "")
