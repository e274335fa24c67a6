"""Gives a user or an item that no file has named the embedding of its hash bucket.

All such strangers share the node NOBODY, whose stored ID is "unknown".
"""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from gmtctr.batches.batch import Batch
from gmtctr.data.fields import Field
from gmtctr.data.schema import ITEM, USER


def with_id_codes(batch: Batch, fields: Sequence[Field], role: str, codes: Tensor) -> Batch:
    """The batch in which each row's user or item has the code in `codes`, unless that is 0."""
    rows, side = codes.nonzero()[:, 0], (USER, ITEM).index(role)
    if batch.sequences and role == ITEM:
        batch.sequences.items.categories[rows, 0] = codes[rows]
    elif not (found := batch.neighbourhoods):
        column = [(field.owner, field.is_id) for field in fields].index((role, True))
        batch.fields.categories[rows, column] = codes[rows]
    else:  # each stranger gets its own copy of the values that they share
        types, nodes = list(found.types), found.types[side]
        old, places = nodes.values, len(nodes.values) + torch.arange(len(rows))
        kept = torch.cat([torch.arange(len(old)), nodes.roots[rows]])
        values = old.take(kept)
        values.categories[places, 0], nodes.roots[rows] = codes[rows], places
        nodes.index[found.place[found.offsets[rows] + side] - side * len(types[0].index)] = places
        types[side] = replace(nodes, values=values)
        return replace(batch, neighbourhoods=replace(found, types=tuple(types)))
    return batch
