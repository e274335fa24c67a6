"""Items like a given one: by who clicked them, by the graph and by content."""

from collections.abc import Iterable

import numpy as np

from gmtctr.candidates.catalogue import Query
from gmtctr.candidates.proposal import PROPOSED
from gmtctr.candidates.sources.content import likeness, new_items
from gmtctr.candidates.sources.vectors import cosines, nearest_vectors
from gmtctr.candidates.sources.walks import relations, shared_users
from gmtctr.candidates.steps import NodeScores


def similarity(query: Query, nodes: np.ndarray, sources: Iterable[str]) -> np.ndarray:
    """How like the query's item each of these is, as these sources see it: from 0 to about 1."""
    walker, found = query.catalogue.walker, np.zeros(len(nodes))
    if "clicks" in sources:
        degrees = walker.degrees(nodes, walker.clicks, query.horizon)
        found += walker.values_at(shared_users(query), nodes) / np.sqrt(degrees + 2) / 2
    if "vectors" in sources:
        found += cosines(query, nodes).clip(0) / 10
    if {"relations", "content"}.intersection(sources):
        found += likeness(query, nodes) / 5
    return found


def most_similar(query: Query, top: int) -> NodeScores:
    """Items that have nothing in common with it are left out."""
    walker, count = query.catalogue.walker, max(PROPOSED, top)
    kinds = [shared_users(query)]
    kinds += [
        scores
        for source in (relations, nearest_vectors, new_items)
        for scores in source(query).values()
    ]
    nodes = np.unique(
        np.r_[
            *(walker.best(scores.take(query.allows(scores.node)), count).node for scores in kinds)
        ]
    )
    scores = NodeScores(nodes, similarity(query, nodes, ("clicks", "vectors", "content")))
    return walker.best(scores.take(scores.value > 0), top)
