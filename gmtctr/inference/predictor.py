"""The public way to score with a run, and to tell it what has happened since."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from os import PathLike
from pathlib import Path
from threading import Lock
from typing import Any, Self

import numpy as np
import pandas as pd

from gmtctr.errors import InputError
from gmtctr.inference.ranking import RankRequest, weights_of
from gmtctr.inference.scorer import Scorer
from gmtctr.io.frames import cell_table, frame_table, source_of
from gmtctr.io.names import plain_name
from gmtctr.io.reader import open_reader
from gmtctr.io.table import Origin
from gmtctr.live.changes import Columns, columns_of, scoring_columns
from gmtctr.live.journal import Added
from gmtctr.runs.mapped import MappedFiles


class Predictor:
    """A finished run, ready to score rows and to take new events and entities.

    `visibility` and `delay` replace the run's own. `until` starts a rehearsal: the log ends before
    that time, and what is added stays in memory, apart from the run's journal.

    Threads may share a predictor. A score sees all of an addition, or none of it.
    """

    def __init__(
        self,
        run: str | PathLike[str],
        *,
        visibility: str | None = None,
        delay: str | None = None,
        until: object = None,
    ) -> None:
        with ExitStack() as stack:
            folder = Path(run).expanduser().absolute()
            self._scorer = scorer = stack.enter_context(closing(Scorer(folder, visibility, delay)))
            if until is not None:
                scorer.rehearse(until)
            scorer.model_on(scorer.catch_up())  # so that a damaged run is refused here
            self._sql = stack.enter_context(open_reader({})).connection
            self._sql.execute("SET threads = 1")  # quicker, for a few rows
            self._resources = stack.pop_all()
        self._data, self._lock, self._closed = scorer.dataset.settings, Lock(), False
        self._columns, self._names = columns_of(self._data), self._data.score_columns()
        needed, others = scoring_columns(self._data)
        self._to_score, self._to_rank = (
            (needed, [*others, *filter(None, [self._data.page, self._data.event])]),
            (needed, others),
        )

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
        if top is not None and not (pd.api.types.is_integer(top) and top > 0):
            raise InputError("top must be a whole number, from 1 up.")
        data, (needed, others) = self._data, self._to_rank
        request = RankRequest(data, user, items, {} if context is None else context)
        mix = weights_of(weights, data.target_names)
        values = 1 if value is None else request.values(str(value))
        read = [name for own in (*needed, *others) for name in (own, source_of(own, data.derive))]
        columns = request.columns(list(map(plain_name, read)))
        origin = Origin("context and items", len(request.ids))
        with self._locked():
            table = cell_table(self._sql, origin, columns, data.derive, needed, others)
            scores = self._scorer.score(table, one_page=True)
        utility = scores @ mix * values
        best = np.argsort(-utility, kind="stable")[:top]
        ranked: dict[str, Any] = {"item": pd.Series([request.ids[k] for k in best], dtype=object)}
        ranked |= dict(zip(self._names, scores[best].T, strict=True))
        if weights is not None or value is not None:
            ranked["utility"] = utility[best]
        return pd.DataFrame(ranked)

    def add_events(self, rows: pd.DataFrame) -> Added:
        """Add log rows: all of them or none, and on disk when this returns.

        A row with the `event_id` of an earlier one counts once, with the latest label and outcomes.
        """
        return self._add(rows, None)

    def add_entities(self, kind: str, rows: pd.DataFrame) -> Added:
        """Likewise add rows to the table of "user", of "item", or of another node type."""
        return self._add(rows, str(kind))

    def close(self) -> None:
        with self._lock:
            if not self._closed:
                self._closed = True
                self._resources.close()
                del self._scorer

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with self._lock:
            if self._closed:
                raise InputError("This Predictor is closed.")
            self._scorer.mapped.check()
            yield

    def _score(self, rows: pd.DataFrame) -> np.ndarray:
        with self._locked():
            table = frame_table(self._sql, rows, self._data.derive, *self._to_score)
            # Rows that have a label are from the past.
            if {*map(plain_name, self.columns.labels)} & {plain_name(str(n)) for n in rows.columns}:
                self._scorer.warn_if_untimed(table)
            return self._scorer.score(table)

    def _add(self, rows: pd.DataFrame, kind: str | None) -> Added:
        with self._locked():
            scorer, derive = self._scorer, self._data.derive
            table = frame_table(self._sql, rows, derive, *scorer.columns_to_add(kind))
            result = scorer.add(table, kind)
            if not scorer.merge_is_due():
                scorer.catch_up()
                return result
        scorer.merge()
        return result


def mapped_files_of(predictor: Predictor) -> MappedFiles:
    """For the server, which checks them without waiting for the predictor's lock."""
    return predictor._scorer.mapped
