"""From a data set and a recipe to a graph."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from gmtctr.data.dataset import NOBODY, Dataset, Relation
from gmtctr.data.schema import ITEM, USER
from gmtctr.errors import InputError
from gmtctr.graph.build_edges import EdgeList, index_edges
from gmtctr.graph.build_history import build_history, row_signals
from gmtctr.graph.edges import CLICK, LINKS, NON_CLICK, OTHER, Nodes
from gmtctr.graph.graph import FORMAT_VERSION, Graph
from gmtctr.graph.hashing import hash_ids, hash_rows
from gmtctr.graph.history import History
from gmtctr.graph.recipe import GraphSettings, chosen_relations
from gmtctr.graph.traits import build_traits
from gmtctr.storage import cached, fingerprint


def cached_graph(data_folder: Path, dataset: Dataset, settings: GraphSettings) -> Path:
    """The folder of the graph. Recipes that differ only in how they sample share it."""
    relations = [relation.name for relation in chosen_relations(dataset, settings)]
    recipe = (relations, settings.non_clicks, settings.similarity.groups)
    key = fingerprint(FORMAT_VERSION, History._fields, data_folder.name, recipe)
    return cached("graphs", key, lambda folder: build_graph(dataset, settings).save(folder))


def build_graph(dataset: Dataset, settings: GraphSettings) -> Graph:
    if len(dataset.settings.roots) < 2:
        raise InputError(
            f"data={dataset.settings.name} has no user or no item column, so it has no graph. "
            "Give data.user and data.item, or choose a tabular model such as model=deepfm."
        )
    relations = chosen_relations(dataset, settings)
    types = tuple(dict.fromkeys([USER, ITEM, *(name for r in relations for name in r.types)]))
    sizes = [len(dataset.entities[name]) for name in types]
    nodes = Nodes(
        type=np.repeat(np.arange(len(types), dtype=np.int16), sizes),
        hash=np.concatenate([hash_ids(name, dataset.entities[name].ids) for name in types]),
        birth=np.concatenate([dataset.entities[name].birth for name in types]),
        first=np.r_[0, np.cumsum(sizes)],
    )
    signals = row_signals(dataset)
    content = hash_rows(np.column_stack([signals.view(np.int32), dataset.log.context.categories]))
    others = [_listed(r, number, types, nodes) for number, r in enumerate(relations)]
    groupings = [
        edges if edges.types[0] < 2 else _reversed(edges)
        for edges in others
        if edges.time is None and min(edges.types) < 2 <= max(edges.types)
    ]
    return Graph(
        types,
        tuple(relation.name for relation in relations),
        tuple((edges.name, edges.types[0]) for edges in groupings),
        nodes,
        index_edges(nodes, [_logged(dataset, nodes, content, settings.non_clicks), *others]),
        build_history(dataset, nodes, signals, content, groupings),
        build_traits(dataset, types, settings.similarity.groups),
    )


def _logged(dataset: Dataset, nodes: Nodes, content: np.ndarray, non_clicks: bool) -> EdgeList:
    log = dataset.log
    named = (log.user != NOBODY) & (log.item != NOBODY)
    rows = np.flatnonzero(log.is_edge & named & (non_clicks | (log.label == 1)))
    user, item = log.user[rows] + nodes.first[0], log.item[rows] + nodes.first[1]
    link = np.where(log.label[rows] == 1, CLICK, NON_CLICK)
    return EdgeList("log", (0, 1), user, item, log.time[rows], link, rows, content[rows])


def _listed(relation: Relation, number: int, types: tuple[str, ...], nodes: Nodes) -> EdgeList:
    near, far = (types.index(name) for name in relation.types)
    source, target = relation.source + nodes.first[near], relation.target + nodes.first[far]
    link, no_row = np.full(len(source), min(OTHER + number, LINKS - 1)), np.full(len(source), -1)
    ends = (near, far), source, target
    return EdgeList(relation.name, *ends, relation.time, link, no_row, no_row, relation.since)


def _reversed(edges: EdgeList) -> EdgeList:
    return replace(edges, types=edges.types[::-1], source=edges.target, target=edges.source)
