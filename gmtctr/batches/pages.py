"""Keeps the rows of a page together in a batch."""

from typing import NamedTuple, Self

import numpy as np

from gmtctr.data.dataset import NOBODY, Impressions


def page_keys(table: Impressions, rows: np.ndarray) -> tuple[np.ndarray, ...]:
    """Columns in which the rows of one page agree.

    Without a page column, a page is what one user was shown at one time.
    """
    if table.page is not None:
        return (table.page[rows],)
    return table.time[rows], np.where(table.user[rows] == NOBODY, -1 - rows, table.user[rows])


def page_offsets(*keys: np.ndarray) -> np.ndarray:
    """Where each run of rows with equal keys starts, and then the number of rows."""
    changes = np.any([key[1:] != key[:-1] for key in keys], axis=0)
    return np.flatnonzero(np.concatenate([[True], changes, [True]])[: len(keys[0]) + 1])


class Pages(NamedTuple):
    """Some rows of a table, page after page."""

    rows: np.ndarray
    offsets: np.ndarray  # (pages + 1,), into `rows`

    @classmethod
    def of(cls, table: Impressions, rows: np.ndarray) -> Self:
        rows = rows[np.lexsort(page_keys(table, rows)[::-1])]
        return cls(rows, page_offsets(*page_keys(table, rows)))

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.offsets)

    def rows_of(self, pages: np.ndarray) -> np.ndarray:
        parts = [self.rows[self.offsets[page] : self.offsets[page + 1]] for page in pages]
        return np.concatenate([self.rows[:0], *parts])

    def in_batches(self, size: int) -> list[np.ndarray]:
        """Whole pages, about `size` rows at a time."""
        cuts = self.offsets[np.searchsorted(self.offsets, np.arange(size, len(self.rows), size))]
        return [part for part in np.split(self.rows, cuts) if len(part)]
