"""The columns that stand beside a row's score, as the user gave them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gmtctr.data.codecs.numbers import NumberCodec, finite
from gmtctr.data.dataset import TEST, Log
from gmtctr.data.schema import ITEM, DataSettings
from gmtctr.io.table import Table

_OURS = ("user", "item", "time", "label", "score", "baseline_score")


def given_test_rows(table: Table, log: Log, data: DataSettings) -> pa.Table:
    """In order of time, then of the file. `table` and the column `#row` follow the log's order."""
    test = log.rows_of(TEST)
    test = test[np.lexsort((table.take(test).positions, log.time[test]))]
    columns = given_columns(table.take(test), data)
    if not data.labelled:  # a negative's item is spelt as on a row that has it
        positives = np.flatnonzero(log.label)
        items, first = np.unique(log.item[positives], return_index=True)
        rows = positives[first[np.searchsorted(items, log.item[test])]]
        columns[ITEM] = table.take(rows).given(data.roots[ITEM])
    if data.baseline_score:
        columns["baseline_score"] = _baseline_scores(table.take(test), data.baseline_score, data)
    if log.weight is not None:
        columns["weight"] = pa.array(log.weight[test])
    return pa.table({**columns, "label": log.label[test], "#row": test})


def given_columns(table: Table, data: DataSettings) -> dict[str, pa.Array]:
    columns = {role: table.given(column) for role, column in data.roots.items()}
    if data.time and data.time in table:
        columns["time"] = _as_numbers(table.given(data.time))
    if data.page and data.page in table:
        columns["page"] = table.given(data.page)
    ours = [*_OURS, *(name for name in ("page", "weight") if getattr(data, name))]
    ours += [f"{kind}_{t.name}" for t in data.further_targets for kind in ("label", "score")]
    for column in data.keep:
        if column in table:
            name = f"{column}_kept" if column in ours else column
            columns[name] = _as_numbers(table.given(column))
    return columns


def _baseline_scores(table: Table, column: str, data: DataSettings) -> np.ndarray:
    scores = finite(table, column, NumberCodec.fit(table, column, data.decimal)[1])
    if (missing := np.isnan(scores)).any():
        remedy = "Fill those in, or leave the rows out with data.drop."
        table.refuse(missing, column, f"but data.baseline_score must score each test row. {remedy}")
    return scores


def _as_numbers(values: pa.Array) -> pa.Array:
    """Text as numbers, where that loses nothing."""
    if not pa.types.is_string(values.type):
        return values
    forms = (
        (r"^(0|-?[1-9]\d{0,17})$", pa.int64()),
        (r"^-?(0|[1-9]\d{0,14})(\.\d+)?([eE][+-]?\d+)?$", pa.float64()),
    )
    for form, kind in forms:
        if pc.all(pc.match_substring_regex(values, form)).as_py():
            return values.cast(kind)
    return values
