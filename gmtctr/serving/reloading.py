"""Which run answers, and how another takes its place while requests go on."""

import asyncio
import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from gmtctr.errors import InputError, StoreError
from gmtctr.inference.scorer import Scorer
from gmtctr.io.names import plain_name
from gmtctr.live.copying import copy_changes
from gmtctr.serving.messages import Reloaded
from gmtctr.serving.monitor import Monitor
from gmtctr.serving.service import Service
from gmtctr.serving.settings import RunSource
from gmtctr.storage.mirror import shown

log = logging.getLogger(__name__)


class ReloadError(Exception):
    """The new run was refused, and the old one goes on."""


def _open_service(source: RunSource, folder: Path, monitor: Monitor) -> Service:
    """Loads on a thread that then ends, which takes its OpenMP pool with it.

    A pool that stayed would compete with that of the scoring thread, and would hang after a fork.
    """
    with ThreadPoolExecutor(1) as loader:
        scorer = loader.submit(Scorer.for_requests, folder, **source.options).result()
    return Service(scorer, folder, monitor)


@dataclass
class Switch:
    """Only the event loop's thread uses it. A reload is `prepare`, then `commit` or `abort`."""

    source: RunSource
    current: Service
    monitor: Monitor
    _next: Service | None = None
    _note: str | None = None  # what that one does not see
    _turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    _retiring: set[asyncio.Task[None]] = field(default_factory=set)

    @classmethod
    def open(cls, source: RunSource, folder: Path, monitor: Monitor) -> Self:
        return cls(source, _open_service(source, folder, monitor), monitor)

    async def reload(self) -> Reloaded:
        """For a server with one worker. With more, their parent leads them through the steps."""
        async with self._turn:
            try:
                await self.prepare()
            except ReloadError as error:
                log.error(str(error))
                raise
            log.info((outcome := self.commit()).summary())
            return outcome

    async def prepare(self, folder: Path | None = None) -> str:
        """Loads and warms the run, by default the one now named, and returns its ID."""
        try:
            folder = folder or await asyncio.to_thread(self.source.resolved)
            self._next = await asyncio.to_thread(self._load, folder)
        except Exception as error:
            if not isinstance(error, InputError | StoreError | OSError):
                log.exception(f"{folder} could not be loaded.")
                error = InputError("Loading failed, and the server's log has the cause.")
            self.monitor.reloads.labels("refused").inc()
            message = f"Not reloaded; run {self.current.run_id} goes on. {shown(error)}"
            raise ReloadError(message) from None
        return self._next.run_id

    def commit(self) -> Reloaded:
        assert self._next
        old, self.current, self._next = self.current, self._next, None
        self._retire(old, self.current)
        self.monitor.reloads.labels("done").inc()
        return Reloaded(run=self.current.run_id, previous=old.run_id, note=self._note)

    def abort(self) -> None:
        if self._next:
            self._retire(self._next)
            self._next = None

    async def close(self) -> None:
        self.abort()
        await asyncio.gather(*self._retiring)
        self.current.close()

    def _load(self, folder: Path) -> Service:
        if "until" in self.source.options:
            raise InputError("A rehearsal keeps its events in memory, so a reload would lose them.")
        service = _open_service(self.source, folder, self.monitor)
        try:
            _check_same_requests(self.current, service)
            self._note = _hand_over_events(self.current, service)
            if self.current.recommender.is_ready:
                service.recommender.blend()
            service.warm_up().result()
        except BaseException:
            service.close()
            raise
        return service

    def _retire(self, service: Service, successor: Service | None = None) -> None:
        async def close_when_unused() -> None:
            while service.requests:
                await asyncio.sleep(0.05)
            try:
                if successor:  # for the events that came while it was loaded
                    await asyncio.to_thread(_hand_over_events, service, successor)
            except (InputError, StoreError) as error:
                log.error(f"{error} Copy the events of {service.folder} with gmtctr events import.")
            finally:
                await asyncio.to_thread(service.close)

        self._retiring.add(task := asyncio.create_task(close_when_unused()))
        task.add_done_callback(self._retiring.discard)


def _hand_over_events(old: Service, new: Service) -> str | None:
    """With no events=, a run that was not retrained from the old one has another store.

    Returns a note if some events could not be copied to it.
    """
    source, feed = old.scorer.feed.store, new.scorer.feed
    if not source.head().last or source.database.name == feed.store.database.name:
        return None
    if not (faults := copy_changes(source, feed.store, feed)[1]):
        return None
    return f"{len(faults):,} rows stay in the store of {old.folder}. First, {faults[0]}"


def _check_same_requests(old: Service, new: Service) -> None:
    """Clients go on sending the same columns and reading the same scores."""
    before, after = _contract(old), _contract(new)
    for part in before:
        if before[part] != after[part]:
            theirs, ours = (", ".join(side[part]) or "none" for side in (after, before))
            raise InputError(
                f"{new.folder} has other {part}: {theirs}, where clients now use {ours}. "
                "Start another server for it, and move the clients there."
            )


def _contract(service: Service) -> dict[str, list[str]]:
    def plain(*names: str | None) -> list[str]:
        return [plain_name(name) for name in names if name]

    columns = service.scorer.columns
    return {
        "columns to score": sorted(plain(*columns.scoring)),
        "columns in events": sorted(plain(*columns.events)),
        "user, item and time columns": plain(columns.user, columns.item, columns.time),
        "scores": service.score_names,
    }
