"""The newest items, by how like the user's clicks their attributes, text and vectors are.

This source needs no click on an item. It also fills a list that the others leave short.
"""

import numpy as np

from gmtctr.candidates.catalogue import Query
from gmtctr.candidates.sources.walks import DEPTH, attributes_of
from gmtctr.candidates.steps import NodeScores
from gmtctr.features.placing import unit

NEWEST = 1024  # of the items that have been shown, and as many of those that have not


def new_items(query: Query) -> dict[str, NodeScores]:
    most = NEWEST + len(query.out)
    nodes = np.r_[query.born[-most:], query.listed[-most:]]
    # Where content says nothing, the newest come first.
    return {"new": NodeScores(nodes, likeness(query, nodes) + np.linspace(1e-9, 1e-6, len(nodes)))}


def likeness(query: Query, nodes: np.ndarray) -> np.ndarray:
    """From 0 to about 1 by attributes, plus as much by text and vectors."""
    catalogue, walker, found = query.catalogue, query.catalogue.walker, np.zeros(len(nodes))
    if walker.others.any() and len((shared := attributes_of(query)).node):
        rarity = 1 / np.sqrt(walker.degrees(shared.node, walker.others, query.horizon) + 1)
        weights = NodeScores(shared.node, shared.value * rarity / (shared.value @ rarity))
        found += walker.gather(nodes, weights, query.horizon, DEPTH // 4)
    if (columns := catalogue.items.values.vectors) and len(clicks := query.clicks.node[:32]):
        both = np.r_[clicks, nodes] - catalogue.first
        rows = catalogue.items.rows_at(both, np.full(len(both), query.time))
        for vectors in (unit(column[rows]) for column in columns):
            taste = unit(vectors[: len(clicks)].sum(axis=0))
            found += (vectors[len(clicks) :] * taste).sum(axis=1).clip(0) / len(columns)
    return found
