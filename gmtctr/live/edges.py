"""The adjacency of a live graph. It keeps the order that `index_edges` gives."""

import numpy as np

from gmtctr.data.lookup import paired
from gmtctr.data.times import EARLIEST
from gmtctr.graph.store.edges import CLICK, NON_CLICK, Nodes, link_of
from gmtctr.graph.store.graph import Graph
from gmtctr.io.chunks import Arrays
from gmtctr.live.lists import Lists, picked, stacked
from gmtctr.live.rows import LiveRows


class LiveEdges:
    """`renumber` gives each stored node's number among `nodes`.

    A *pair* has a "source" and a "target", and is known "since" some time.
    """

    def __init__(
        self, stored: Graph, nodes: Nodes, renumber: np.ndarray, rows: LiveRows, room: int
    ) -> None:
        self._nodes, self._rows, old = nodes, rows, stored.edges
        self._near = np.repeat(np.arange(len(stored.types)), np.diff(old.first_channel))
        had, has = (np.diff(each.first)[self._near] for each in (stored.nodes, nodes))
        sizes = np.insert(np.diff(old.start), np.repeat(np.cumsum(had), has - had), 0)
        columns = {name: getattr(old, name) for name in ("time", "link", "row", "by_neighbour")}
        columns |= {"weight": old.weight} if len(old.weight) else {}
        self._lists = lists = Lists(sizes, room, neighbour=renumber[old.neighbour], **columns)
        self._is_forward = np.repeat(old.forward, has)
        base = np.cumsum(has) - has - nodes.first[self._near]
        self.view = old._replace(base=base, start=lists.bounds, to_end=len(lists), **lists.columns)

    def log(self, rows: np.ndarray, label: np.ndarray, were: np.ndarray, non_clicks: bool) -> None:
        """File these log rows, in place of what they were. `were` are their label times before."""
        known, first = self._rows, self._nodes.first
        user, item = known.user[rows], known.item[rows]
        link = np.where(label == 1, CLICK, NON_CLICK)
        edges = {"source": user, "target": item, "link": link, "row": rows}
        named = (user != first[0]) & (item != first[1])
        # If only clicks are edges, each appears at its label time.
        before, after = (known.time[rows],) * 2 if non_clicks else (were, known.label_times(rows))
        gone = picked(edges | {"time": before}, named)
        come = picked(edges | {"time": after}, named & (non_clicks | (link == CLICK)))
        self.replace(self._directed(0, gone), self._directed(0, come))

    def retime(self, relation: int, gone: Arrays, come: Arrays) -> None:
        """Remove and add edges of a timed relation, each with a "source", "target" and "time".

        A pair may have several edges, even at one time. Each of `gone` removes one of them.
        """
        gone, come = self._directed(relation, gone), self._directed(relation, come)
        both = stacked(come, gone)
        entries = stacked(come, self._lists.take_out(both["list"], both["time"]))
        every, sizes = stacked(entries, gone), [len(entries["list"]), len(gone["list"])]
        keys = np.column_stack([every["list"], every["neighbour"], every["time"]])
        _, first, which = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        left = np.bincount(which, np.repeat([1, -1], sizes), len(first)).astype(int)
        self._file(picked(every, np.repeat(first, np.maximum(left, 0))), both["list"])

    def post(self, relation: int, edges: Arrays) -> None:
        """Add distinct edges of a table. One that is there already keeps the larger weight."""
        if "time" in edges:
            come = self._directed(relation, edges)
        else:
            come = self.entries(
                relation, edges | {"since": np.full(len(edges["source"]), EARLIEST)}
            )
        every = stacked(come, self._lists.take_out(come["list"], come["time"]))
        keys = [every[name] for name in ("time", "neighbour", "list")]
        order = np.lexsort([-every.get("weight", keys[0]), *keys])
        every, rows = picked(every, order), np.column_stack(keys)[order]
        # An edge from a node to itself stands in its list twice, if both directions share that.
        channels = np.flatnonzero(self.view.relation == relation)
        is_loop = every["list"] == self.view.base[channels[0]] + every["neighbour"]
        earlier = np.arange(len(rows)) - 1 - (is_loop & (len(channels) == 1))
        is_new = (earlier < 0) | (rows != rows[np.maximum(earlier, 0)]).any(axis=1)
        self._file(picked(every, is_new), come["list"])

    def entries(self, relation: int, pairs: Arrays) -> Arrays:
        """Where the pairs of a relation with no times are filed, by the births as they now are."""
        entries = self._directed(relation, pairs)
        entries["time"] = np.maximum(entries.pop("since"), self._nodes.birth[entries["neighbour"]])
        return entries

    def pairs_with(self, relation: int, nodes: np.ndarray) -> Arrays:
        """The distinct pairs that have one of these nodes, with no "since"."""
        found, places, edges = [], [], self.view
        for channel in (channels := np.flatnonzero(edges.relation == relation)):
            near = nodes[self._nodes.type[nodes] == self._near[channel]]
            which, at = self._lists.positions(edges.base[channel] + near)
            ends = near[which], edges.neighbour[at]
            if len(channels) == 1:
                ends = np.minimum(*ends), np.maximum(*ends)
            found.append(paired(*(ends if edges.forward[channel] else ends[::-1])))
            places.append(at)
        pairs, first = np.unique(np.concatenate(found), return_index=True)
        weight = (
            {"weight": edges.weight[np.concatenate(places)[first]]} if len(edges.weight) else {}
        )
        return dict(zip(("source", "target"), np.divmod(pairs, 2**32), strict=True)) | weight

    def replace(self, gone: Arrays, come: Arrays) -> None:
        """Only the part of a list from its earliest change on is sorted again."""
        both = stacked(come, gone)
        tail = self._lists.take_out(both["list"], both["time"])
        kept = picked(tail, ~np.isin(_identity(tail), _identity(gone)))
        self._file(stacked(come, kept), both["list"])

    def _file(self, entries: Arrays, touched: np.ndarray) -> None:
        """Append these entries, and index the lists that were `touched` by neighbour again."""
        lists, known, changed = self._lists, self._rows, np.unique(touched)
        row, far = entries["row"], self._nodes.hash[entries["neighbour"]]
        lists.append(entries, entries["time"], far, known.time[row], *known.ties(row))
        forward = changed[self._is_forward[changed]]
        which, at = lists.positions(forward)
        order = np.argsort(paired(which, lists["neighbour"][at]), kind="stable")
        lists["by_neighbour"][at] = at[order] - lists.start[forward][which]

    def _directed(self, relation: int, edges: Arrays) -> Arrays:
        channels = np.flatnonzero(self.view.relation == relation)
        forward = self.view.forward[channels]
        there, back = self.view.base[channels[[forward.argmax(), forward.argmin()]]]
        usual = {"link": link_of(relation), "row": -1, "weight": 1}
        usual = {name: usual[name] for name in usual.keys() & self._lists.columns.keys()}
        rest = {name: np.full(len(edges["source"]), value) for name, value in usual.items()} | edges
        source, target = rest.pop("source"), rest.pop("target")
        return stacked(
            rest | {"list": there + source, "neighbour": target},
            rest | {"list": back + target, "neighbour": source},
        )


def _identity(entries: Arrays) -> np.ndarray:
    """Within its list, an edge is told by its log row, or else by where it leads."""
    row = entries["row"]
    return paired(entries["list"], np.where(row >= 0, row, entries["neighbour"]))
