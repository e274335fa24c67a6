"""A predictor, and the threads that call it while the event loop goes on answering."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from threading import Event
from typing import TypeVar

from gmtctr.inference.predictor import Predictor, mapped_files_of
from gmtctr.serving.messages import as_frame

Result = TypeVar("Result")


class Service:
    def __init__(self, predictor: Predictor) -> None:
        self.predictor, self.warm = predictor, Event()
        self.mapped = mapped_files_of(predictor)
        self._scoring = ThreadPoolExecutor(1)
        self._updating = ThreadPoolExecutor(2)  # A merge can occupy one of them for minutes.

    def warm_up(self) -> Future[None]:
        """Scores a row of empty values, which compiles or loads the kernels."""

        def rehearse() -> None:
            self.predictor.score(as_frame([dict.fromkeys(self.predictor.columns.scoring)]))
            self.warm.set()

        return self._scoring.submit(rehearse)

    async def scoring(self, work: Callable[[], Result]) -> Result:
        return await asyncio.wrap_future(self._scoring.submit(work))

    async def updating(self, work: Callable[[], Result]) -> Result:
        return await asyncio.wrap_future(self._updating.submit(work))

    def close(self) -> None:
        for threads in (self._scoring, self._updating):
            threads.shutdown(cancel_futures=True)
        self.predictor.close()
