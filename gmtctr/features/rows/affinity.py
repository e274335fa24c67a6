"""How the user took to items like this one, by each column of the item table and by click rate.

Each column is a sum of the residuals of the user's latest impressions, weighed by
how like the candidate their items are. So a click counts for the candidate, and a skip against it.
"""

from functools import partial

import numpy as np

from gmtctr.compiled import accessor, kernel
from gmtctr.data.dataset import EntitySet
from gmtctr.data.fields import KINDS, UNKNOWN
from gmtctr.data.schema import ITEM
from gmtctr.features.block import NO_COLUMNS, ROW_BLOCKS, Block, Source, Subjects, declare, seen_of
from gmtctr.features.sequences import with_history
from gmtctr.features.taste import RecentImpressions, Visits, click_rate, taste_of
from gmtctr.graph.store.graph import Graph

LENGTH = 100  # the user's latest impressions that are read
_VALUE_PRIOR, _NUMBER_PRIOR = 4.0, 10.0  # impressions with no residual, added to each mean
_RATE_SCALE = 3.0  # spreads click rates about as widely as the numbers of a table
_HISTORY_CLICK = 1.0  # the residual of a click in data.history, which has no click rates
_GAIN = 4.0  # spreads the columns over about -2 to 2


@declare(ROW_BLOCKS)
def affinity(source: Source) -> Block:
    if source.side == 0:
        return NO_COLUMNS
    items = source.dataset.entities[ITEM]
    fields = [f for f in items.encoders.fields if not f.is_id and f.kind != "vector"]
    groups = {kind: [f"affinity.{f.name}" for f in fields if f.kind == kind] for kind in KINDS}
    # Codes are in order of frequency on the training rows, so the log of a code stands in for its
    # inverse document frequency, and no later row can change it.
    rarity = np.log(4 + np.arange(max((f.size for f in fields), default=1), dtype=np.float32))
    rarity[UNKNOWN] = 0
    sums = np.zeros((len(rarity), 2), np.float32)
    fill = partial(_fill, source.graph, items, rarity, sums)
    return Block(fill, rate=["affinity.rate.near", "affinity.rate.slope"], **groups)


def _fill(
    graph: Graph, items: EntitySet, rarity: np.ndarray, sums: np.ndarray,
    subjects: Subjects, out: np.ndarray, rate: int, **first: int,
) -> None:  # fmt: skip
    roots, values, visits = subjects.roots, items.values, Visits.of(subjects.roots)
    taste = taste_of(subjects.history, visits, LENGTH)
    _by_rate(visits, taste, subjects, out, rate)
    if len(items.encoders.fields) == 1:  # only the ID
        return
    if graph.history_channel is not None:
        row, place, at = with_history(graph, visits.user, visits.horizon, taste.size, LENGTH)
        taste.item[row, place] = graph.edges.neighbour[at]
        taste.residual[row, place] = _HISTORY_CLICK
        np.add.at(taste.size, row, 1)
    first_item = graph.nodes.first[1]
    candidate = items.rows_at(subjects.node - first_item, roots.time)
    past, is_real = np.zeros_like(taste.item), np.arange(LENGTH) < taste.size[:, None]
    times = np.repeat(visits.time, taste.size)
    past[is_real] = items.rows_at(taste.item[is_real] - first_item, times)
    alike = visits, taste, past, candidate
    described = (k for k, f in enumerate(items.encoders.fields) if not f.is_id)
    for column, k in enumerate(described, first["categorical"]):
        if k < values.categories.shape[1]:
            _by_category(*alike, values.categories, k, out, column)
    for column, lists in enumerate(values.lists, first["list"]):
        _by_list(*alike, lists.offsets, lists.codes, rarity, sums, out, column)
    for k in range(values.numbers.shape[1]):
        _by_number(*alike, values.numbers, k, out, first["numeric"] + k)


@accessor
def _squashed(value: float) -> float:
    return np.arcsinh(_GAIN * value)


@accessor
def _nearness(a: float, b: float) -> float:
    return max(1 - abs(a - b), 0)


@kernel
def _by_rate(
    visits: Visits, taste: RecentImpressions, subjects: Subjects, out: np.ndarray, first: int
) -> None:
    """Some users click what everyone clicks, and others what few do."""
    for v, size in enumerate(taste.size):
        rates, residuals, slope = taste.rate[v], taste.residual[v], 0.0
        for j in range(size):
            slope += residuals[j] * _RATE_SCALE * rates[j] / (size + 2 * _NUMBER_PRIOR)
        for k in range(visits.bounds[v], visits.bounds[v + 1]):
            item_rate = _RATE_SCALE * click_rate(subjects.history, seen_of(subjects, k))
            total, weight = 0.0, _NUMBER_PRIOR
            for j in range(size):
                nearness = _nearness(item_rate, _RATE_SCALE * rates[j])
                total, weight = total + nearness * residuals[j], weight + nearness
            out[k, first], out[k, first + 1] = (
                _squashed(total / weight),
                _squashed(item_rate * slope),
            )


@kernel
def _by_number(
    visits: Visits, taste: RecentImpressions, past: np.ndarray, candidate: np.ndarray,
    numbers: np.ndarray, field: int, out: np.ndarray, column: int,
) -> None:  # fmt: skip
    for v, size in enumerate(taste.size):
        for k in range(visits.bounds[v], visits.bounds[v + 1]):
            number, total, weight = numbers[candidate[k], field], 0.0, _NUMBER_PRIOR
            for j in range(size):
                nearness = _nearness(number, numbers[past[v, j], field])
                total, weight = total + nearness * taste.residual[v, j], weight + nearness
            out[k, column] = _squashed(total / weight)


@kernel
def _by_category(
    visits: Visits, taste: RecentImpressions, past: np.ndarray, candidate: np.ndarray,
    codes: np.ndarray, field: int, out: np.ndarray, column: int,
) -> None:  # fmt: skip
    for v, size in enumerate(taste.size):
        for k in range(visits.bounds[v], visits.bounds[v + 1]):
            code = codes[candidate[k], field]
            if code != UNKNOWN:
                total, count = 0.0, _VALUE_PRIOR
                for j in range(size):
                    if codes[past[v, j], field] == code:
                        total, count = total + taste.residual[v, j], count + 1
                out[k, column] = _squashed(total / count)


@kernel
def _by_list(
    visits: Visits, taste: RecentImpressions, past: np.ndarray, candidate: np.ndarray,
    offsets: np.ndarray, codes: np.ndarray, rarity: np.ndarray, sums: np.ndarray,
    out: np.ndarray, column: int,
) -> None:  # fmt: skip
    """`sums` has a sum of residuals and a count for each code. It is left zero, as it is found."""
    for v, size in enumerate(taste.size):
        for j, row in enumerate(past[v, :size]):
            for code in codes[offsets[row] : offsets[row + 1]]:
                sums[code, 0] += taste.residual[v, j]
                sums[code, 1] += 1
        for k in range(visits.bounds[v], visits.bounds[v + 1]):
            total = squares = 0.0
            for code in codes[offsets[candidate[k]] : offsets[candidate[k] + 1]]:
                total += rarity[code] * sums[code, 0] / (sums[code, 1] + _VALUE_PRIOR)
                squares += rarity[code] ** 2
            out[k, column] = _squashed(total / np.sqrt(squares) / 2) if squares else 0
        for row in past[v, :size]:
            for code in codes[offsets[row] : offsets[row + 1]]:
                sums[code, 0] = sums[code, 1] = 0
