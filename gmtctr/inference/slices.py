"""Divides a large batch, so that a server can score other requests between its slices."""

import numpy as np
import pandas as pd

from gmtctr.data.new_rows import impressions_of
from gmtctr.inference.predictor import Predictor
from gmtctr.io.frames import frame_table


def slices_of(predictor: Predictor, rows: pd.DataFrame, size: int) -> list[np.ndarray]:
    """The places of about `size` rows at a time. The rows of a page stay together, in order."""
    page, data = np.arange(len(rows)), predictor._data
    with predictor._open() as scorer:
        if data.page or scorer.setup.reads().page:
            with predictor._scoring() as sql, scorer.follower.state() as state:
                table = frame_table(sql, rows, data.derive, *predictor._to_score)
                table = table.take(shown := scorer.are_impressions(table))
                read = impressions_of(table, state.dataset, newest=state.newest)
                if (found := scorer.paged(read, table).page) is not None:
                    page[shown] = -1 - found
    order = np.argsort(page, kind="stable")
    starts = np.flatnonzero(np.diff(page[order], prepend=len(rows)))
    cuts = starts[np.diff(starts // size, prepend=0) > 0]
    return [np.sort(own) for own in np.split(order, cuts)]
