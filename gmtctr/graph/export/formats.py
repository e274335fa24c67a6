"""The graph in the user's own IDs: as tables, for PyTorch Geometric and for NetworkX."""

from collections.abc import Iterator

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa

from gmtctr.data.dataset import Dataset
from gmtctr.data.times import LATEST
from gmtctr.graph.sampling.neighbourhood import NOT_DRAWN, Subgraphs
from gmtctr.graph.store.edges import CLICK, LINKS, NON_CLICK, OTHER, SELF
from gmtctr.graph.store.graph import Graph

EdgeType = tuple[str, str, str]  # source type, relation, target type
EdgeTable = tuple[EdgeType, np.ndarray, np.ndarray, np.ndarray, np.ndarray]


def log_name(graph: Graph, name: str) -> str:
    """The name of a kind of log edge, which gives way to a relation of the user's."""
    return f"log.{name}" if name in graph.relations else name


def _log_relations(graph: Graph) -> dict[int, str]:
    return {CLICK: log_name(graph, "click"), NON_CLICK: log_name(graph, "non_click")}


def _log_parts(graph: Graph, at: slice) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """For each kind of log edge: which of the edges `at` are of it, and when each would appear."""
    link, time, names = graph.edges.link[at], graph.edges.time[at], _log_relations(graph)
    if not len(graph.history.label_time):
        return {name: (link == code, time) for code, name in names.items()}
    # To list only the final non-clicks would tell which of the other impressions await a click.
    parts = {names[CLICK]: (link == CLICK, graph.history.label_time[graph.edges.row[at]])}
    if (link == NON_CLICK).any() or (time != parts[names[CLICK]][1]).any():  # not clicks alone
        parts[log_name(graph, "impression")] = np.ones(len(link), bool), time
    return parts


def edge_tables(graph: Graph) -> Iterator[EdgeTable]:
    """Each relation's edges, once: both ends within their types, when they appear, and their
    places in the graph's arrays.
    """
    nodes, edges = graph.nodes, graph.edges
    for channel in np.flatnonzero(edges.forward).tolist():
        near, far = graph.type_of(channel), edges.target[channel]
        members = np.arange(nodes.first[near], nodes.first[near + 1])
        starts = edges.start[edges.base[channel] + np.r_[members, members[-1] + 1]]
        at = slice(starts[0], starts[-1])
        source, target, time = (
            np.repeat(members, np.diff(starts)),
            edges.neighbour[at],
            edges.time[at],
        )
        if not edges.timed[channel]:
            time = np.maximum(time, nodes.birth[source])
        if number := edges.relation[channel]:
            one_way = np.count_nonzero(edges.relation == number) == 2
            parts = {graph.relations[number - 1]: (one_way | (source < target), time)}
        else:
            parts = _log_parts(graph, at)
        for name, (kept, appears) in parts.items():
            if kept.any():
                ends = source[kept] - nodes.first[near], target[kept] - nodes.first[far]
                kind = graph.types[near], name, graph.types[far]
                yield kind, *ends, appears[kept], at.start + np.flatnonzero(kept)


def summary(graph: Graph) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Nodes and their degrees by type, and edges by relation."""
    degrees = {
        name: np.zeros(n, int)
        for name, n in zip(graph.types, np.diff(graph.nodes.first), strict=True)
    }
    relations = []
    for (near, name, far), source, target, *_ in edge_tables(graph):
        np.add.at(degrees[near], source, 1)
        np.add.at(degrees[far], target, 1)
        relations.append({"relation": name, "from": near, "to": far, "edges": len(source)})
    types = []
    for name, degree in degrees.items():
        known = degree[1:] if len(degree) > 1 else degree
        spread = {
            "mean degree": known.mean().round(1),
            "median": int(np.median(known)),
            "max": known.max(),
        }
        types.append({"type": name, "nodes": len(degree) - 1, **spread})
    return pd.DataFrame(types), pd.DataFrame(relations)


def raw_ids(graph: Graph, dataset: Dataset) -> dict[str, list[str]]:
    """Per type, without NOBODY; exports number nodes in this order."""
    return {name: dataset.entities[name].ids[1:].to_pylist() for name in graph.types}


def to_networkx(graph: Graph, dataset: Dataset) -> nx.MultiGraph:
    """Nodes are named `type:id`. An edge has its `relation`, and its `time` if it ever appears."""
    ids, whole = raw_ids(graph, dataset), nx.MultiGraph()
    for name, known in ids.items():
        whole.add_nodes_from((f"{name}:{raw}", {"type": name, "raw_id": raw}) for raw in known)
    for (near, relation, far), source, target, times, _ in edge_tables(graph):
        for a, b, time in zip(source.tolist(), target.tolist(), times.tolist(), strict=True):
            ends = f"{near}:{ids[near][a - 1]}", f"{far}:{ids[far][b - 1]}"
            whole.add_edge(
                *ends, relation=relation, **({"time": time} if abs(time) < LATEST else {})
            )
    return whole


def neighbourhood_to_networkx(
    graph: Graph, dataset: Dataset, found: Subgraphs, row: int
) -> nx.Graph:
    """One row's neighbourhood. An edge's `relation` is the link that a model is given."""
    sample, names = nx.Graph(), []
    for i, node in enumerate(found.node[row, : found.size[row]]):
        kind = graph.nodes.type[node]
        ids: pa.Array = dataset.entities[graph.types[kind]].ids
        raw = ids[node - graph.nodes.first[kind]].as_py()
        names.append(f"{graph.types[kind]}:{raw}")
        side, hop = (
            graph.types[found.side[row, i]],
            int(min(h for h in found.hop[row, i] if h != NOT_DRAWN)),
        )
        sample.add_node(names[-1], type=graph.types[kind], raw_id=raw, side=side, hop=hop)
    relations = _log_relations(graph) | dict(enumerate(graph.relations, OTHER))
    if LINKS in relations:  # several share the last code
        relations[LINKS - 1] = "other"
    for i, j in np.argwhere(np.triu(found.link[row] > SELF)):
        sample.add_edge(names[i], names[j], relation=relations[found.link[row, i, j]])
    return sample
