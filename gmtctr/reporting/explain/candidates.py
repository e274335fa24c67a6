"""Rows to be explained, each with the rows that the model has to read beside it."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from gmtctr.batches.loader import in_batches
from gmtctr.batches.pages import Pages, page_offsets
from gmtctr.data.arrays import FieldArrays
from gmtctr.data.dataset import Impressions


class ExplainedRows:
    """Ascending `rows` of a table. Unless they are `paged`, each is a page of its own."""

    def __init__(self, table: Impressions, rows: np.ndarray, paged: bool) -> None:
        self.table, self.rows = table, rows
        self._pages = Pages.of(table, rows) if paged else None
        self._places = np.argsort(self._pages.rows) if self._pages else None

    def page_of(self, row: int) -> np.ndarray:
        if self._pages is None or self._places is None:
            return np.array([row])
        place = self._places[np.searchsorted(self.rows, row)]
        return self._pages.rows_of(np.searchsorted(self._pages.offsets, [place], "right") - 1)

    def sample(self, size: int) -> np.ndarray:
        """A seeded sample of whole pages, of about `size` rows."""
        random = np.random.default_rng(0)
        if len(self.rows) <= size:
            return self.rows
        if self._pages is None:
            return random.choice(self.rows, size, replace=False)
        order = random.permutation(len(self._pages.sizes))
        enough = np.searchsorted(np.cumsum(self._pages.sizes[order]), size) + 1
        return np.sort(self._pages.rows_of(order[:enough]))

    def in_batches(self, rows: np.ndarray, size: int) -> list[np.ndarray]:
        """`rows` make up whole pages, and so does each batch."""
        return (
            Pages.of(self.table, rows).in_batches(size) if self._pages else in_batches(rows, size)
        )


def pages_together(
    rows: Sequence[tuple[ExplainedRows, int]],
) -> tuple[Impressions, np.ndarray, np.ndarray]:
    """The pages of these rows as one table; where each page starts; and where each row is."""
    pages = [(among.table, among.page_of(row)) for among, row in rows]
    page = np.repeat(np.arange(len(pages)), [len(at) for _, at in pages])
    columns = {
        name: np.concatenate([getattr(table, name)[at] for table, at in pages])
        for name in ("time", "user", "item", "as_of")
    }
    context = reduce(FieldArrays.followed_by, (table.context.take(at) for table, at in pages))
    id_codes = {
        role: np.concatenate(
            [t.id_codes[role][at] if role in t.id_codes else 0 * at for t, at in pages]
        )
        for role in {role for table, _ in pages for role in table.id_codes}
    }
    as_of, offsets = columns.pop("as_of"), page_offsets(page)
    within = [np.argmax(at == row) for (_, at), (_, row) in zip(pages, rows, strict=True)]
    together = Impressions(
        **columns, context=context, id_codes=id_codes, page=page, page_time=as_of
    )
    return together, offsets, offsets[:-1] + within
