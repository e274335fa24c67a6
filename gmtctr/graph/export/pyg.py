"""The graph as PyTorch Geometric's `HeteroData`, with what a model needs to train on it."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from gmtctr.data.arrays import FieldArrays
from gmtctr.data.dataset import NOBODY, TEST, TRAIN, VALID, Dataset
from gmtctr.data.encoders import Encoders
from gmtctr.data.times import LATEST
from gmtctr.graph.export.formats import edge_tables, log_name, raw_ids
from gmtctr.graph.store.graph import GraphView

if TYPE_CHECKING:
    from torch_geometric.data import HeteroData

_VALUES = 32  # of a category or a list, the most frequent each get a column


def to_pyg(view: GraphView, dataset: Dataset) -> "HeteroData":
    """Every edge. Those that are `held_out` appear only after the training rows."""
    from torch_geometric.data import HeteroData

    graph, log, cutoff, data = view.graph, dataset.log, dataset.cutoff, HeteroData()
    of_log = [log_name(graph, name) for name in ("click", "non_click", "impression")]
    types, relations = _plain_names(graph.types), _plain_names([*graph.relations, *of_log])
    for (name, ids), first in zip(raw_ids(graph, dataset).items(), graph.nodes.first, strict=False):
        entities, nodes = dataset.entities[name], np.arange(1, len(ids) + 1)
        known = entities.values.take(entities.rows_at(nodes, np.full(len(ids), cutoff)))
        x = _matrix(entities.encoders, known, np.ones(len(ids)))
        _fill(data[types[name]], x=x, time=graph.nodes.birth[first + nodes])
        data[types[name]].num_nodes, data[types[name]].raw_id = len(ids), ids
    sides = {relation.name: relation for relation in dataset.relations}
    for (near, name, far), source, target, time, at in edge_tables(graph):
        weight = graph.edges.weight[at] if len(graph.edges.weight) else np.ones(len(at))
        attributes, rows = weight[:, None].astype(np.float32), graph.edges.row[at]
        if name in of_log:
            attributes = _matrix(dataset.context, log.context.take(rows), weight)
        if name in of_log[:2]:  # An impression's edge appears before its outcomes are known.
            attributes = _matrix(dataset.outcomes, log.outcomes.take(rows), attributes)
        is_timed = name in of_log or sides[name].time is not None or sides[name].since is not None
        values = {"time": time, "edge_attr": attributes, "held_out": is_timed & (time >= cutoff)}
        ends, relation = np.stack([source, target]) - 1, relations[name]
        if name not in of_log and sides[name].is_symmetric:
            ends = np.c_[ends, ends[::-1]]
            values = {key: np.concatenate([column, column]) for key, column in values.items()}
        else:
            _fill(data[types[far], f"rev_{relation}", types[near]], edge_index=ends[::-1], **values)
        _fill(data[types[near], relation, types[far]], edge_index=ends, **values)
    rows = np.flatnonzero((log.part >= TRAIN) & (log.user != NOBODY) & (log.item != NOBODY))
    if (clicks := ("user", relations[of_log[0]], "item")) in data.edge_types:
        _fill(
            data[clicks],
            edge_label_index=np.stack([log.user[rows], log.item[rows]]).astype(np.int64) - 1,
            edge_label=log.label[rows].astype(np.float32),
            edge_label_attr=_matrix(dataset.context, log.context.take(rows), np.ones(len(rows))),
            # PyG's samplers also take the edges of this very moment.
            edge_label_time=np.minimum(view.visibility.horizons(log.as_of[rows]), LATEST) - 1,
            train_mask=log.part[rows] == TRAIN,
            val_mask=log.part[rows] == VALID,
            test_mask=log.part[rows] == TEST,
        )
    return data


def without_held_out(data: "HeteroData") -> "HeteroData":
    """Drops the edges that would give the labels of validation and test rows away."""
    for store in (store for store in data.edge_stores if "held_out" in store):
        kept = ~store.pop("held_out")
        store.edge_index = store.edge_index[:, kept]
        store.time, store.edge_attr = store.time[kept], store.edge_attr[kept]
    return data


def _fill(store: Any, **arrays: np.ndarray) -> None:
    store.update(
        {key: torch.from_numpy(np.array(array, order="C")) for key, array in arrays.items()}
    )


def _matrix(encoders: Encoders, values: FieldArrays, first: np.ndarray) -> np.ndarray:
    """The columns `first`, then numbers, vectors, and a 0 or 1 for each frequent value. No IDs."""
    count, columns = len(first), [first, values.numbers, *values.vectors]
    cells = [(np.arange(count), codes) for codes in values.categories.T]
    cells += [(np.repeat(np.arange(count), np.diff(r.offsets)), r.codes) for r in values.lists]
    for field, (rows, codes) in zip(encoders.fields, cells, strict=False):
        if not field.is_id:
            hot = np.zeros((count, min(field.size, _VALUES + 1)), np.float32)
            hot[rows, np.where(codes > _VALUES, 0, codes)] = 1
            columns.append(hot[:, 1:])
    return np.column_stack([column.astype(np.float32, copy=False) for column in columns])


def _plain_names(names: Iterable[str]) -> dict[str, str]:
    """Distinct names that `to_hetero` can use for its modules."""
    plain: dict[str, str] = {}
    for name in names:
        own = re.sub(r"[\W_]+", "_", name).strip("_") or "x"
        own = f"x_{own}" if own.startswith("rev_") else own
        while own in plain.values() or hasattr(torch.nn.ModuleDict(), own):
            own += "_2"
        plain[name] = own
    return plain
