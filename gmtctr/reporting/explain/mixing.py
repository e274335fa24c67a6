"""Makes batches whose rows take each of their inputs from any row of another batch."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from gmtctr.batches.batch import Batch, Inputs, Neighbourhoods, Sequences, TypedNodes
from gmtctr.data.fields import PADDING, Field
from gmtctr.nn.embedding import FieldValues
from gmtctr.reporting.explain.parts import Parts
from gmtctr.reporting.explain.values import field_columns, with_columns


def mixed_fields(
    fields: Sequence[Field], values: FieldValues, source: Tensor, keep: bool = False
) -> FieldValues:
    """Each field from the row of `values` that `source`, (rows, fields), names.

    With `keep`, the rows of `values` follow the new ones.
    """
    if keep:
        source = torch.cat([source, torch.arange(len(values))[:, None].expand(-1, len(fields))])
    columns = [column[source[:, k]] for k, column in enumerate(field_columns(fields, values))]
    return with_columns(fields, values, columns, len(source))


class Mixer:
    def __init__(self, pool: Batch, inputs: Inputs, parts: Parts) -> None:
        self._pool, self._inputs, self._parts = pool, inputs, parts
        self._nodes = _Nodes(pool.neighbourhoods) if pool.neighbourhoods else None

    def copies(self, rows: Tensor, pages: Tensor | None = None) -> Batch:
        """A batch of these rows of the pool, unchanged."""
        return self(rows[:, None].expand(-1, self._parts.size), pages)

    def __call__(self, source: Tensor, pages: Tensor | None = None) -> Batch:
        """`source`, (rows, inputs), names rows of the pool. By default each row is a page."""
        pool, parts = self._pool, self._parts
        if pages is None and pool.pages is not None:
            pages = torch.arange(len(source) + 1)
        counters = pool.counters
        return Batch(
            mixed_fields(self._inputs.fields, pool.fields, source[:, parts.fields]),
            counters=None if counters is None else counters.gather(0, source[:, parts.counters]),
            neighbourhoods=self._neighbourhoods(self._nodes, source) if self._nodes else None,
            sequences=pool.sequences and self._sequences(pool.sequences, source),
            pages=pages,
        )

    def _sequences(self, pool: Sequences, source: Tensor) -> Sequences:
        candidates, rows = source[:, self._parts.item_fields], source[:, self._parts.clicks]
        items = mixed_fields(self._inputs.item_fields, pool.items, candidates, keep=True)
        steps = pool.steps[rows]
        return Sequences(items, steps.where(steps == PADDING, steps + len(rows)), pool.ages[rows])

    def _neighbourhoods(self, nodes: "_Nodes", source: Tensor) -> Neighbourhoods:
        pool, parts, rows = nodes.found, self._parts, source[:, self._parts.neighbours]
        sizes = pool.offsets.diff()[rows]
        offsets = torch.cat([sizes.new_zeros(1), sizes.cumsum(0)])
        row = torch.repeat_interleave(sizes)
        slot = torch.arange(len(row)) - offsets[row]
        node = pool.offsets[rows][row] + slot

        blocks = nodes.features.split([width for _, width in parts.node_blocks] or [0], dim=1)
        taken = [
            block[nodes.counterparts(node, source[row, number])]
            for block, (number, _) in zip(blocks, parts.node_blocks, strict=False)
        ]
        features = torch.cat(taken, dim=1) if taken else nodes.features[node]

        kind, types = nodes.kind[node], []
        for t, typed in enumerate(pool.types):
            of_type = kind == t
            values, index, roots = typed.values, nodes.index[node[of_type]], typed.roots
            if t < 2:  # each row gets a root of its own, ahead of the pool's nodes
                fields, mix = self._inputs.node_fields[t], roots[source[:, parts.root_fields[t]]]
                values, roots = (
                    mixed_fields(fields, values, mix, keep=True),
                    torch.arange(len(rows)),
                )
                index = torch.where(slot[of_type] == t, row[of_type], index + len(rows))
            types.append(TypedNodes(values, index, roots, features[of_type]))
        return replace(
            pool,
            offsets=offsets,
            row=row,
            side=pool.side[node],
            types=tuple(types),
            place=kind.argsort(stable=True).argsort(),
            masks=pool.masks[rows],
            links=pool.links[rows],
        )


class _Nodes:
    """The nodes of a batch in the order of its rows, and which of them can stand in for which."""

    def __init__(self, found: Neighbourhoods) -> None:
        self.found, types, place = found, found.types, found.place
        self.kind = torch.repeat_interleave(torch.tensor([len(t.index) for t in types]))[place]
        self.index = torch.cat([t.index for t in types])[place]
        self.features = torch.cat([t.features for t in types])[place]

        slot, self._classes = (
            torch.arange(len(place)) - found.offsets[found.row],
            2 + 2 * len(types),
        )
        self._class = torch.where(slot < 2, slot, 2 + 2 * self.kind + found.side)
        group = found.row * self._classes + self._class
        self._members = group.argsort(stable=True)
        self._count = group.bincount(minlength=(len(found.offsets) - 1) * self._classes)
        self._start = self._count.cumsum(0) - self._count
        self._rank = self._members.argsort() - self._start[group]

    def counterparts(self, nodes: Tensor, rows: Tensor) -> Tensor:
        """For each node, one of the given row: the same root, or a neighbour of its type and side.

        A node is its own counterpart in its own row, and in a row that has no such neighbour.
        """
        group = rows * self._classes + self._class[nodes]
        count = self._count[group]
        at = self._start[group] + self._rank[nodes] % count.clamp(min=1)
        return self._members[at.clamp(max=len(self._members) - 1)].where(count > 0, nodes)
