"""One run, and the threads that call its predictor while the event loop goes on answering."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from threading import Event, Thread
from typing import TypeVar

import numpy as np
import pandas as pd

from gmtctr.errors import InputError, StoreError
from gmtctr.inference.predictor import (
    Predictor,
    add_many,
    data_settings_of,
    follow,
    mapped_files_of,
    ranked_columns,
    status_of,
    unknowns_of,
    watch,
)
from gmtctr.inference.slices import slices_of
from gmtctr.io.frames import Records
from gmtctr.io.names import plain_name
from gmtctr.live.store.ledger import Added
from gmtctr.runs.mapped import OverwrittenError
from gmtctr.serving.commits import Commits
from gmtctr.serving.feedback import Feedback
from gmtctr.serving.messages import Candidates
from gmtctr.serving.monitor import Monitor
from gmtctr.serving.warming import release_free_memory, warm_up

log = logging.getLogger(__name__)

Result = TypeVar("Result")
SLICE_ROWS = 128  # of a batch, after which a waiting ranking has its turn
_PAUSE = 0.1  # seconds between looks at the store; twice that unless this worker writes


class Service:
    def __init__(self, predictor: Predictor, folder: Path, monitor: Monitor) -> None:
        self.predictor, self.folder, self._monitor = predictor, folder, monitor
        self.run_id, self.warm = status_of(predictor).run_id, Event()
        self.requests = 0  # under way; the gate counts them
        data = data_settings_of(predictor)
        self.score_names = list(data.score_columns())
        self._feedback = Feedback(data.all_targets[0], monitor)
        self._scoring = ThreadPoolExecutor(1)
        self._updating = ThreadPoolExecutor(2)  # so that entities do not wait behind events
        self._following, self._closing = Thread(target=self._follow, daemon=True), Event()
        self._written = Event()
        self._one_batch = asyncio.Lock()
        self._commits = Commits(self._write)

    def warm_up(self) -> Future[None]:
        def rehearse() -> None:
            warm_up(self.predictor)
            release_free_memory()
            self._unknowns = unknowns_of(self.predictor)
            watch(self.predictor, self._feedback.note_events)
            self._following.start()
            self.warm.set()

        return self._scoring.submit(rehearse)

    def close(self) -> None:
        for threads in (self._scoring, self._updating):
            threads.shutdown(cancel_futures=True)
        self._closing.set()
        if self._following.is_alive():
            self._following.join()
        self.predictor.close()

    async def rank(self, asked: Candidates) -> dict[str, list[object]]:
        """The columns of the ranking."""

        def work() -> dict[str, list[object]]:
            given = asked.user, asked.items, asked.context, asked.top
            ranked = ranked_columns(self.predictor, *given, asked.weights, asked.value)
            items, scores = ranked.pop("item"), ranked["score"]
            self._feedback.note_scores([asked.user] * len(items), items, scores)
            self._note(scores, len(asked.items))
            return {"item": items} | {name: cells.tolist() for name, cells in ranked.items()}

        return await self._in_turn(work)

    async def score(self, rows: pd.DataFrame) -> pd.DataFrame:
        if len(rows) <= SLICE_ROWS:
            return await self._in_turn(self._score, rows)
        async with self._one_batch:  # so that a ranking waits for one slice at most
            try:
                slices = await self._in_turn(slices_of, self.predictor, rows, SLICE_ROWS)
                parts = [await self._in_turn(self._score, rows.take(own)) for own in slices]
            except InputError:
                # The message would count rows from the start of the slice. Reading all the rows
                # fails before any is scored.
                return await self._in_turn(self._score, rows)
        return pd.concat(parts).sort_index()

    async def add_events(self, rows: Records) -> Added:
        return await self._commits.add(rows)

    async def add_entities(self, kind: str, rows: pd.DataFrame) -> Added:
        added = self._updating.submit(self.predictor.add_entities, kind, rows)
        return await asyncio.wrap_future(added)

    def check_health(self) -> None:
        mapped_files_of(self.predictor).check()
        if not self.folder.is_dir():
            raise StoreError("The run's folder is gone. Put it back, or reload with another.")
        if status_of(self.predictor).store_error:  # Its words name paths, and this needs no token.
            raise StoreError("The events cannot be read or stored. The server's log has the cause.")

    def note_status(self) -> None:
        status, monitor = status_of(self.predictor), self._monitor
        monitor.workers.set(1)
        monitor.store_down.set(bool(status.store_error))
        monitor.lag.set(status.lag_events)
        monitor.age.set(np.nan if status.newest_time is None else time.time() - status.newest_time)
        monitor.note_process()

    def _in_turn(self, work: Callable[..., Result], *arguments: object) -> asyncio.Future[Result]:
        """Cancelling the result takes the work out of the queue."""
        return asyncio.wrap_future(self._scoring.submit(work, *arguments))

    def _score(self, rows: pd.DataFrame) -> pd.DataFrame:
        scores, columns = self.predictor.score_targets(rows), self.predictor.columns
        first, given = scores["score"].to_numpy(), {plain_name(name): name for name in rows.columns}
        user, item = (given.get(plain_name(name or "")) for name in (columns.user, columns.item))
        if user and item:
            self._feedback.note_scores(rows[user].tolist(), rows[item].tolist(), first)
        self._note(first, len(rows))
        return scores

    def _note(self, scores: np.ndarray, scored: int) -> None:
        self._monitor.note_scores(scores, scored)
        before, self._unknowns = self._unknowns, unknowns_of(self.predictor)
        for kind, counter in self._monitor.unknown.items():
            counter.inc(self._unknowns[kind] - before[kind])

    async def _write(self, requests: Sequence[Records]) -> list[Added | InputError]:
        added = await asyncio.wrap_future(self._updating.submit(add_many, self.predictor, requests))
        self._written.set()
        return added

    def _follow(self) -> None:
        """Applies what has been stored, so that few requests have to."""
        pause = 0.0
        while not self._closing.wait(pause):
            self._written.wait(min(pause, _PAUSE))
            self._written.clear()
            try:
                mapped_files_of(self.predictor).check()
                follow(self.predictor)
                pause = _PAUSE
            except OverwrittenError as error:
                log.error(str(error))
                return
            except Exception:  # Whatever it was, a later look may succeed.
                log.exception("New events could not be applied.")
                pause = 100 * _PAUSE
