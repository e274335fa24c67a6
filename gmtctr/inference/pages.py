"""The pages of new rows, for a model that scores each row beside the others of its page."""

import logging
from dataclasses import replace

import numpy as np

from gmtctr.batches.pages import Pages
from gmtctr.data.dataset import TRAIN, Dataset, Impressions
from gmtctr.data.new_rows import read_ids
from gmtctr.data.pages import LARGEST_PAGE
from gmtctr.errors import InputError
from gmtctr.io.table import Table, is_empty

log = logging.getLogger(__name__)

_SAMPLE = 200_000  # of the latest training rows, whose pages give the usual sizes


class PageFinder:
    def __init__(self, dataset: Dataset) -> None:
        self._dataset, self._warned = dataset, False
        sizes = Pages.of(dataset.log, dataset.log.rows_of(TRAIN)[-_SAMPLE:]).sizes
        self._least, self._most = np.quantile(sizes, [0.01, 0.99], method="nearest").tolist()

    def __call__(self, rows: Impressions, table: Table | None) -> Impressions:
        """The rows with their pages. Without a page column, one user at one time makes a page."""
        if table is None:
            rows = replace(rows, page=np.zeros(len(rows), np.int64))
        elif rows.page is None:
            ids = read_ids(table, self._dataset, "user")  # since all new users share one node
            user = np.where(
                is_empty(ids), -1 - np.arange(len(ids)), ids.dictionary_encode().indices
            )
            page = np.unique(np.c_[user, rows.time], axis=0, return_inverse=True)[1]
            rows = replace(rows, page=page.ravel())
        if len(rows):
            self._check(Pages.of(rows, np.arange(len(rows))).sizes)
        return rows

    def _check(self, sizes: np.ndarray) -> None:
        if sizes.max() > LARGEST_PAGE:
            raise InputError(
                f"A page has {sizes.max():,} rows, and this model reads at most {LARGEST_PAGE:,}. "
                "Give each row its page, or use a model such as gmt, which takes any number."
            )
        size = np.median(sizes)
        if not self._warned and not self._least / 2 < size < 2 * self._most:
            self._warned = True
            log.warning(
                f"This model was trained on pages of {self._least} to {self._most} rows, and is "
                f"given a page of {size:g}. Its scores may be poor there."
            )
