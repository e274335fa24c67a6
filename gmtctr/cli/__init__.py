"""The `gmtctr` program. A command's docstring is its help."""

import atexit
import gc
import logging
import os
import re
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from gmtctr.errors import InputError, suggest

COMMANDS = (
    "init",
    "train",
    "tune",
    "backtest",
    "predict",
    "recommend",
    "evaluate",
    "report",
    "explain",
    "graph",
    "serve",
    "export",
    "update",
    "retrain",
    "events",
    "cache",
    "compile",
)
_PASSWORD = re.compile(
    r"postgres[\w+]*://([^/@]*:.*@|.*[?&]password=)|^(events|source)=(.*\W)?password\s*=",
    re.IGNORECASE,
)


class _ToStandardError(logging.StreamHandler):
    def emit(self, record: logging.LogRecord) -> None:
        self.stream = sys.stderr  # a progress bar replaces it while it is shown
        super().emit(record)

    def format(self, record: logging.LogRecord) -> str:
        return _shown(super().format(record))


def _shown(text: object) -> str:
    from gmtctr.storage.mirror import shown

    return shown(text)


def _usage() -> str:
    lines = ["Usage: gmtctr COMMAND key=value ...", ""]
    for name in COMMANDS:
        summary = str(import_module(f"gmtctr.cli.{name}").__doc__).splitlines()[0]
        lines.append(f"  {name:9} {summary}")
    return "\n".join([*lines, "", "gmtctr COMMAND --help shows a command's settings."])


def _refuse_passwords(arguments: Sequence[str]) -> None:
    """Wherever one stands, since the message for a misplaced argument would repeat it."""
    if any(map(_PASSWORD.search, arguments)):
        raise InputError(
            "An argument has a database's password, which others can read in a list of processes. "
            "Give events=postgresql://USER@HOST/DATABASE, and the password in PGPASSWORD or in "
            "~/.pgpass."
        )


def _dispatch(arguments: list[str]) -> int:
    _refuse_passwords(arguments)
    if not arguments or arguments[0] in ("-h", "--help", "help"):
        print(_usage())
        return 0
    name, *rest = arguments
    if name == "--version":
        print(import_module("importlib.metadata").version("gmtctr"))
        return 0
    if name not in COMMANDS:
        raise InputError(f"There is no command '{name}'. {suggest(name, COMMANDS)}")
    command = import_module(f"gmtctr.cli.{name}")
    if {"-h", "--help"} & set(rest):
        print(command.__doc__, end="")
        return 0
    from gmtctr.config.interpolation import marked, one_moment, resolved

    def with_time(argument: str) -> str:
        """A command that composes its settings resolves out= itself, as that may refer to them."""
        key, _, value = argument.partition("=")
        if key not in ("out", "output") or name in ("train", "tune", "backtest"):
            return argument
        return f"{key}={resolved(marked(value), key, lambda: {key: marked(value)})}"

    with one_moment():
        return command.run([*map(with_time, rest)]) or 0


def main(arguments: Sequence[str] | None = None) -> int:
    log, handler = logging.getLogger("gmtctr"), _ToStandardError()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    theirs = signal.signal(signal.SIGTERM, signal.default_int_handler)  # drafts are cleaned up
    try:
        return _dispatch(list(sys.argv[1:] if arguments is None else arguments))
    except (InputError, OSError) as error:
        print(f"Error: {_shown(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Stopped.", file=sys.stderr)
        return 130
    finally:
        signal.signal(signal.SIGTERM, theirs)
        log.removeHandler(handler)


def run() -> NoReturn:
    """The program `gmtctr`.

    Python would spend a third of a short command's time on the objects that its imports make:
    collecting them as it starts, and freeing them as it exits.
    """
    status: list[int] = []
    atexit.register(_exit_at_once, status)  # first, so that what is registered later runs before it
    gc.set_threshold(1_000_000)  # new objects, for the first collection only
    gc.callbacks.append(lambda *_: gc.set_threshold(50_000))
    status.append(main())
    sys.exit(*status)


def _exit_at_once(status: list[int]) -> None:
    if status:  # or else an error has ended the command
        logging.shutdown()
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(*status)
