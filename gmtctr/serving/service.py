"""One run, and the threads that call its scorer while the event loop goes on answering."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from threading import Event, Thread
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from gmtctr.data.times import SECOND
from gmtctr.errors import InputError, StoreError
from gmtctr.inference.adding import Addition, add, add_many
from gmtctr.inference.ranking import Ranking, rank
from gmtctr.inference.recommending.recommender import Recommender
from gmtctr.inference.scorer import Scorer
from gmtctr.io.names import plain_name
from gmtctr.live.writes import Added
from gmtctr.runs.mapped import OverwrittenError
from gmtctr.serving.commits import Commits
from gmtctr.serving.feedback import Feedback
from gmtctr.serving.messages import Candidates, ListRequest, SimilarRequest
from gmtctr.serving.monitor import Monitor
from gmtctr.serving.warming import blank_request, release_free_memory
from gmtctr.storage.mirror import shown

log = logging.getLogger(__name__)

Result = TypeVar("Result")
SLICE_ROWS = 128  # of a batch, after which a waiting ranking has its turn
SHARED_ROWS = 256  # in a batch of several rankings, at most
_PAUSE = 0.1  # seconds between looks at the store; twice that unless this worker writes


class Service:
    def __init__(self, scorer: Scorer, folder: Path, monitor: Monitor) -> None:
        self.scorer, self.folder, self._monitor = scorer, folder, monitor
        self.run_id, self.warm = scorer.run.id, Event()
        self.requests = 0  # under way; the gate counts them
        data = scorer.dataset.settings
        self.score_names = list(data.score_columns())
        self._feedback = Feedback(data.all_targets[0], monitor)
        self._scoring = ThreadPoolExecutor(1)
        self._updating = ThreadPoolExecutor(2)  # so that entities do not wait behind events
        self._following, self._closing = Thread(target=self._follow, daemon=True), Event()
        self._written = Event()
        self._rankings = deque[tuple[Candidates, Future]]()  # that wait for their turn
        self._one_batch = asyncio.Lock()
        self._commits = Commits(self._write)
        self.recommender = Recommender(scorer)
        self._preparing: Future[Any] | None = None
        log.info(f"Run {self.run_id} is {shown(scorer.run.folder)}")

    def warm_up(self) -> Future[None]:
        def rehearse() -> None:
            self.scorer.score_frame(blank_request(self.scorer.columns))
            if self.recommender.is_ready:
                self.recommender.recommend(None, None, self.recommender.wishes())
            release_free_memory()
            self._unknowns = self.scorer.unknowns.totals.copy()
            self.scorer.follower.listener = self._feedback.note_events
            self.scorer.follower.in_background = True
            self._following.start()
            self.warm.set()

        return self._scoring.submit(rehearse)

    def close(self) -> None:
        for threads in (self._scoring, self._updating):
            threads.shutdown(cancel_futures=True)
        for _, answer in self._rankings:
            answer.cancel()
        self._closing.set()
        if self._following.is_alive():
            self._following.join()
        self.scorer.close()

    async def rank(self, asked: Candidates) -> dict[str, list[object]]:
        """The columns of the ranking. Requests that wait together share a batch."""
        self._rankings.append((asked, answer := Future[dict[str, list[object]]]()))
        self._scoring.submit(self._rank_waiting)
        return await asyncio.wrap_future(answer)

    def _rank_waiting(self) -> None:
        taken, rows = list[tuple[Candidates, Future]](), 0
        while self._rankings and (
            not taken or rows + len(self._rankings[0][0].items) <= SHARED_ROWS
        ):
            asked, answer = self._rankings.popleft()
            if answer.set_running_or_notify_cancel():
                taken.append((asked, answer))
                rows += len(asked.items)
        if taken:
            self._answer_rankings(taken)

    def _answer_rankings(self, taken: Sequence[tuple[Candidates, Future]]) -> None:
        data, totals = self.scorer.dataset.settings, self.scorer.unknowns.totals.copy()
        try:
            given = ((a.user, a.items, a.context, a.top, a.weights, a.value) for a, _ in taken)
            found = rank(self.scorer, [Ranking(data, *request) for request in given])
            for (asked, _), ranked in zip(taken, found, strict=True):
                items, scores = ranked["item"], ranked["score"]
                self._feedback.note_scores([asked.user] * len(items), items, scores)
                self._note(scores, len(asked.items))
        except BaseException as error:
            if len(taken) == 1:
                taken[0][1].set_exception(error)
                return
            self.scorer.unknowns.totals = totals
            for request in taken:  # so that only the faulty one is refused
                self._answer_rankings([request])
            return
        for (_, answer), ranked in zip(taken, found, strict=True):
            answer.set_result(_as_lists(ranked))

    async def recommend(self, asked: ListRequest) -> dict[str, list[object]]:
        def work() -> dict[str, list[object]]:
            wishes = self.recommender.wishes(**asked.model_dump(exclude={"user", "context"}))
            found = self.recommender.recommend(asked.user, asked.context, wishes)
            self._feedback.note_scores(
                [asked.user] * len(found["item"]), found["item"], found["score"]
            )
            self._note(found["score"], len(found["item"]))
            return _as_lists(found)

        await self._prepared()
        return await self._in_turn(work)

    async def similar(self, asked: SimilarRequest) -> dict[str, list[object]]:
        def work() -> dict[str, list[object]]:
            wishes = self.recommender.wishes(**asked.model_dump(exclude={"item", "context"}))
            return _as_lists(self.recommender.similar(asked.item, asked.context, wishes))

        await self._prepared()
        return await self._in_turn(work)

    async def _prepared(self) -> None:
        """A run's first list may take a minute, in which other requests go on."""
        if not self._preparing or (self._preparing.done() and self._preparing.exception()):
            self._preparing = (thread := ThreadPoolExecutor(1)).submit(self.recommender.blend)
            thread.shutdown(wait=False)
        if not self._preparing.done() or self._preparing.exception():
            await asyncio.shield(asyncio.wrap_future(self._preparing))

    async def score(self, rows: pd.DataFrame) -> pd.DataFrame:
        if len(rows) <= SLICE_ROWS:
            return await self._in_turn(self._score, rows)
        async with self._one_batch:  # so that a ranking waits for one slice at most
            try:
                slices = await self._in_turn(self.scorer.slices, rows, SLICE_ROWS)
                parts = [await self._in_turn(self._score, rows.take(part)) for part in slices]
            except InputError:
                # The message would count rows from the start of the slice. Reading all the rows
                # fails before any is scored.
                return await self._in_turn(self._score, rows)
        return pd.concat(parts).sort_index()

    async def add_events(self, request: Addition) -> Added:
        return await self._commits.add(request)

    async def add_entities(self, kind: str, rows: pd.DataFrame) -> Added:
        return await asyncio.wrap_future(self._updating.submit(add, self.scorer, rows, kind))

    def check_health(self) -> None:
        self.scorer.mapped.check()
        if not self.folder.is_dir():
            raise StoreError("The run's folder is gone. Put it back, or reload with another.")
        if self.scorer.follower.error:  # Its words name paths, and this needs no token.
            raise StoreError("The events cannot be read or stored. The server's log has the cause.")

    def note_status(self) -> None:
        """As of the last look at the store. It waits for nothing."""
        follower, dataset, monitor = self.scorer.follower, self.scorer.dataset, self._monitor
        monitor.workers.set(1)
        monitor.store_down.set(bool(follower.error))
        monitor.lag.set(follower.lag)
        is_dated = dataset.clock and not dataset.clock.is_ticks and dataset.settings.timed
        newest = follower.newest if is_dated else None
        monitor.age.set(np.nan if newest is None else time.time() - newest / SECOND)
        monitor.note_process()

    def _in_turn(self, work: Callable[..., Result], *arguments: object) -> asyncio.Future[Result]:
        """Cancelling the result takes the work out of the queue."""
        return asyncio.wrap_future(self._scoring.submit(work, *arguments))

    def _score(self, rows: pd.DataFrame) -> pd.DataFrame:
        scores = pd.DataFrame(self.scorer.score_frame(rows), rows.index, self.score_names)
        columns = self.scorer.columns
        first, given = scores["score"].to_numpy(), {plain_name(name): name for name in rows.columns}
        user, item = (given.get(plain_name(name or "")) for name in (columns.user, columns.item))
        if user and item:
            self._feedback.note_scores(rows[user].tolist(), rows[item].tolist(), first)
        self._note(first, len(rows))
        return scores

    def _note(self, scores: np.ndarray, scored: int) -> None:
        self._monitor.note_scores(scores, scored)
        before, self._unknowns = self._unknowns, self.scorer.unknowns.totals.copy()
        for kind, counter in self._monitor.unknown.items():
            counter.inc(self._unknowns[kind] - before[kind])

    async def _write(self, requests: Sequence[Addition]) -> list[Added | InputError]:
        added = await asyncio.wrap_future(self._updating.submit(add_many, self.scorer, requests))
        self._written.set()
        return added

    def _follow(self) -> None:
        """Applies what has been stored, so that few requests have to."""
        pause = 0.0
        while not self._closing.wait(pause):
            self._written.wait(min(pause, _PAUSE))
            self._written.clear()
            try:
                self.scorer.mapped.check()
                self.scorer.follower.keep_up()
                self.scorer.merge_if_due()
                pause = _PAUSE
            except OverwrittenError as error:
                log.error(str(error))
                return
            except Exception:  # Whatever it was, a later look may succeed.
                log.exception("New events could not be applied.")
                pause = 100 * _PAUSE


def _as_lists(columns: dict[str, Any]) -> dict[str, list[object]]:
    return {
        name: column if isinstance(column, list) else column.tolist()
        for name, column in columns.items()
    }
