"""Copies one store into another, with the stamps by which runs know what they have taken in."""

import json
from collections import Counter
from dataclasses import asdict

import numpy as np

from gmtctr.data.added import Intake
from gmtctr.data.rows import Rows
from gmtctr.data.schema import ITEM, USER
from gmtctr.io.names import by_plain_name
from gmtctr.live.feed import EventFeed
from gmtctr.live.forgetting import erase
from gmtctr.live.store.event_store import EventStore
from gmtctr.live.store.tables import ABOUT, Change
from gmtctr.live.store.upkeep import withdraw
from gmtctr.live.writes import Added, Call, Write


def copy_changes(source: EventStore, store: EventStore, feed: EventFeed) -> tuple[Added, list[str]]:
    """Copying again changes nothing. Also returns the cause for each row that was not copied.

    `feed` is that of a run which can read the rows. What that run knows to be withdrawn or
    forgotten is so in the copy too, even if the source is an older backup.
    """
    counts, faults, last = Counter[str](), list[str](), source.head().last
    stamps = [change.stamp for part in store.changes(0, store.head().last) for change in part]
    copied = Intake(stamps=np.sort(np.array(stamps, np.int64)))
    withdrawn, users = source.removals(last)
    for changes in source.changes(0, last):
        changes = [change for change in changes if change.is_row]
        is_there = copied.has([change.stamp for change in changes])
        counts["repeated"] += int(is_there.sum())
        changes = [change for change, there in zip(changes, is_there, strict=True) if not there]
        unread = dict(enumerate(changes))
        for rows in feed.reader.read(changes):
            readable = [unread.pop(place) for place in rows["place"].tolist()]
            write = Write(feed, [_call(rows, readable)])
            store.append(write.keys, write)
            counts.update(asdict(write.results[0]))  # type: ignore[arg-type]
            faults += write.faults
            if not rows.kind:
                withdrawn += [readable[k] for k in np.flatnonzero(feed.are_removed(rows, ()))]
        faults += [f"change {c.number}: this run cannot read it." for c in unread.values()]
    if withdrawn:
        withdraw(store, [_named(change, source) for change in withdrawn], missing_ok=True)
    known = store.forgotten()
    if users := sorted({*users, *feed.dataset.settings.forgotten} - set(known)):
        erase(store, feed.reader, users)
    if source.id and not faults:
        _note_import(source, store)
    return Added(**counts), faults


def _call(rows: Rows, changes: list[Change]) -> Call:
    keys, given = [str(c.key) for c in changes], [c.given for c in changes]
    return Call(rows, keys, given, lambda row: f"change {changes[row].number}", copies=changes)


def _named(change: Change, store: EventStore) -> tuple[str, dict[str, str]]:
    cells = by_plain_name(json.loads(change.given))
    names = (store.log.get(f"{role} column") for role in (USER, ITEM, "event"))
    return str(change.key), {name: cells[name] for name in names if name in cells}


def _note_import(source: EventStore, store: EventStore) -> None:
    """From now on, the runs that used the `source` may use the copy."""
    theirs = source.about()
    with store.writing() as (sql, _):
        ours = sql.execute(ABOUT.select()).one()
        known = {*json.loads(ours.imported), theirs.id, *json.loads(theirs.imported)} - {ours.id}
        sql.execute(ABOUT.update(), {"imported": json.dumps(sorted(known))})
        if theirs.pruned and not ours.pruned:  # No change of the copy has the number -1.
            sql.execute(ABOUT.update(), {"pruned": -1, "pruned_stamp": theirs.pruned_stamp})
    for folder in source.runs():
        store.note_run(folder)
