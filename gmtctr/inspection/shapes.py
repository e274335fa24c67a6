"""Drafts the query for a file whose lines each hold several rows of the log."""

import json
from collections.abc import Sequence
from contextlib import suppress

from gmtctr.data.schema import ITEM
from gmtctr.inspection import roles
from gmtctr.inspection.draft import GuessedConfig
from gmtctr.io.cells import LIST_MARK, matches
from gmtctr.io.table import Table

_ADJACENCY = (
    "SELECT ids[1] AS user, unnest(ids[2:]) AS item "
    "FROM (SELECT regexp_split_to_array(trim(line), ' +') AS ids FROM log)"
)


def guess_query(table: Table, wanted: Sequence[str], draft: GuessedConfig) -> None:
    """`wanted` are the columns that the user has named."""
    if len(table.columns) == 1 and draft.values.get("label", "") is None:
        lines = table.text(table.columns[0])
        if " " in table.columns[0] and matches(lines, r"^\S+ +\S").mean() > 0.5:
            draft.values["columns"] = ["line"]
            draft.guess("query", _ADJACENCY, "Guessed: each line is a user, and then their items.")
    has_item = draft.values.get(ITEM) or roles.find_root(table.columns, ITEM)
    for column in table.columns:
        named = any(name.startswith(f"{column}.") and name not in table for name in wanted)
        if (named or not has_item) and (keys := _keys_of_objects(table, column)):
            quoted = _quoted(column)
            names = {_quoted(key, "'"): _quoted(f"{column}.{key}") for key in keys}
            fields = (f"entry::JSON ->> {key} AS {name}" for key, name in names.items())
            query = (
                f"SELECT * EXCLUDE ({quoted}, entry), {', '.join(fields)} "
                f"FROM (SELECT *, unnest({quoted}) AS entry FROM log)"
            )
            draft.guess("query", query, f"Guessed: each entry of '{column}' is a line of the log.")


def _keys_of_objects(table: Table, column: str) -> list[str]:
    """The keys in the first cells of a column that holds lists of objects."""
    cells = table.text(column)[:100].to_pylist()
    with suppress(ValueError, TypeError):
        if any(LIST_MARK in cell for cell in cells):
            entries = (json.loads(text) for cell in cells if cell for text in cell.split(LIST_MARK))
            return list(dict.fromkeys(key for entry in entries for key in {**entry}))
    return []


def _quoted(name: str, mark: str = '"') -> str:
    return mark + name.replace(mark, 2 * mark) + mark
