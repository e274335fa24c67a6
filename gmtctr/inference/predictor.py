"""The public way to score with a run, and to tell it what has happened since."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from os import PathLike
from pathlib import Path
from threading import Condition
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from duckdb import DuckDBPyConnection as Connection

from gmtctr.data.schema import DataSettings
from gmtctr.data.times import SECOND
from gmtctr.errors import InputError
from gmtctr.inference.gathering import add_frames
from gmtctr.inference.ranking import RankRequest, weights_of
from gmtctr.inference.scorer import Scorer
from gmtctr.io.frames import Records, cell_table, frame_table, names_read
from gmtctr.io.names import plain_name
from gmtctr.io.table import Origin
from gmtctr.live.changes import Change, Columns, columns_of, scoring_columns
from gmtctr.live.collector import no_full_collections
from gmtctr.live.store.ledger import Added
from gmtctr.runs.mapped import MappedFiles


class Predictor:
    """A finished run, ready to score rows and to take new events and entities.

    `visibility` and `delay` replace the run's own. `until` starts a rehearsal: the log ends before
    that time, and what is added stays in memory, apart from the run's journal.

    `events` is a store to use in place of the journal: an SQLite file or a `postgresql://` URL.
    `skew` is how far ahead of the clock an event may be dated. `device` is "cpu", which is the
    default, "cuda", "cuda:N" or "auto".

    Threads may share a predictor. A score sees all of an addition, or none of it.
    """

    def __init__(
        self,
        run: str | PathLike[str],
        *,
        visibility: str | None = None,
        delay: str | None = None,
        until: object = None,
        events: str | PathLike[str] | None = None,
        skew: str | None = None,
        device: str | None = None,
    ) -> None:
        with ExitStack() as stack:
            folder = Path(run).expanduser().absolute()
            scorer = Scorer(
                folder,
                visibility,
                delay,
                events=events,
                skew=skew,
                create=until is None,
                device=device,
            )
            self._scorer = stack.enter_context(closing(scorer))
            if until is not None:
                scorer.rehearse(until)
            with scorer.follower.state() as state, scorer.feed.reader.connection():
                scorer.model_on(state)  # so that a damaged run is refused here
            self._resources = stack.pop_all()
        self._data, self._closed = scorer.dataset.settings, False
        self._calls, self._call_ended = 0, Condition()
        self._columns, self._names = columns_of(self._data), self._data.score_columns()
        needed, others = scoring_columns(self._data)
        self._to_score = needed, [*others, *filter(None, [self._data.page, self._data.event])]
        self._to_rank = needed, others

    @property
    def columns(self) -> Columns:
        """What the log's columns are called, and which of them scoring and events need."""
        return self._columns

    def score(self, rows: pd.DataFrame) -> np.ndarray:
        """The click probability of each row. A row with no time follows the newest event."""
        return self._score(rows)[:, 0]

    def score_targets(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Like `score`, with the column `score`, and `score_NAME` for each further target."""
        return pd.DataFrame(self._score(rows), rows.index, self._names)

    def rank(
        self,
        user: object,
        items: Iterable[object],
        context: Mapping[str, Any] | None = None,
        top: int | None = None,
        *,
        weights: Mapping[str, float] | None = None,
        value: str | None = None,
    ) -> pd.DataFrame:
        """The `top` items for a user, best first, as columns `item`, `score` and any `score_NAME`.

        `context` gives all the items their context columns, and may give their time. An item may
        instead be a mapping with its own, such as `{"item": "v3", "price": 4.5}`.

        With `weights` or `value`, the order is that of a further column, `utility`: the weighted
        sum of the targets' scores, times the number that each item has under the key `value`.
        """
        ranked = ranked_columns(self, user, items, context, top, weights, value)
        return pd.DataFrame(ranked | {"item": pd.Series(ranked["item"], dtype=object)})

    def add_events(self, rows: pd.DataFrame) -> Added:
        """Add log rows: all of them or none, and on disk when this returns.

        A row with the `event_id` of an earlier one counts once, with the latest label and outcomes.
        """
        return self._add(rows, None)

    def add_entities(self, kind: str, rows: pd.DataFrame) -> Added:
        """Likewise add rows to the table of "user", "item", another node type or a relation."""
        return self._add(rows, str(kind))

    def close(self) -> None:
        with self._call_ended:
            was_closed, self._closed = self._closed, True
            self._call_ended.wait_for(lambda: not self._calls)
            if not was_closed:
                self._resources.close()
                del self._scorer

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @contextmanager
    def _open(self) -> Iterator[Scorer]:
        """Goes around each call, so that `close` can wait for it."""
        with self._call_ended:
            if self._closed:
                raise InputError("This Predictor is closed.")
            self._calls += 1
        try:
            yield self._scorer
        finally:
            with self._call_ended:
                self._calls -= 1
                self._call_ended.notify_all()

    @contextmanager
    def _scoring(self) -> Iterator[Connection]:
        with self._open() as scorer, scorer.feed.reader.connection() as sql:
            scorer.mapped.check(quickly=scorer.follower.in_background)
            scorer.follower.refresh()
            yield sql

    def _score(self, rows: pd.DataFrame) -> np.ndarray:
        with self._scoring() as sql:
            table = frame_table(sql, rows, self._data.derive, *self._to_score)
            # Rows that have a label are from the past.
            if {*map(plain_name, self.columns.labels)} & {plain_name(str(n)) for n in rows.columns}:
                self._scorer.warn_if_untimed(table)
            return self._scorer.score(table)

    def _add(self, rows: pd.DataFrame, kind: str | None) -> Added:
        (result,) = add_many(self, [rows], kind)
        if isinstance(result, InputError):
            raise result
        return result


# The rest is for the server, and is not public.


class Status(NamedTuple):
    run_id: str
    store_error: str | None  # why the store or the journal could not be read, the last time
    lag_events: int  # stored changes that scores do not see yet
    newest_time: float | None  # of an event, in seconds since 1970; None if times are not dates


def ranked_columns(
    predictor: Predictor,
    user: object,
    items: Iterable[object],
    context: Mapping[str, Any] | None,
    top: int | None,
    weights: Mapping[str, float] | None,
    value: str | None,
) -> dict[str, Any]:
    """The columns of `Predictor.rank`: a list of items, and arrays."""
    if top is not None and not (pd.api.types.is_integer(top) and top > 0):
        raise InputError("top must be a whole number, from 1 up.")
    data, (needed, others) = predictor._data, predictor._to_rank
    request = RankRequest(data, user, items, {} if context is None else context)
    mix = weights_of(weights, data.target_names)
    values = 1 if value is None else request.values(str(value))
    columns = request.columns(names_read([*needed, *others], data.derive))
    origin = Origin("context and items", len(request.ids))
    with predictor._scoring() as sql:
        table = cell_table(sql, origin, columns, data.derive, needed, others)
        scores = predictor._scorer.score(table, one_page=True)
    utility = scores @ mix * values
    best = np.argsort(-utility, kind="stable")[:top]
    ranked: dict[str, Any] = {"item": [request.ids[k] for k in best.tolist()]}
    ranked |= dict(zip(predictor._names, scores[best].T, strict=True))
    if weights is not None or value is not None:
        ranked["utility"] = utility[best]
    return ranked


def mapped_files_of(predictor: Predictor) -> MappedFiles:
    return predictor._scorer.mapped


def data_settings_of(predictor: Predictor) -> DataSettings:
    return predictor._data


def watch(predictor: Predictor, listener: Callable[[Sequence[Change], int], None]) -> None:
    """From now on, the `listener` hears of each change, as `Follower.listener` describes."""
    predictor._scorer.follower.listener = listener


def status_of(predictor: Predictor) -> Status:
    """As of the last `follow` or score. It waits for nothing."""
    with predictor._open() as scorer:
        follower, clock = scorer.follower, scorer.dataset.clock
        dated = clock and not clock.is_ticks and scorer.dataset.settings.timed
        newest = follower.newest / SECOND if dated and follower.newest is not None else None
        return Status(scorer.run.id, follower.error, follower.lag, newest)


def unknowns_of(predictor: Predictor) -> dict[str, int]:
    """How many "rows" it has scored, and how many of them had an unknown "user" or "item"."""
    with predictor._open() as scorer:
        return {name: scorer.unknowns.totals[name] for name in ("rows", "user", "item")}


def follow(predictor: Predictor) -> None:
    """Apply what others have written, and merge if that is due. It raises no StoreError.

    A call can take long, but holds up scoring only for a bounded number of changes. From the first
    call on, a score catches up on few changes, and leaves many to the next call. An addition
    is then left to the next call or score too, if it is small.
    """
    with predictor._open() as scorer:
        scorer.follower.in_background = True
        scorer.follower.keep_up()
        if scorer.merge_if_due():
            scorer.follower.keep_up()


def add_many(
    predictor: Predictor, frames: Sequence[pd.DataFrame | Records], kind: str | None = None
) -> list[Added | InputError]:
    """Like `add_events` or `add_entities` for each frame, with one commit. Raises StoreError."""
    with predictor._open() as scorer, no_full_collections():
        scorer.mapped.check(quickly=scorer.follower.in_background)
        results = add_frames(scorer, frames, kind)
        if not scorer.follower.in_background and scorer.merge_if_due():
            scorer.follower.keep_up()
        return results
