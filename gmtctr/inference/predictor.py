"""The public way to score with a run, and to tell it what has happened since."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from os import PathLike
from threading import Condition
from typing import Any, Self

import numpy as np
import pandas as pd

from gmtctr.data.row_columns import Columns
from gmtctr.errors import InputError
from gmtctr.inference.adding import Addition, add_many
from gmtctr.inference.ranking import Ranking, rank
from gmtctr.inference.recommending.recommender import Recommender
from gmtctr.inference.scorer import Scorer
from gmtctr.io.frames import as_frame
from gmtctr.live.writes import Added
from gmtctr.storage.mirror import run_at


class Predictor:
    """A finished run, ready to score rows and to take new events and entities.

    `visibility` and `delay` replace the run's own. `until` starts a rehearsal: the log ends before
    that time, and what is added stays in memory.

    `events` is a store to use in place of the run's own: an SQLite file or a `postgresql://` URL.
    `skew` is how far ahead of the clock an event may be dated. `device` is "cpu", which is the
    default, "cuda", "cuda:N" or "auto".

    Threads may share a predictor. A score sees all of an addition, or none of it. It can be sent
    to another process, which then opens the same run and the same store.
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
        self._scorer: Scorer | None = Scorer.for_requests(
            run_at(run).absolute(),
            until,
            visibility=visibility,
            delay=delay,
            events=events,
            skew=skew,
            device=device,
        )
        self._columns, self._closed = self._scorer.columns, False
        self._recommender = Recommender(self._scorer)
        self._calls, self._call_ended = 0, Condition()

    @property
    def columns(self) -> Columns:
        """What the log's columns are called, and which of them scoring and events need."""
        return self._columns

    def score(self, rows: pd.DataFrame) -> np.ndarray:
        """The click probability of each row. A row with no time follows the newest event."""
        with self._open() as scorer:
            return scorer.score_frame(as_frame(rows))[:, 0]

    def score_targets(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Like `score`, with the column `score`, and `score_NAME` for each further target."""
        with self._open() as scorer:
            scores = scorer.score_frame(rows := as_frame(rows))
            return pd.DataFrame(scores, rows.index, scorer.dataset.settings.score_columns())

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
        with self._open() as scorer:
            asked = Ranking(scorer.dataset.settings, user, items, context, top, weights, value)
            (ranked,) = rank(scorer, [asked])
        return _frame(ranked)

    def recommend(
        self,
        user: object,
        top: int = 10,
        context: Mapping[str, Any] | None = None,
        *,
        seen: bool = False,
        exclude: Iterable[object] | None = None,
        where: Mapping[str, Any] | None = None,
        weights: Mapping[str, float] | None = None,
        value: str | None = None,
        explain: bool = False,
    ) -> pd.DataFrame:
        """The `top` items of the whole catalogue, as `rank` gives them, in order of `utility`.

        It leaves out the items in `exclude`, and unless `seen`, those for which the user has a
        positive. `where` maps columns of the item table to the values to keep, or to a `min` and a
        `max`, and `value` names a column of numbers there.
        `explain` adds the columns `source` and `because`.
        """
        with self._open():
            wishes = self._recommender.wishes(
                top, seen=seen, exclude=exclude, where=where, weights=weights, value=value,
                explain=explain,
            )  # fmt: skip
            return _frame(self._recommender.recommend(user, context, wishes))

    def similar(
        self,
        item: object,
        top: int = 10,
        context: Mapping[str, Any] | None = None,
        *,
        exclude: Iterable[object] | None = None,
        where: Mapping[str, Any] | None = None,
    ) -> pd.DataFrame:
        """The `top` items that are most like this one, with their similarity as `score`.

        Of the `context`, only the time counts. An unknown item gives an empty list.
        """
        with self._open():
            wishes = self._recommender.wishes(top, exclude=exclude, where=where)
            return _frame(self._recommender.similar(item, context, wishes))

    def add_events(self, rows: pd.DataFrame, *, correct: bool = False) -> Added:
        """Add a DataFrame of log rows: all of them or none, and on disk when this returns.

        The versions of an event count once, and its labels only rise. With `correct`, these
        versions replace what is stored, and so may lower a label.
        """
        return self._add(Addition(as_frame(rows), correct), None)

    def add_entities(self, kind: str, rows: pd.DataFrame) -> Added:
        """Add a DataFrame to the table of "user", "item", another node type or a relation."""
        return self._add(Addition(as_frame(rows)), str(kind))

    def close(self) -> None:
        with self._call_ended:
            self._closed = True
            self._call_ended.wait_for(lambda: not self._calls)
            if self._scorer:
                self._scorer.close()
                del self._recommender
            self._scorer = None

    def __repr__(self) -> str:
        if not (scorer := self._scorer):
            return "<Predictor, closed>"
        trained = f"{scorer.setup.model.name} on {scorer.dataset.settings.name}"
        needs = ", ".join(self._columns.scoring)
        return f"<Predictor of {scorer.run.folder}: {trained}, scoring {needs}>"

    def __reduce__(self) -> tuple[Any, ...]:
        with self._open() as scorer:
            if scorer.feed.is_rehearsal:
                raise InputError("With until=, events are in memory, and cannot be sent along.")
            options = {k: v for k, v in scorer.arguments.items() if k not in ("folder", "encoding")}
            return partial(type(self), **options), (scorer.arguments["folder"],)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @contextmanager
    def _open(self) -> Iterator[Scorer]:
        """Goes around each call, so that `close` can wait for it."""
        with self._call_ended:
            if self._closed or not (scorer := self._scorer):
                raise InputError("This Predictor is closed.")
            self._calls += 1
        try:
            yield scorer
        finally:
            with self._call_ended:
                self._calls -= 1
                self._call_ended.notify_all()

    def _add(self, request: Addition, kind: str | None) -> Added:
        with self._open() as scorer:
            (result,) = add_many(scorer, [request], kind)
        if isinstance(result, InputError):
            raise result
        return result


def _frame(columns: dict[str, Any]) -> pd.DataFrame:
    """The names are set apart, since making an index of them takes longer than all the rest."""
    columns = columns | {"item": pd.Series(np.array(columns["item"], object), dtype=object)}
    frame = pd.DataFrame(dict(enumerate(columns.values())), copy=False)
    frame.columns = _names(*columns).copy(deep=True)
    return frame


@cache
def _names(*names: str) -> pd.Index:
    return pd.Index(names)
