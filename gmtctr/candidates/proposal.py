"""The candidates of all the sources for one query, each with what every source says of it."""

from dataclasses import dataclass, replace

import numpy as np

from gmtctr.candidates.catalogue import Query
from gmtctr.candidates.sources.content import likeness, new_items
from gmtctr.candidates.sources.popular import popular
from gmtctr.candidates.sources.vectors import nearest_vectors
from gmtctr.candidates.sources.walks import co_clicks, relations
from gmtctr.candidates.steps import NodeScores

SOURCES = {
    "clicks": co_clicks,
    "relations": relations,
    "vectors": nearest_vectors,
    "popular": popular,
    "content": new_items,
}
PROPOSED = 150  # by each kind of score of each source
_OF_KIND = 3  # features


@dataclass(frozen=True)
class Proposal:
    node: np.ndarray
    features: np.ndarray  # (candidates, features)
    sources: list[str]  # for each kind of score
    place: np.ndarray  # (candidates, kinds): its place among that kind's best, or infinity
    start: np.ndarray  # weights of the features that do well enough, if nothing can be learnt

    def most_popular(self, window: int) -> np.ndarray:
        """The nodes in order of their clicks in one window of that source, and then of all time."""
        column = _OF_KIND * (self.sources.index("popular") + window)
        return self.node[np.lexsort((-self.features[:, -1], -self.features[:, column]))]

    def take(self, at: np.ndarray) -> "Proposal":
        return replace(self, node=self.node[at], features=self.features[at], place=self.place[at])


def propose(query: Query, least: int = 0) -> Proposal:
    """There are at least `least` candidates, if so many items are allowed."""
    walker, count = query.catalogue.walker, max(PROPOSED, least)
    kinds = [
        (name, scores) for name, source in SOURCES.items() for scores in source(query).values()
    ]
    lists = [walker.best(scores.take(query.allows(scores.node)), count) for _, scores in kinds]
    node = np.unique(np.concatenate([best.node for best in lists]))
    node = node[np.argsort(query.catalogue.graph.nodes.hash[node])]
    columns, places = [], []
    for (_, whole), best in zip(kinds, lists, strict=True):
        place = walker.values_at(NodeScores(best.node, 1.0 + np.arange(len(best.node))), node)
        places.append(np.where(place > 0, place, np.inf))
        value, top = walker.values_at(whole, node), best.value[:1].sum() or 1.0
        columns += [np.log(value / top + 0.01), np.full(len(node), np.log(top))]
        columns.append(np.log(np.minimum(places[-1], 2 * PROPOSED)))
    columns.append(np.log(likeness(query, node) + 0.01))
    columns.append(np.full(len(node), np.log1p(len(query.clicks.node))))
    columns.append(np.log1p(walker.degrees(node, walker.clicks, query.horizon)))
    start, names = np.zeros(len(columns)), [name for name, _ in kinds]
    start[2 : _OF_KIND * len(kinds) : _OF_KIND] = [-0.25 * (name != "content") for name in names]
    features = np.column_stack(columns).astype(np.float32)
    return Proposal(node, features, names, np.column_stack(places), start)
