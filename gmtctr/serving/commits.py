"""Gathers concurrent requests into one commit, most of whose cost does not grow with its rows."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

from gmtctr.inference.adding import Addition
from gmtctr.live.writes import Added

Write = Callable[[Sequence[Addition]], Awaitable[Sequence[Added | Exception]]]
_LONGEST_WAIT = 0.02  # seconds


class Commits:
    """Requests that come during one commit share the next. Only the event loop's thread uses it."""

    def __init__(self, write: Write) -> None:
        self._write = write
        self._waiting: list[tuple[Addition, asyncio.Future[Added]]] = []
        self._arrived = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    async def add(self, request: Addition) -> Added:
        self._waiting.append((request, outcome := asyncio.get_running_loop().create_future()))
        self._arrived.set()
        if not self._task or self._task.done():
            self._task = asyncio.create_task(self._commit_all())
        return await outcome

    async def _commit_all(self) -> None:
        while self._waiting:
            (requests, outcomes), self._waiting = zip(*self._waiting, strict=True), []
            start = time.perf_counter()
            try:
                results = await self._write(requests)
            except Exception as error:
                results = [error] * len(requests)
            for outcome, result in zip(outcomes, results, strict=True):
                if outcome.cancelled():
                    continue
                if isinstance(result, Exception):
                    outcome.set_exception(result)
                else:
                    outcome.set_result(result)
            await self._gather(len(requests) + len(self._waiting), time.perf_counter() - start)

    async def _gather(self, clients: int, commit_seconds: float) -> None:
        """Gives the clients that were just answered a moment to send again.

        Otherwise they would fall into two groups that take turns, each with half of a commit.
        """
        with suppress(TimeoutError):
            async with asyncio.timeout(min(commit_seconds / 2, _LONGEST_WAIT)):
                while len(self._waiting) < clients:
                    self._arrived.clear()
                    await self._arrived.wait()
