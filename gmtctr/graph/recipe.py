"""A graph recipe: which relations to keep, and how to sample a neighbourhood from them."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from gmtctr.data.dataset import Dataset, Relation
from gmtctr.data.schema import HISTORY, ITEM
from gmtctr.errors import InputError, suggest
from gmtctr.io.settings import Names
from gmtctr.settings import Settings

_GROUPS = 3  # entity columns that become node types by default
NEAREST = "nearest items"  # the name of the relation between an item and those that it borrows


class SimilaritySettings(Settings):
    form: Literal["weighted", "knn"] = "weighted"
    k: PositiveInt = 5  # the most similar nodes that knn keeps
    groups: Names | None = None  # the entity columns to compare; all of them when not given
    co_clicks: NonNegativeFloat = 0  # the weight of the cosine of nodes' clicks
    vectors: NonNegativeFloat = 0  # the weight of the cosine of their node vectors


class NearestSettings(Settings):
    """An item with little history gets earlier items with like text or vectors as neighbours."""

    # How many items one with little history borrows by content.
    items: Annotated[int, Field(ge=0, le=100)] = 3
    below: PositiveInt = 5  # impressions; an item that has this many borrows nothing
    among: PositiveInt = 1024  # the items that were first shown most recently are searched


class GraphSettings(Settings):
    relations: Names | None = None  # besides the log; derived from the schema when not given
    non_clicks: bool = True  # whether an impression with no click is an edge too
    similarity: SimilaritySettings = SimilaritySettings()
    nearest: NearestSettings = NearestSettings()
    # Only for a log with no times: a training row sees all the other folds.
    folds: Annotated[int, Field(ge=1, le=20)] = 5
    rank: Annotated[int, Field(ge=0, le=256)] = 32  # the width of node vectors, or 0

    sampler: Literal["greedy", "nodewise", "metapath", "hgsampling"] = "greedy"
    neighbours: NonNegativeInt = 19  # drawn for each root, shared out among the node types
    budgets: dict[str, NonNegativeInt] = {}  # replaces the share of the types that it names
    max_hops: PositiveInt | None = None  # of a sample; no limit when not given
    max_edges_read: PositiveInt | None = 32  # the most recent, per node and relation
    recency: NonNegativeFloat = 0  # greedy: a node's k-th latest edge weighs 1 / k^recency
    bridges: Annotated[int, Field(ge=0, le=50)] = 0  # paths from the item to the user, drawn first
    metapaths: tuple[Names, ...] = ()  # node types to walk along, each starting at a root's


def chosen_relations(dataset: Dataset, settings: GraphSettings) -> list[Relation]:
    """The relations that the recipe names; or every table, and the columns that group best.

    Events and the history are always among them.
    """
    by_name = {relation.name: relation for relation in dataset.relations}
    if settings.relations is not None:
        named = [name for name in settings.relations if name != NEAREST]
        for name in named:
            if name not in by_name:
                raise InputError(f"graph.relations: no '{name}'. {suggest(name, by_name)}")
        events = (relation.name for relation in dataset.event_relations)
        return [by_name[n] for n in dict.fromkeys([*named, *events, *by_name.keys() & {HISTORY}])]

    declared = {*dataset.settings.roots, *dataset.settings.tables}
    declared |= {name for r in dataset.relations if not r.column for name in r.types}
    stated = [r for r in dataset.relations if r.types[1] in declared]
    lists = {
        f"{field.owner}.{field.name}"
        for entities in dataset.entities.values()
        for field in entities.encoders.fields
        if field.kind == "list"
    }
    ranked = []
    for relation in dataset.relations:
        values, of_items = len(np.unique(relation.target)), relation.types[0] == ITEM
        # Two values (a flag) or one for each entity (a title) say nothing about who is alike.
        if relation.types[1] not in declared and 2 < values < 0.9 * len(relation.target):
            ranked.append(((relation.name in lists, of_items, values), relation))
    ranked.sort(key=lambda entry: entry[0], reverse=True)
    return stated + [relation for _, relation in ranked[:_GROUPS]]
