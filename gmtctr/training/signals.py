"""Holds back the signals that end a process, until its work is safe."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, Self

# Slurm jobs that submitit has started get SIGUSR2 shortly before their time is up.
_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGUSR2")


@contextmanager
def handlers_restored() -> Iterator[None]:
    """Afterwards, every signal has the handler that it had before."""
    before = {number: signal.getsignal(number) for number in signal.valid_signals()}
    try:
        yield
    finally:
        for number, handler in before.items():
            if handler is not None and signal.getsignal(number) != handler:
                signal.signal(number, handler)


class StopSignals:
    """Inside it, a signal only becomes `pending`. A second Ctrl-C does not wait."""

    def __init__(self) -> None:
        self.pending = 0
        self._theirs: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in (getattr(signal, name) for name in _NAMES if hasattr(signal, name)):
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    self._theirs[number] = signal.signal(number, self._note)
        return self

    def __exit__(self, *_: object) -> None:
        while self._theirs:
            signal.signal(*self._theirs.popitem())
        number, self.pending = self.pending, 0
        if number:
            signal.raise_signal(number)

    def deliver(self, number: int) -> None:
        """Let a signal have its usual effect. If its handler returns, holding back goes on."""
        self.pending = number
        self.__exit__()
        self.__enter__()

    def _note(self, number: int, frame: FrameType | None) -> None:
        if number == self.pending == signal.SIGINT:
            self.pending = 0
            raise KeyboardInterrupt
        self.pending = number
