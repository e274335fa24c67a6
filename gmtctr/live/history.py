"""The histories of a live graph. They keep the order and the sums that `build_history` gives."""

import numpy as np

from gmtctr.data.lookup import paired
from gmtctr.data.times import LATEST
from gmtctr.graph.store.edges import Nodes
from gmtctr.graph.store.history import History, list_arrivals, no_label_times, sum_up, sum_up_all
from gmtctr.graph.store.signals import waits
from gmtctr.io.chunks import Arrays
from gmtctr.live.lists import Lists, picked, stacked
from gmtctr.live.room import with_room
from gmtctr.live.rows import LiveRows


class LiveHistory:
    """`renumber` gives each stored node's number among `nodes`."""

    def __init__(
        self, stored: History, nodes: Nodes, renumber: np.ndarray, rows: LiveRows, room: int
    ) -> None:
        def lists(start: np.ndarray, **columns: np.ndarray) -> Lists:
            sizes = np.zeros(len(nodes.type), np.int64)
            sizes[renumber] = np.diff(start)
            return Lists(sizes, room, **columns)

        def named(*names: str) -> Arrays:
            return {name: getattr(stored, name) for name in names}

        self._nodes, self._rows, self._arrivals = nodes, rows, None
        # Lists move, and their blocks would not move with them. So each entry gets its own sum.
        total = with_room(stored.total[:0], len(stored.time))
        sum_up_all(stored.start, stored.signal, total)
        other = with_room(stored.other[:0], len(stored.time))
        other[: len(stored.other)] = renumber[stored.other]
        columns, late = named("time", "row", "signal"), no_label_times()
        if rows.has_label_times:
            columns["wait"] = stored.wait
            self._arrivals = arrivals = lists(stored.arrival_start, **_arrivals_of(stored))
            late |= {f"arrival_{name}": arrivals[name] for name in ("time", "total")}
            late |= {"arrival_start": arrivals.bounds, "blank": stored.blank}
        self._lists = lists(stored.start, other=other, total=total, **columns)
        self._groups = lists(
            stored.group_start, group=renumber[stored.group], **named("grouping", "group_since")
        )
        self.view = History(
            start=self._lists.bounds,
            group_start=self._groups.bounds,
            scale=stored.scale,
            to_end=len(nodes.type),
            sum_shift=0,
            **(late | self._lists.columns | self._groups.columns | rows.columns),
        )

    def log(self, rows: np.ndarray, were: np.ndarray) -> None:
        """File these log rows, in place of what they were. `were` are their label times before."""
        entries = self._entries(rows, were)
        self._replace(entries, entries)

    def regroup(self, gone: Arrays, come: Arrays) -> None:
        """Change memberships, each with its member as its "list". Their impressions follow."""
        members = np.unique(np.r_[gone["list"], come["list"]])
        _, at = self._lists.positions(members)
        rows = np.unique(self._lists["row"][at])
        label_time = self._rows.label_times(rows)
        before = self._entries(rows, label_time)

        old = self._groups.take_out(members)
        left = np.isin(paired(old["list"], old["group"]), paired(gone["list"], gone["group"]))
        new = stacked(come, picked(old, ~(left & np.isin(old["grouping"], gone["grouping"]))))
        self._groups.append(new, new["grouping"], self._nodes.hash[new["group"]])

        after = self._entries(rows, label_time)
        self._replace(_without(before, after), _without(after, before))

    def _entries(self, rows: np.ndarray, label_time: np.ndarray) -> Arrays:
        """Each row under its user, its item, and the groups that they had joined by then."""
        ends, each = np.r_[self._rows.user[rows], self._rows.item[rows]], np.arange(len(rows))
        each, named = np.r_[each, each], ~np.isin(ends, self._nodes.first[:2])
        time, (end, at) = self._rows.time[rows], self._groups.positions(ends)
        joined = self._groups["group_since"][at] <= time[each[end]]
        lists = np.r_[ends[named], self._groups["group"][at[joined]]]
        lists, each = np.divmod(
            np.unique(paired(lists, np.r_[each[named], each[end[joined]]])), 2**32
        )
        return {"list": lists, "row": rows[each], "time": time[each], "was": label_time[each]}

    def _replace(self, gone: Arrays, come: Arrays) -> None:
        """Only the part of a list from its earliest change on is sorted and summed again.

        Each of `gone` has the label time under which its arrival "was" filed.
        """
        lists, known = self._lists, self._rows
        come = {name: come[name] for name in ("list", "row", "time")}
        entries = _tails(lists, gone, come)
        row = entries["row"]
        of_users = entries["list"] < self._nodes.first[1]
        entries["other"] = np.where(of_users, known.item[row], known.user[row])
        entries["signal"] = known.columns["row_signal"][row]
        if known.has_label_times:
            entries["wait"] = waits(known.label_times(row), entries["time"])
        nodes, at = lists.append(entries, *self._order(row))
        sum_up(lists.start[nodes], at, lists["signal"][at].astype(np.float64), lists["total"])
        if self._arrivals is not None:
            arriving = come | {"time": known.label_times(come["row"])}
            self._replace_arrivals(self._arrivals, gone | {"time": gone["was"]}, arriving)

    def _replace_arrivals(self, lists: Lists, gone: Arrays, come: Arrays) -> None:
        entries = _tails(lists, *(picked(each, each["time"] < LATEST) for each in (gone, come)))
        nodes, at = lists.append(entries, entries["time"], *self._order(entries["row"]))
        signals = self._rows.columns["row_signal"][lists["row"][at]].astype(np.float64)
        sum_up(lists.start[nodes], at, signals - self.view.blank, lists["total"])

    def _order(self, rows: np.ndarray) -> list[np.ndarray]:
        """The keys by which `ordered_impressions` sorts."""
        known, hashes = self._rows, self._nodes.hash
        ends = hashes[known.user[rows]], hashes[known.item[rows]]
        return [known.time[rows], *ends, *known.ties(rows)]


def _arrivals_of(stored: History) -> Arrays:
    """The arrivals with their times and sums. Each names its row, since entries change places."""
    like = stored.row, stored.arrival_time, stored.arrival_total
    row, time, total = (with_room(array[:0], len(stored.arrival_entry)) for array in like)
    list_arrivals(stored, row, time, total)
    return {"row": row, "time": time, "total": total}


def _tails(lists: Lists, gone: Arrays, come: Arrays) -> Arrays:
    """Take out each list from its earliest change on, and return what must go back in."""
    both = stacked(come, gone)
    return stacked(come, _without(lists.take_out(both["list"], both["time"]), gone))


def _without(entries: Arrays, others: Arrays) -> Arrays:
    ours, theirs = (paired(each["list"], each["row"]) for each in (entries, others))
    return picked(entries, ~np.isin(ours, theirs))
