"""Look after an event store: status, import, export, withdraw or prune.

  gmtctr events status events=STORE [run=RUN]
  gmtctr events import events=STORE run=RUN [source=OTHER_STORE]
  gmtctr events export events=STORE output=events.csv [kind=item]
  gmtctr events withdraw events=STORE event_id=e1,e2
  gmtctr events withdraw events=STORE input=wrong.csv
  gmtctr events prune events=STORE run=RUN

  status      what the store holds, and how much of it RUN was trained on
  import      copies RUN's journal, or another store; doing so again changes nothing
  export      writes the latest version of each event, or of each row of a table
  withdraw    takes events back for good, by their IDs or by a file with their IDs
  prune       deletes what RUN was trained on, and keeps a copy of; name the oldest run that
              you may go back to

STORE is an SQLite file, or postgresql://USER@HOST/DATABASE with the password in PGPASSWORD or
~/.pgpass. Without events=, status and export read the journal of run=.
"""

import sys
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from gmtctr.cli.arguments import exactly, listed
from gmtctr.cli.tables import print_table
from gmtctr.errors import InputError, suggest

if TYPE_CHECKING:
    from gmtctr.live.feed import Feed
    from gmtctr.live.store.event_store import EventStore
    from gmtctr.live.store.ledger import Ledger


def run(arguments: list[str]) -> int | None:
    action, *rest = arguments or [""]
    if action not in ACTIONS:
        named = action.partition("=")[0]
        raise InputError(f"gmtctr events needs an action first. {suggest(named, ACTIONS)}")
    with ExitStack() as stack:
        return ACTIONS[action](rest, stack)


def _feed(stack: ExitStack, run: str, events: str | None) -> "Feed":
    from gmtctr.live.feed import Feed
    from gmtctr.runs.folder import Run

    opened = Run.skim(Path(run).expanduser())
    return stack.enter_context(closing(Feed(opened, opened.dataset(), events)))


def _store(stack: ExitStack, events: str) -> "EventStore":
    from gmtctr.live.store.event_store import EventStore

    return stack.enter_context(closing(EventStore(events)))


def _either(stack: ExitStack, values: dict[str, str]) -> tuple["Ledger", "Feed | None", dict]:
    """The store or the journal, the run's feed if there is a run, and what is known of the log."""
    from gmtctr.live.store.event_store import log_of

    if "run" in values:
        feed = _feed(stack, values["run"], values.get("events"))
        return feed.ledger, feed, log_of(feed.dataset)
    if "events" not in values:
        raise InputError("Add events=STORE, or run=RUN for its journal.")
    store = _store(stack, values["events"])
    return store, None, store.log


def _status(arguments: list[str], stack: ExitStack) -> None:
    from gmtctr.live.store.upkeep import counts_of

    values = exactly(arguments, (), ("events", "run"))
    ledger, feed, log = _either(stack, values)

    def shown(time: int | None) -> str:
        if time is None or log["kind of time"] != "dates":
            return "-"
        return f"{datetime.fromtimestamp(time // 10**6, UTC):%Y-%m-%d %H:%M:%S}"

    head = ledger.head()
    print(f"{ledger.database.name}: the last change is number {head.last:,}.")
    lines = [
        [kind or "events", f"{rows:,}", f"{versions:,}", shown(first), shown(last)]
        for kind, rows, versions, first, last in counts_of(ledger)
    ]
    print_table(["kind", "rows", "versions", "first (UTC)", "last (UTC)"], lines)
    if head.withdrawn:
        print(f"Withdrawn events: {len(ledger.withdrawn(head.last)):,}.")
    if head.pruned:
        print(f"Pruned up to number {head.pruned:,}.")
    if feed and feed.start:
        print(f"{values['run']} was trained on the changes up to number {feed.start:,}.")


def _import(arguments: list[str], stack: ExitStack) -> int:
    from gmtctr.live.store.event_store import EventStore
    from gmtctr.live.store.upkeep import copy_changes

    values = exactly(arguments, ("events", "run"), ("source",))
    feed = _feed(stack, values["run"], None)
    source = feed.ledger
    if "source" in values:
        source = stack.enter_context(closing(EventStore(values["source"], feed.dataset)))
    store = stack.enter_context(closing(EventStore(values["events"], feed.dataset, create=True)))
    added, faults = copy_changes(source, store, feed.reader)
    print(", ".join(f"{count:,} {name}" for name, count in asdict(added).items()))
    if source.head().pruned:
        print(
            "Warning: the source was pruned, so the copy lacks those rows too. Use it only with "
            "the run that it was pruned for, and later ones.",
            file=sys.stderr,
        )
    if faults:
        print(f"Error: {len(faults):,} rows were not copied. First, {faults[0]}", file=sys.stderr)
    return 1 if faults else 0


def _export(arguments: list[str], stack: ExitStack) -> None:
    from gmtctr.io.writer import is_stream, write_parts
    from gmtctr.live.store.upkeep import exported

    values = exactly(arguments, ("output",), ("events", "run", "kind"))
    ledger, _, log = _either(stack, values)
    output, sizes = Path(values["output"]).expanduser(), list[int]()
    if output.is_file() and not is_stream(output):
        raise InputError(
            f"{output} already exists and is never overwritten. Choose another output=."
        )
    parts = exported(ledger, values.get("kind"), log["event ID column"])
    write_parts((sizes.append(len(part)) or part for part in parts), output)  # type: ignore[func-returns-value]
    print(f"Wrote {sum(sizes):,} rows to {output}", file=sys.stderr if is_stream(output) else None)


def _withdraw(arguments: list[str], stack: ExitStack) -> None:
    from gmtctr.data.codecs.ids import IdCodec
    from gmtctr.io.reader import find_files, open_reader
    from gmtctr.io.settings import FileSettings

    values = exactly(arguments, ("events",), ("event_id", "input"))
    if len(values) < 2:
        raise InputError("Name the events: add event_id=ID,ID or input=FILE.")
    store, ids = _store(stack, values["events"]), listed(values.get("event_id", ""))
    if "input" in values:
        column, files = str(store.log["event ID column"]), find_files(values["input"], pipes=True)
        with open_reader({}) as reader:
            table = reader.read(files, FileSettings(path=""), [column])
            ids += IdCodec().decode(table, column).to_pylist()
    count = store.withdraw(ids)
    print(f"{count:,} withdrawn, {len(set(ids)) - count:,} withdrawn before")


def _prune(arguments: list[str], stack: ExitStack) -> None:
    values = exactly(arguments, ("events", "run"), ())
    feed = _feed(stack, values["run"], values["events"])
    if not feed.start:
        raise InputError(
            f"{values['run']} was trained on no event of this store, so pruning would lose them. "
            "Name a run that gmtctr retrain made with this events=."
        )
    # The run's files have just been checked, and they become the only copy.
    count = _store(stack, values["events"]).prune(feed.start)
    print(
        f"Deleted {count:,} rows, up to number {feed.start:,}. {values['run']} and the runs "
        "retrained from it keep them. Earlier runs now lack them, and they can no longer be "
        "exported or withdrawn."
    )


ACTIONS: dict[str, Callable[[list[str], ExitStack], int | None]] = {
    "status": _status,
    "import": _import,
    "export": _export,
    "withdraw": _withdraw,
    "prune": _prune,
}
