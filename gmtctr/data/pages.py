"""Pages, which are the rows that one request showed; and the weights of rows."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
import pyarrow as pa

from gmtctr.data.codecs.ids import IdCodec
from gmtctr.data.codecs.numbers import NumberCodec
from gmtctr.io.cells import by_value, is_empty
from gmtctr.io.chunks import Arrays, each_chunk, in_chunks, joined, numbered, spans, taken
from gmtctr.io.sorting import in_order
from gmtctr.io.table import Table

LARGEST_PAGE = 1000  # rows
_HASH_KEYS = {"high": "gmtctr page high", "low": "gmtctr page low."}  # 16 bytes each


def read_pages(table: Table, column: str, user: np.ndarray | None) -> np.ndarray:
    """Each row's page, numbered from 0. A row with no value there is a page of its own.

    A log may have more pages than memory can hold as text, so they are sorted by a 128-bit hash.
    """

    def hashed(text: pa.Array, row: np.ndarray) -> Arrays:
        keys = {name: _hashes(text, key) for name, key in _HASH_KEYS.items()}
        return keys | {"low": np.where(is_empty(text), row, keys["low"]), "row": row}

    if not len(table):
        return np.zeros(0, np.int64)
    rows = each_chunk(hashed, IdCodec().decode(table, column), numbered(len(table)))
    numbers = _numbered(in_order(rows, "high", "low"))
    page = joined(piece["page"] for piece in in_order(numbers, "row"))
    if user is not None and (shared := varies_in_page(page, user)).any():
        table.refuse(
            shared,
            column,
            "a page that is shown to more than one user. data.page must name one request. If the "
            "column counts a user's pages, join it to the user with data.query.",
        )
    return page


def _hashes(text: pa.Array, key: str) -> np.ndarray:
    def of_distinct(values: pa.Array) -> np.ndarray:
        objects = values.to_numpy(zero_copy_only=False)
        return pd.util.hash_array(objects, hash_key=key, categorize=False).view(np.int64)

    return by_value(of_distinct, text)


def _numbered(pieces: Iterable[Arrays]) -> Iterator[Arrays]:
    """For rows in order of their hashes: the number of each row's hash among the distinct ones."""
    last, count = None, 0
    for piece in pieces:
        high, low = piece["high"], piece["low"]
        new = np.r_[(high[0], low[0]) != last, (high[1:] != high[:-1]) | (low[1:] != low[:-1])]
        yield {"row": piece["row"], "page": count + np.cumsum(new) - 1}
        last, count = (high[-1], low[-1]), count + int(new.sum())


def over_page(extreme: np.ufunc, page: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each row, the `np.minimum` or the `np.maximum` of `values` over its page."""
    found = np.empty(page.max(initial=-1) + 1, values.dtype)
    for span in spans(len(page)):
        found[page[span]] = values[span]
    for span in spans(len(page)):
        extreme.at(found, page[span], values[span])
    return taken(found, page)


def varies_in_page(page: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Which rows are on a page whose rows do not all have the same value."""
    least, most = (over_page(extreme, page, values) for extreme in (np.minimum, np.maximum))
    return in_chunks(np.not_equal, least, most)


def check_page_sizes(table: Table, column: str, page: np.ndarray, rows_each: int = 1) -> None:
    """Refuse a page past the limit. Each row of the table becomes `rows_each` rows of its page."""
    sizes = np.zeros(page.max(initial=-1) + 1, np.int32)
    for span in spans(len(page)):
        np.add.at(sizes, page[span], np.int32(1))
    if (large := sizes > LARGEST_PAGE // rows_each).any():
        remedy = "data.page must name one request, not a session or a kind of page."
        if rows_each > 1:
            remedy += " Sampled negatives count too: see data.negatives.per_positive."
        problem = f"a page of more than {LARGEST_PAGE:,} rows. {remedy}"
        table.refuse(taken(large, page), column, problem)


def read_weights(
    table: Table, column: str, codec: NumberCodec, of_edges: bool = False
) -> np.ndarray:
    weights = codec.parse(table, column) if of_edges else codec.decode(table, column)
    if (bad := ~(weights >= 0) | (weights > np.finfo(np.float32).max)).any():
        name, drop = ("an edge's weight", "a query") if of_edges else ("data.weight", "data.drop")
        remedy = f"Mend those rows, or leave them out with {drop}."
        table.refuse(bad, column, f"but {name} must be a number from 0 up. {remedy}")
    return in_chunks(lambda part: part.astype(np.float32), weights)
