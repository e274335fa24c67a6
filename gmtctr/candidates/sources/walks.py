"""Items that walks reach from the user's clicks and relations."""

import numpy as np

from gmtctr.candidates.catalogue import Query
from gmtctr.candidates.steps import NONE, NodeScores

BREADTH = 256  # a step goes on from so many nodes
DEPTH = 128  # and reads so many edges of each
_NEAREST = 32  # users
_FADE = 0.7  # in a timed log, a click weighs this much of the one after it


def shared_users(query: Query) -> NodeScores:
    """For each item, about how many users it shares with the query's, over the root of theirs."""
    walker, horizon = query.catalogue.walker, query.horizon
    users = walker.step(query.clicks, walker.clicks, horizon, 2 * BREADTH, damping=0.5)
    return walker.step(users, walker.clicks, horizon, DEPTH, damping=0)


def co_clicks(query: Query) -> dict[str, NodeScores]:
    """What was clicked by those who clicked the same, and by those who are like them in turn."""
    walker = query.catalogue.walker

    def step(start: NodeScores, damping: float, most: int = DEPTH, fade: float = 1.0) -> NodeScores:
        start = walker.best(start.take(start.node != query.user), BREADTH)
        return walker.step(start, walker.clicks, query.horizon, most, damping=damping, fade=fade)

    def damped(scores: NodeScores, power: float) -> NodeScores:
        scores = walker.best(scores.take(scores.node != query.user), 2 * BREADTH)
        degrees = walker.degrees(scores.node, walker.clicks, query.horizon)
        return NodeScores(scores.node, scores.value / degrees**power)

    users = damped(step(query.clicks, 0.5), 0.5)
    near, nearest = step(users, 0.5), walker.best(users, _NEAREST)
    found = {
        "near": near,
        "nearest": step(NodeScores(nearest.node, nearest.value**2), 0.25),
        "far": step(damped(step(damped(near, 0.5), 0.5, DEPTH // 4), 0.5), 0.5, DEPTH // 2),
    }
    latest = query.clicks.take(np.arange(min(len(query.clicks.node), 8)))
    if query.catalogue.state.dataset.settings.timed:
        latest = NodeScores(latest.node, _FADE ** np.arange(len(latest.node)))
        found["latest"] = step(step(latest, 0.5, DEPTH, 0.98), 0.0, 8, _FADE)
    return found


def attributes_of(query: Query) -> NodeScores:
    """The nodes that other relations join to the user's clicks, such as tags."""
    walker = query.catalogue.walker
    found = walker.step(
        query.clicks, walker.others, query.horizon, DEPTH // 4, damping=0.5, from_root=True
    )
    return walker.best(found, BREADTH)


def relations(query: Query) -> dict[str, NodeScores]:
    """Items that share attributes with the user's clicks, and those that the user is related to.

    The latter are items in the user's events, the clicks of friends, and those of users who share
    an attribute.
    """
    walker, horizon = query.catalogue.walker, query.horizon
    if not walker.others.any():
        return {}

    def onward(start: NodeScores, channels: np.ndarray) -> NodeScores:
        return walker.step(walker.best(start, BREADTH), channels, horizon, DEPTH // 2)

    def users_in(scores: NodeScores) -> NodeScores:
        kind = query.catalogue.graph.nodes.type[scores.node]
        return scores.take((kind == 0) & (scores.node != query.user))

    attributes = attributes_of(query)
    user = NodeScores(np.array([query.user]), np.ones(1))
    related = walker.step(user, walker.others, horizon, DEPTH, from_root=True)
    further = onward(related, walker.others) if len(related.node) else NONE
    return {
        "attributes": query.items_in(_sum(attributes, onward(attributes, walker.others))),
        "own": query.items_in(_sum(related, further)),
        "friends": onward(_sum(users_in(related), users_in(further)), walker.clicks),
    }


def _sum(first: NodeScores, second: NodeScores) -> NodeScores:
    nodes, which = np.unique(np.r_[first.node, second.node], return_inverse=True)
    return NodeScores(nodes, np.bincount(which, np.r_[first.value, second.value]).astype(float))
