"""From a data set and a recipe to a graph."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from gmtctr.data.dataset import Dataset, Relation
from gmtctr.data.schema import HISTORY, ITEM, USER, DataSettings
from gmtctr.data.times import EARLIEST
from gmtctr.errors import InputError
from gmtctr.graph.hashing import hash_ids
from gmtctr.graph.recipe import NEAREST, GraphSettings, chosen_relations
from gmtctr.graph.store.build_edges import EdgeList, index_edges
from gmtctr.graph.store.build_history import build_history, ordered_impressions
from gmtctr.graph.store.edges import CLICK, NON_CLICK, Nodes, link_of
from gmtctr.graph.store.folds import fold_bounds, rotated
from gmtctr.graph.store.graph import Fold, Graph, GraphView
from gmtctr.graph.store.signals import Signals
from gmtctr.graph.store.spectra import build_spectra, snapshot_times
from gmtctr.graph.store.timeline import build_timeline
from gmtctr.graph.store.traits import build_traits
from gmtctr.io.chunks import Arrays, chunks_of, in_chunks
from gmtctr.storage import access_of, cached, fingerprint

MOST_ROWS = 2**31 - 1  # the graph holds log rows as int32


def cached_graph(data_folder: Path, dataset: Dataset, settings: GraphSettings) -> Path:
    """The folder of the graph. Recipes that differ only in sampling share it."""

    def build(folder: Path) -> None:
        build_graph(dataset, settings, folder).save(folder)

    key = _cache_key(data_folder, dataset, settings)
    return cached("graphs", key, build, __file__, access_of(data_folder))


def with_folds(view: GraphView, data_folder: Path, dataset: Dataset) -> GraphView:
    """The view for training. The last fold needs no graph of its own, since it comes last."""
    if dataset.settings.timed or len(bounds := fold_bounds(dataset, view.recipe.folds)) < 3:
        return view
    _, *ends, period = bounds

    def build(folder: Path) -> None:
        for fold in range(len(ends)):
            build_graph(dataset, view.recipe, folder / str(fold), fold).save(folder / str(fold))

    key = _cache_key(data_folder, dataset, view.recipe)
    folder, folds = cached("folds", key, build, __file__, access_of(data_folder)), []
    for fold, end in enumerate(ends):
        # The rotation moves the rows before `end` to the end of the period.
        visibility = replace(view.visibility, delay=end - period)
        folds.append(Fold(end, GraphView(Graph.load(folder / str(fold)), view.recipe, visibility)))
    return replace(view, folds=tuple(folds))


def _cache_key(data_folder: Path, dataset: Dataset, settings: GraphSettings) -> str:
    relations = [relation.name for relation in chosen_relations(dataset, settings)]
    recipe = (relations, settings.non_clicks, settings.similarity.groups, settings.rank)
    search = [settings.nearest.items, settings.nearest.among] * _borrows(dataset, settings)
    return fingerprint(data_folder.name, recipe, search, dataset.settings.timed or settings.folds)


def _borrows(dataset: Dataset, settings: GraphSettings) -> bool:
    return bool(settings.nearest.items and dataset.entities[ITEM].values.vectors)


def need_both_ends(data: DataSettings) -> None:
    """Neighbours and clicked items need users and items. Counters need only one of the two."""
    if len(data.roots) < 2:
        raise InputError(
            f"data={data.name} has no user or no item column, so it has no graph. "
            "Give data.user and data.item, or choose model=lightgbm or model=deepfm."
        )


def build_graph(
    dataset: Dataset, settings: GraphSettings, folder: Path | None = None, fold: int | None = None
) -> Graph:
    """Given the `folder` that it will be saved in, long arrays go straight to their places.

    The graph of a `fold` of an untimed log has that fold's rows last.
    """
    if dataset.settings.timed:
        snapshots = snapshot_times(dataset)
    elif fold is None:
        bounds = fold_bounds(dataset, settings.folds)
        # One is for the last fold, and one for held-out rows. With no folds, none could be learnt.
        snapshots = bounds[-2:] * (len(bounds) > 2)
    else:
        bounds = fold_bounds(dataset, settings.folds)
        start, end, period = bounds[fold], bounds[fold + 1], bounds[-1]
        dataset, snapshots = rotated(dataset, start, end, period), [period - (end - start)]
    graph = _indexed(dataset, settings, folder)
    if not (settings.rank and snapshots and len(dataset.settings.roots) == 2):
        return graph
    of_clicks = [0, *(k for k, name in enumerate(graph.relations, 1) if name == HISTORY)]
    parts = graph.nodes, graph.edges, graph.history.label_time
    return replace(graph, spectra=build_spectra(*parts, of_clicks, snapshots, settings.rank))


def _indexed(dataset: Dataset, settings: GraphSettings, folder: Path | None) -> Graph:
    if len(dataset.log) > MOST_ROWS:
        raise InputError(
            f"A graph is limited to {MOST_ROWS:,} log rows, and data={dataset.settings.name} has "
            f"{len(dataset.log):,}. Train on a shorter period."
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
    scale = Signals(dataset)
    signals = scale.of(dataset.log)
    impressions = ordered_impressions(dataset, nodes, signals)
    logged = _logged(impressions, nodes, settings.non_clicks, signals.get("label_time"))
    others = [_listed(r, number, types, nodes) for number, r in enumerate(relations, start=1)]
    lists = [logged, *others]
    if any(relation.weight is not None for relation in relations):
        lists = [_weighted(edges) for edges in lists]
    groupings = [
        (relation, edges)
        for relation, edges in zip(relations, others, strict=True)
        if relation.time is None and min(edges.types) < 2 <= max(edges.types)
    ]
    members = [_members(relation, edges.types, nodes) for relation, edges in groupings]
    place = folder and folder / "history"
    history = build_history(dataset, nodes, signals, scale.blank, impressions, members, place)
    borrows = _borrows(dataset, settings)
    return Graph(
        types,
        (*(relation.name for relation in relations), *[NEAREST] * borrows),
        tuple((relation.name, min(edges.types)) for relation, edges in groupings),
        nodes,
        index_edges(nodes, lists, folder and folder / "edges"),
        history,
        build_traits(dataset, types, settings.similarity.groups),
        build_timeline(dataset.entities[ITEM], nodes, history, settings.nearest)
        if borrows
        else None,
    )


def _logged(
    impressions: Arrays, nodes: Nodes, non_clicks: bool, label_time: np.ndarray | None
) -> EdgeList:
    """The log's edges. If only clicks are edges, each appears at its label time."""
    appears = None if non_clicks else label_time

    def chunks() -> Iterator[Arrays]:
        for rows in chunks_of(impressions):
            named = (rows["user"] != nodes.first[0]) & (rows["item"] != nodes.first[1])
            kept = named & (non_clicks | (rows["label"] == 1))
            yield {
                "source": rows["user"][kept],
                "target": rows["item"][kept],
                "time": rows["time"][kept] if appears is None else appears[rows["row"][kept]],
                "link": np.where(rows["label"][kept] == 1, CLICK, NON_CLICK).astype(np.uint8),
                "row": rows["row"][kept],
            }

    return EdgeList((0, 1), chunks, timed=True, ordered=appears is None)


def _listed(relation: Relation, number: int, types: tuple[str, ...], nodes: Nodes) -> EdgeList:
    near, far = (types.index(name) for name in relation.types)
    optional = {"time": relation.time, "since": relation.since, "weight": relation.weight}
    given = {name: values for name, values in optional.items() if values is not None}

    def chunks() -> Iterator[Arrays]:
        for edges in chunks_of({"source": relation.source, "target": relation.target, **given}):
            count = len(edges["source"])
            yield edges | {
                "source": edges["source"] + np.int32(nodes.first[near]),
                "target": edges["target"] + np.int32(nodes.first[far]),
                "link": np.full(count, link_of(number), np.uint8),
                "row": np.full(count, -1, np.int32),
            }

    timed = "time" in given or "since" in given
    return EdgeList((near, far), chunks, timed, symmetric=relation.is_symmetric)


def _weighted(edges: EdgeList) -> EdgeList:
    """An edge that has no weight gets 1."""

    def chunks() -> Iterator[Arrays]:
        return ({"weight": np.ones(len(part["row"]), np.float32)} | part for part in edges.chunks())

    return replace(edges, chunks=chunks)


def _members(relation: Relation, types: tuple[int, int], nodes: Nodes) -> Arrays:
    """A relation's edges, as they lead from users or items to their groups."""
    near, far = nodes.first[list(types)].astype(np.int32)
    source = in_chunks(lambda ends: ends + near, relation.source)
    target = in_chunks(lambda ends: ends + far, relation.target)
    member, group = (source, target) if types[0] < 2 else (target, source)
    since = np.broadcast_to(EARLIEST, len(member)) if relation.since is None else relation.since
    return {"member": member, "group": group, "since": since}
