"""An item's impressions, click rate and share of all clicks, over windows of time.

The windows end at the row's horizon, or where events stopped coming. Their lengths follow the pace
of the log. A log with no times has one window, which is all that the row may see. A late click
counts when it arrives.
"""

from functools import partial

import numpy as np

from gmtctr.compiled import kernel
from gmtctr.data.times import EARLIEST
from gmtctr.features.block import NO_COLUMNS, ROW_BLOCKS, Block, Source, Subjects, declare, seen_of
from gmtctr.features.taste import RATE_PRIOR
from gmtctr.graph.store.history import (
    count_since,
    end_of_news,
    log_count_since,
    scaled_count,
    sum_since,
)
from gmtctr.graph.store.signals import Signals

WINDOWS = (0.35, 0.5, 0.65, 0.8)  # as places on the scale of `Source.duration`


@declare(ROW_BLOCKS)
def trend(source: Source) -> Block:
    if source.side == 0:
        return NO_COLUMNS
    places = WINDOWS if source.dataset.settings.timed else WINDOWS[:1]
    lengths = np.ceil([source.duration(place) for place in places]).astype(np.int64)
    signals = Signals(source.dataset)
    groups = {
        group: [f"trend{k}.{group}" for k in range(len(lengths))]
        for group in ("count", "rate", "share")
    }
    fill = partial(
        _fill,
        lengths,
        np.zeros(len(lengths)),
        signals.centre[0],
        signals.spread[0],
        source.dataset.codecs.pause,
    )
    return Block(fill, **groups)


@kernel
def _fill(
    lengths: np.ndarray, all_clicks: np.ndarray, centre: float, spread: float, pause: int,
    subjects: Subjects, out: np.ndarray, count: int, rate: int, share: int,
) -> None:  # fmt: skip
    """`all_clicks` keeps the log's expected clicks in each window while the horizon is the same."""
    history, end = subjects.history, 0
    for k, line in enumerate(out):
        seen = seen_of(subjects, k)
        if moved := k == 0 or seen.horizon != seen_of(subjects, k - 1).horizon:
            end = end_of_news(history, seen.horizon, pause)
        for w, length in enumerate(lengths):
            since = end - length if length else EARLIEST
            shown, total = count_since(history, seen, since), sum_since(history, seen, since, 0)
            clicks = np.rint(total * spread + shown * centre)
            if moved:
                all_clicks[w] = log_count_since(history, seen.horizon, since) * centre
            line[count + w] = scaled_count(shown) - 1
            line[rate + w] = np.arcsinh(2 * total / (shown + RATE_PRIOR))
            line[share + w] = np.log((clicks + 0.5) / (all_clicks[w] + RATE_PRIOR)) / 3 + 2
