"""The histories of a live graph. They keep the order and the sums that `build_history` gives."""

import numpy as np

from gmtctr.graph.store.edges import Nodes
from gmtctr.graph.store.history import History, sum_up
from gmtctr.io.chunks import Arrays
from gmtctr.live.lists import Lists, paired, picked, stacked
from gmtctr.live.rows import LiveRows


class LiveHistory:
    """`renumber` gives each stored node's number among `nodes`."""

    def __init__(
        self, stored: History, nodes: Nodes, renumber: np.ndarray, rows: LiveRows, room: int
    ) -> None:
        def lists(start: np.ndarray, ends: str, *others: str) -> Lists:
            sizes = np.zeros(len(nodes.type), np.int64)
            sizes[renumber] = np.diff(start)
            columns = {name: getattr(stored, name) for name in others}
            return Lists(sizes, room, **columns, **{ends: renumber[getattr(stored, ends)]})

        self._nodes, self._rows = nodes, rows
        self._lists = lists(stored.start, "other", "time", "row", "signal", "total")
        self._groups = lists(stored.group_start, "group", "grouping", "group_since")
        self.view = History(
            start=self._lists.bounds,
            group_start=self._groups.bounds,
            scale=stored.scale,
            to_end=len(nodes.type),
            **self._lists.columns,
            **self._groups.columns,
            **rows.columns,
        )

    def log(self, rows: np.ndarray, time: np.ndarray) -> None:
        """File these log rows, in place of what they were."""
        entries = self._entries(rows, time)
        self._replace(entries, entries)

    def regroup(self, gone: Arrays, come: Arrays) -> None:
        """Change memberships, each with its member as its "list". Their impressions follow."""
        members = np.unique(np.r_[gone["list"], come["list"]])
        _, at = self._lists.positions(members)
        rows, first = np.unique(self._lists["row"][at], return_index=True)
        time = self._lists["time"][at[first]]
        before = self._entries(rows, time)

        old = self._groups.take_out(members)
        left = np.isin(paired(old["list"], old["group"]), paired(gone["list"], gone["group"]))
        new = stacked(come, picked(old, ~(left & np.isin(old["grouping"], gone["grouping"]))))
        self._groups.append(new, new["grouping"], self._nodes.hash[new["group"]])

        after = self._entries(rows, time)
        self._replace(_without(before, after), _without(after, before))

    def _entries(self, rows: np.ndarray, time: np.ndarray) -> Arrays:
        """Each row under its user, its item, and the groups that they had joined by then."""
        ends, each = np.r_[self._rows.user[rows], self._rows.item[rows]], np.arange(len(rows))
        each, named = np.r_[each, each], ~np.isin(ends, self._nodes.first[:2])
        end, at = self._groups.positions(ends)
        joined = self._groups["group_since"][at] <= time[each[end]]
        lists = np.r_[ends[named], self._groups["group"][at[joined]]]
        lists, each = np.divmod(
            np.unique(paired(lists, np.r_[each[named], each[end[joined]]])), 2**32
        )
        return {"list": lists, "row": rows[each], "time": time[each]}

    def _replace(self, gone: Arrays, come: Arrays) -> None:
        """Only the part of a list from its earliest change on is sorted and summed again."""
        lists, known, both = self._lists, self._rows, stacked(come, gone)
        entries = stacked(come, _without(lists.take_out(both["list"], both["time"]), gone))
        row, hashes = entries["row"], self._nodes.hash
        user, item = known.user[row], known.item[row]
        entries["other"] = np.where(entries["list"] < self._nodes.first[1], item, user)
        entries["signal"] = known.columns["row_signal"][row]
        keys = entries["time"], hashes[user], hashes[item], known.content[row], row
        nodes, at = lists.append(entries, *keys)
        sum_up(lists.start[nodes], at, lists["signal"], lists["total"])


def _without(entries: Arrays, others: Arrays) -> Arrays:
    own, theirs = (paired(each["list"], each["row"]) for each in (entries, others))
    return picked(entries, ~np.isin(own, theirs))
