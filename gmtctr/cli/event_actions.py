"""The actions of `gmtctr events`. Each takes its settings, and a stack for what it opens."""

import sys
from contextlib import ExitStack, closing
from dataclasses import asdict
from datetime import UTC, datetime

from gmtctr.cli.arguments import listed
from gmtctr.cli.tables import print_table
from gmtctr.data.codecs.ids import IdCodec
from gmtctr.data.identity import text_hashes
from gmtctr.data.schema import ITEM, USER
from gmtctr.errors import InputError
from gmtctr.io.cells import is_empty
from gmtctr.io.finding import find_files
from gmtctr.io.frames import cell_table
from gmtctr.io.names import plain_name
from gmtctr.io.reader import open_reader
from gmtctr.io.settings import FileSettings
from gmtctr.io.table import Origin
from gmtctr.io.writer import is_stream, write_parts
from gmtctr.live.copying import copy_changes
from gmtctr.live.feed import EventFeed
from gmtctr.live.forgetting import erase, holders
from gmtctr.live.store.event_store import EventStore
from gmtctr.live.store.location import database_at, default_address, open_store
from gmtctr.live.store.upkeep import counts_of, exported, prune, withdraw
from gmtctr.retraining.decision import refuse_unless_in_use
from gmtctr.runs.folder import Run
from gmtctr.runs.manifest import MANIFEST
from gmtctr.storage import mirror
from gmtctr.storage.eviction import entries
from gmtctr.storage.mirror import run_at, staging
from gmtctr.storage.objects import Objects, url_of


def _feed(stack: ExitStack, run: str, events: str | None, any_store: bool = False) -> EventFeed:
    opened = Run.skim(run_at(run))
    return stack.enter_context(
        closing(EventFeed(opened, opened.dataset(), events, any_store=any_store))
    )


def _store(stack: ExitStack, values: dict[str, str]) -> EventStore:
    if "run" in values:
        return _feed(stack, values["run"], values.get("events")).store
    return stack.enter_context(closing(open_store(values.get("events"), None, None)))


def run_status(values: dict[str, str], stack: ExitStack) -> None:
    feed = _feed(stack, values["run"], values.get("events")) if "run" in values else None
    store = feed.store if feed else _store(stack, values)

    def shown(time: int | None) -> str:
        if time is None or store.log.get("kind of time") != "dates":
            return "-"
        return f"{datetime.fromtimestamp(time // 10**6, UTC):%Y-%m-%d %H:%M:%S}"

    head = store.head()
    print(f"{store.database.name}: the last change is number {head.last:,}.")
    lines = [
        [kind or "events", f"{rows:,}", f"{versions:,}", shown(first), shown(last)]
        for kind, rows, versions, first, last in counts_of(store)
    ]
    print_table(["kind", "rows", "versions", "first (UTC)", "last (UTC)"], lines)
    withdrawn, users = store.removals(head.last)
    if withdrawn:
        print(f"Withdrawn events: {len({change.first for change in withdrawn}):,}.")
    if users:
        print(f"Forgotten users: {len(users):,}.")
    if store.id and (pruned := store.about().pruned) > 0:
        print(f"Pruned up to number {pruned:,}.")
    if feed and feed.start:
        print(f"{values['run']} was trained on the changes up to number {feed.start:,}.")


def run_import(values: dict[str, str], stack: ExitStack) -> int:
    feed = _feed(stack, values["run"], values.get("source"), any_store=True)
    store = open_store(values["events"], feed.folder, feed.dataset, create=True)
    added, faults = copy_changes(feed.store, stack.enter_context(closing(store)), feed)
    print(", ".join(f"{count:,} {name}" for name, count in asdict(added).items()))
    if feed.store.id and feed.store.about().pruned:
        print(
            "Warning: the source was pruned, so the copy lacks those rows too. Use it only with "
            "the run that it was pruned for, and later ones.",
            file=sys.stderr,
        )
    if faults:
        print(f"Error: {len(faults):,} rows were not copied. First, {faults[0]}", file=sys.stderr)
    return 1 if faults else 0


def run_export(values: dict[str, str], stack: ExitStack) -> None:
    store, output = _store(stack, values), stack.enter_context(staging(values["output"]))
    if output.is_file() and not is_stream(output):
        raise InputError(
            f"{output} already exists and is never overwritten. Choose another output=."
        )
    parts, sizes = exported(store, values.get("kind")), list[int]()
    write_parts((sizes.append(len(part)) or part for part in parts), output)  # type: ignore[func-returns-value]
    print(
        f"Wrote {sum(sizes):,} rows to {values['output']}",
        file=sys.stderr if is_stream(output) else None,
    )


def run_withdraw(values: dict[str, str], stack: ExitStack) -> None:
    if not values.keys() & {"event_id", "input"}:
        raise InputError("Name the events: add event_id=ID,ID or input=FILE.")
    store = _store(stack, values)
    events = [(key, dict[str, str]()) for key in listed(values.get("event_id", ""))]
    if "input" in values:
        column, files = str(store.log["event ID column"]), find_files(values["input"], pipes=True)
        with open_reader({}) as reader:
            table = reader.read(files, FileSettings(path=""), [column])
            # Where the file has them, the user, item and kind tell apart the events of one ID.
            ends = (store.log[f"{role} column"] for role in (USER, ITEM, "event"))
            names = [column, *(name for name in ends if name and name in table)]
            for key, *cells in zip(
                *(IdCodec().decode(table, n).to_pylist() for n in names), strict=True
            ):
                events.append((key, dict(zip(names[1:], cells, strict=True))))
    print("{:,} withdrawn, {:,} withdrawn before".format(*withdraw(store, events)))


def run_forget(values: dict[str, str], stack: ExitStack) -> None:
    store = _store(stack, values)
    known = [*(store.runs() if store.id else ()), *filter(None, [values.get("run")])]
    known = [run for run in known if not (url := url_of(run)) or Objects(url).versions()]
    runs = list(dict.fromkeys(run_at(run).resolve() for run in known))
    if not (runs := [run for run in runs if (run / MANIFEST).exists()]):
        raise InputError("Add run=RUN, which says how this store's users are read.")
    feed = _feed(stack, values.get("run") or str(runs[-1]), values.get("events"))
    if not (column := feed.dataset.settings.user):
        raise InputError("This log has no data.user, so it has no users to forget.")
    with feed.reader.connection() as sql:
        given = listed(values["user"])
        table = cell_table(sql, Origin("user", len(given)), [(column, given)], {}, [column], [])
        ids = feed.dataset.codecs.ids[USER].decode(table, column)
    if not len(ids) or is_empty(ids).any():
        raise InputError("user= must name users. An empty or anonymous ID stands for nobody.")
    with store.database.spending_reserve():
        count = erase(store, feed.reader, text_hashes(ids).tolist())
    print(f"Erased {count:,} rows. Their events are dropped from now on, also in retraining.")
    places = [*runs, *(entry.folder for entry in entries())]
    if found := list(holders(places, ids.to_pylist(), plain_name(column))):
        print(
            "These runs and cache entries still hold them:", *map(mirror.shown, found), sep="\n  "
        )
        print("Retrain, delete those runs, and run: gmtctr cache clear=all")
    print("Your source files, exports and backups are as they were.")


def run_prune(values: dict[str, str], stack: ExitStack) -> None:
    folder = Run.skim(run_at(values["run"])).folder.resolve()
    # On a full disk, even opening the store needs the space that was set aside.
    database = database_at(values.get("events") or default_address(folder)[0])
    stack.enter_context(closing(database))
    stack.enter_context(database.spending_reserve())
    # The run's files are checked here, and they become the only copy.
    feed = _feed(stack, values["run"], values.get("events"))
    if not len(feed.intake.stamps):
        raise InputError(
            f"{values['run']} was trained on no event of this store, so pruning would lose them. "
            "Name a run that gmtctr retrain made with this store."
        )
    refuse_unless_in_use(folder, feed.intake)
    print(
        f"Deleted {prune(feed.store, feed.intake):,} rows. {values['run']} and the runs retrained "
        "from it keep them. Earlier runs now lack them, and they can no longer be exported or "
        "withdrawn."
    )
