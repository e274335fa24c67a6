"""The columns that stand beside a row's score, as the user gave them."""

import pyarrow as pa
import pyarrow.compute as pc

from gmtctr.data.schema import DataSettings
from gmtctr.data.table import Table

_OURS = ("user", "item", "time", "label", "score")


def given_columns(table: Table, data: DataSettings) -> dict[str, pa.Array]:
    columns = {role: table.given(column) for role, column in data.roots.items()}
    if data.time and data.time in table:
        columns["time"] = _as_numbers(table.given(data.time))
    for column in data.keep:
        if column in table:
            name = f"{column}_kept" if column in _OURS else column
            columns[name] = _as_numbers(table.given(column))
    return columns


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
