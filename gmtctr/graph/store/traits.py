"""Each node's raw feature vector, kept sparse, for the similarity mask.

A *state* is a row of an entity's `values`: a node, or one of its versions. States are numbered
type by type, so that without versions they are the nodes.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gmtctr.data.dataset import Dataset
from gmtctr.errors import InputError, suggest
from gmtctr.io.names import plain_name


class Traits(NamedTuple):
    start: np.ndarray  # per state
    axis: np.ndarray  # one for each value of a column; one in all for a numeric column
    value: np.ndarray
    scale: np.ndarray  # (states, types): 1 / its length over the groups that a type has too; or 0
    to_end: int = 1  # as in `Edges`
    axes: int = 0  # at least; those that a live graph may yet use count too


def first_states(dataset: Dataset, types: Sequence[str]) -> np.ndarray:
    """Per type, its first state; then the number of states."""
    return np.cumsum([0, *(len(dataset.entities[name].values.categories) for name in types)])


def build_traits(dataset: Dataset, types: Sequence[str], wanted: Sequence[str] | None) -> Traits:
    """Columns of one name are one group, whichever types have them. IDs are no group.

    Text and vectors are dense, so the mask reads them from the data set instead.
    """
    first = first_states(dataset, types)
    found = []  # type, group, its width, and the state, axis and value of each entry
    for kind, name in enumerate(types):
        entities = dataset.entities[name]
        for edges in dataset.relations:
            if edges.column and edges.types[0] == name:
                rows, axes = edges.source, edges.target
                if edges.by_version is not None:
                    rows, axes = len(entities) + edges.by_version[:, 0], edges.by_version[:, 1]
                width, ones = len(dataset.entities[edges.types[1]]), np.ones(len(rows))
                found.append((kind, plain_name(edges.column), width, rows, axes, ones))
        numeric = [field for field in entities.encoders.fields if field.kind == "numeric"]
        for field, numbers in zip(numeric, entities.values.numbers.T, strict=True):
            rows = np.flatnonzero(numbers)
            found.append(
                (kind, plain_name(field.name), 1, rows, np.zeros_like(rows), numbers[rows])
            )

    names = list(dict.fromkeys(entry[1] for entry in found))
    dense = [f.name for name in types for f in dataset.entities[name].encoders.vector_fields]
    for name in wanted or ():
        if plain_name(name) not in (known := [*names, *map(plain_name, dense)]):
            raise InputError(f"graph.similarity.groups: no '{name}'. {suggest(name, known)}")
    if wanted is not None:
        names = [name for name in names if name in map(plain_name, wanted)]
    widths = [max(entry[2] for entry in found if entry[1] == name) for name in names]
    first_axis = np.r_[0, np.cumsum(widths)].astype(np.int64)

    has = np.zeros((len(types), len(names)), bool)
    entries: list[tuple[np.ndarray, ...]] = [(np.zeros(0, np.int64),) * 3]
    for kind, name, _, rows, axes, values in found:
        if name in names:
            has[kind, names.index(name)] = True
            entries.append((rows + first[kind], axes + first_axis[names.index(name)], values))
    state, axis, value = map(np.concatenate, zip(*entries, strict=True))
    order = np.lexsort((axis, state))
    state, axis, value = state[order], axis[order], value[order]
    group = np.searchsorted(first_axis, axis, side="right") - 1
    squares = [np.bincount(state, value**2 * shared[group], first[-1]) for shared in has]
    length = np.sqrt(np.column_stack(squares))
    return Traits(
        start=np.searchsorted(state, np.arange(first[-1] + 1)),
        axis=axis.astype(np.int32),
        value=value.astype(np.float32),
        scale=(1 / np.where(length > 0, length, np.inf)).astype(np.float32),
        axes=int(first_axis[-1]),
    )
