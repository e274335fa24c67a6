"""A network's input layers, forward and backward. `gmtctr.nn.fused_inputs` checks the shapes."""

from typing import NamedTuple

import numpy as np

from gmtctr.compiled import accessor, kernel
from gmtctr.nn.kernels.arrays import STRIP
from gmtctr.nn.kernels.strips import add, add_scaled, get, multiply, put
from gmtctr.prefetch import prefetch_span

_RUN = 8  # the floats that `add_scaled` takes


class Fields(NamedTuple):
    """The fields of n rows: categorical ones, then lists, then numbers."""

    categories: np.ndarray  # (n, categorical fields)
    lists: np.ndarray  # (n, any): all lists side by side, with negative codes as padding
    ends: np.ndarray  # the column of `lists` at which each ends
    numbers: np.ndarray  # (n, numeric fields)
    offsets: np.ndarray  # each field's first row in the table
    dim: int


@accessor
def _add_row(
    table: np.ndarray,
    row: int,
    out: np.ndarray,
    slot: int,
    dim: int,
    factor: np.float32,
    back: bool,
) -> bool:
    """Add a table's row to a slot of `out`, or `back` the other way. False if there is none."""
    if not 0 <= row * dim < len(table):
        return False
    target, to, source, start = (table, row, out, slot) if back else (out, slot, table, row)
    to, start, whole = to * dim, start * dim, dim - dim % _RUN
    for c in range(0, whole, _RUN):
        add_scaled(target, to + c, source, start + c, factor)
    for c in range(dim % _RUN):
        target[np.uint64(to + whole + c)] += factor * source[np.uint64(start + whole + c)]
    return True


@kernel
def embed(fields: Fields, table: np.ndarray, out: np.ndarray, back: bool) -> bool:
    """Add each field's vector to `out`; or `back`, add the gradient in `out` to that of the table.

    Both are flat. Returns whether every code lay within the table.
    """
    categories, lists, ends, numbers, offsets, dim = fields
    one, within = np.float32(1), True
    for i in range(len(categories)):
        field, slot, start = 0, i * len(offsets), 0
        for code in categories[i]:
            within &= _add_row(table, offsets[field] + code, out, slot + field, dim, one, back)
            field += 1
        for end in ends:
            count = 0
            for code in lists[i, start:end]:
                count += code >= 0
            share = one / np.float32(max(count, 1))
            for code in lists[i, start:end]:
                if code >= 0:
                    row = offsets[field] + code
                    within &= _add_row(table, row, out, slot + field, dim, share, back)
            field, start = field + 1, end
        for number in numbers[i]:
            within &= _add_row(table, offsets[field], out, slot + field, dim, number, back)
            field += 1
    return within


@kernel
def place_nodes(
    mapped: np.ndarray,
    index: np.ndarray,
    features: np.ndarray,
    weight: np.ndarray,
    slots: np.ndarray,
    out: np.ndarray,
    room: np.ndarray,
) -> None:
    """`out[slots] = mapped[index] + features @ weight`, as many nodes at a time as `room` holds."""
    for start in range(0, len(index), len(room)):
        end = min(start + len(room), len(index))
        multiply(room, features[start:end], weight, False)
        for i in range(start, end):
            prefetch_span(features[min(i + len(room), len(index) - 1)], 0, features.shape[1])
            for c in range(0, out.shape[1], STRIP):
                put(out, slots[i], c, get(room, i - start, c) + get(mapped, index[i], c))


@kernel
def place_nodes_backward(
    d_mapped: np.ndarray,
    index: np.ndarray,
    features: np.ndarray,
    d_weight: np.ndarray,
    slots: np.ndarray,
    d_out: np.ndarray,
    room: np.ndarray,
) -> None:
    """Adds to `d_mapped` and `d_weight`. Asking for the features ahead halves its time."""
    for start in range(0, len(index), len(room)):
        end = min(start + len(room), len(index))
        for i in range(start, end):
            prefetch_span(features[i], 0, features.shape[1])
            for c in range(0, d_out.shape[1], STRIP):
                given = get(d_out, slots[i], c)
                put(room, i - start, c, given)
                add(d_mapped, index[i], c, given)
        multiply(d_weight, features[start:end].T, room, True)
