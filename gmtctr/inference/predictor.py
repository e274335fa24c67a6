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
from gmtctr.inference.scorer import Scorer
from gmtctr.io.frames import Shared, cell_table, frame_table
from gmtctr.io.names import plain_name
from gmtctr.io.reader import open_reader
from gmtctr.io.table import Origin
from gmtctr.live.changes import Columns, columns_of, scoring_columns
from gmtctr.live.journal import Added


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
        self._to_score, self._columns = scoring_columns(self._data), columns_of(self._data)

    @property
    def columns(self) -> Columns:
        """What the log's columns are called, and which of them scoring and events need."""
        return self._columns

    def score(self, rows: pd.DataFrame) -> np.ndarray:
        """The click probability of each row. A row with no time follows the newest event."""
        with self._locked():
            table = frame_table(self._sql, rows, self._data.derive, *self._to_score)
            # Rows that have a label are from the past.
            if plain_name(self.columns.label or "") in (plain_name(str(n)) for n in rows.columns):
                self._scorer.warn_if_untimed(table)
            return self._scorer.score(table)

    def rank(
        self,
        user: object,
        items: Iterable[object],
        context: Mapping[str, Any] | None = None,
        top: int | None = None,
    ) -> pd.DataFrame:
        """The `top` items for a user, best first, as columns `item` and `score`.

        `context` gives all the items their context columns, and may give their time.
        """
        data, context = self._data, {} if context is None else context
        if not (data.user and data.item):
            raise InputError("Ranking needs a run with data.user and data.item.")
        if isinstance(items, str | bytes | pd.DataFrame) or not isinstance(items, Iterable):
            raise InputError("items must be a list of IDs.")
        if top is not None and not (pd.api.types.is_integer(top) and top > 0):
            raise InputError("top must be a whole number, from 1 up.")
        context = context.to_dict() if isinstance(context, pd.Series) else context
        if not isinstance(context, Mapping):
            raise InputError("context must map column names to values.")
        for name in context:
            if plain_name(str(name)) in map(plain_name, data.roots.values()):
                raise InputError(f"context has '{name}', which user and items give. Leave it out.")
        items = list(items)
        shared = [(name, Shared(cell)) for name, cell in [*context.items(), (data.user, user)]]
        columns, origin = [*shared, (data.item, items)], Origin("context and items", len(items))
        with self._locked():
            scores = self._scorer.score(
                cell_table(self._sql, origin, columns, data.derive, *self._to_score)
            )
        best = np.argsort(-scores, kind="stable")[:top]
        ranked = pd.Series([items[k] for k in best], dtype=object)
        return pd.DataFrame({"item": ranked, "score": scores[best]})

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
            yield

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
