"""Threads that fill batches ahead of their use."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TypeVar

from gmtctr.batches.loader import Loader

Task = TypeVar("Task")
Filled = TypeVar("Filled")


class LoaderPool:
    """A loader serves one thread at a time, so each thread makes its own, like `loader`.

    A batch follows from its task alone, so the number of threads changes no batch. With no threads,
    `loader` fills each batch when it is asked for.
    """

    def __init__(self, loader: Loader, threads: int = 0) -> None:
        self.loader, self.threads = loader, threads
        if threads:
            self._executor = ThreadPoolExecutor(threads, "gmtctr-loader")
            self._own = threading.local()

    def map(
        self, fill: Callable[[Loader, Task], Filled], tasks: Iterable[Task]
    ) -> Generator[Filled, None, None]:
        """`fill` of each task, in order. `tasks` is read by the calling thread."""
        if not self.threads:
            yield from (fill(self.loader, task) for task in tasks)
            return
        waiting: deque[Future[Filled]] = deque()
        try:
            for task in tasks:
                waiting.append(self._executor.submit(self._fill, fill, task))
                if len(waiting) > 2 * self.threads:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()
        finally:
            wait([future for future in waiting if not future.cancel()])

    def close(self) -> None:
        if self.threads:
            self._executor.shutdown(cancel_futures=True)

    def _fill(self, fill: Callable[[Loader, Task], Filled], task: Task) -> Filled:
        if not hasattr(self._own, "loader"):
            self._own.loader = self.loader.another()
        return fill(self._own.loader, task)
