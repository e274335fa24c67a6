"""Batches as plain arrays, whatever their columns mean."""

from dataclasses import fields, is_dataclass

import numpy as np
from torch import Tensor

from gmtctr.batches.batch import Reads
from gmtctr.batches.loader import Loader
from gmtctr.data.fields import PADDING
from gmtctr.extending import Past, row_block
from gmtctr.features.counters import DEFAULT_BLOCKS
from gmtctr.features.masks import MASKS
from gmtctr.features.node_features import NODE_FEATURES
from gmtctr.graph.store.graph import GraphView
from tests.graph.worlds import ROLLING

EVERYTHING = Reads(history=True, neighbourhood=True, masks=MASKS, node_features=NODE_FEATURES)
BLOCKS = (
    *DEFAULT_BLOCKS,
    "trend",
    "votes",
    "affinity",
    "content",
    "walks",
    "moments",
    "whole_past",
)


@row_block("whole_past", [f"{name}{k}" for name in Past._fields for k in range(3)], length=3)
def whole_past(past):
    """All that an outside block is given."""
    return np.hstack(past)


def loader_of(built, reads=EVERYTHING, visibility=ROLLING):
    return Loader(built.dataset, GraphView(built.graph, built.recipe, visibility), reads, seed=0)


def arrays(value, path="batch"):
    """Every tensor of a batch, by its path."""
    if isinstance(value, Tensor):
        return {path: value.numpy()}
    if is_dataclass(value):
        parts = {field.name: getattr(value, field.name) for field in fields(value)}
    else:
        parts = dict(enumerate(value)) if isinstance(value, tuple) else {}
    return {k: v for name, part in parts.items() for k, v in arrays(part, f"{path}.{name}").items()}


def differences(a, b):
    assert a.keys() == b.keys()
    return {path for path in a if not np.array_equal(a[path], b[path])}


def node_by_node(hoods):
    """The codes, lists, numbers and features of each node, in the order of the rows."""
    nodes = [
        (
            typed.values.categories[k].tolist(),
            [codes[k][codes[k] != PADDING].tolist() for codes in typed.values.lists],
            typed.values.numbers[k].tolist(),
            features.tolist(),
        )
        for typed in hoods.types
        for k, features in zip(typed.index, typed.features, strict=True)
    ]
    return [nodes[place] for place in hoods.place]
