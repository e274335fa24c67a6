"""Many lists in flat arrays, with room for each to grow where it lies."""

import numpy as np

from gmtctr.data.lookup import ranges
from gmtctr.io.chunks import Arrays
from gmtctr.live.room import with_room


class NoRoomError(Exception):
    """The spare room is used up. What was being changed must be built again, with more."""


def picked(entries: Arrays, rows: np.ndarray) -> Arrays:
    return {name: column[rows] for name, column in entries.items()}


def stacked(*parts: Arrays) -> Arrays:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


class Lists:
    """A list that outgrows its place moves to the arrays' unused end, with twice the room.

    The arrays themselves never move, so views of them stay valid. An entry that is given or
    returned has its list's number under "list".
    """

    def __init__(self, sizes: np.ndarray, room: int, **columns: np.ndarray) -> None:
        """`columns` hold the lists end to end. `room` scales the unused end."""
        places = sizes + (sizes + 7) // 8
        self._limit = np.cumsum(places)
        self.bounds = np.r_[self._limit - places, self._limit - places + sizes]
        self.start, self.end = self.bounds.reshape(2, -1)
        self._used = int(places.sum())
        # Each list may move once or twice. The unused end takes no memory.
        self._size = self._used + room * (4 * self._used + 4096)
        filled = np.repeat(np.tile([True, False], len(sizes)), np.c_[sizes, places - sizes].ravel())
        self.columns: Arrays = {}
        for name, column in columns.items():
            spaced = with_room(column[:0], self._used)
            spaced[filled] = column
            self.columns[name] = with_room(spaced, self._size)

    def __getitem__(self, name: str) -> np.ndarray:
        return self.columns[name]

    def __len__(self) -> int:
        return len(self.start)

    def positions(self, lists: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For every entry of these lists: which of them it is in, and where it lies."""
        return ranges(self.start[lists], self.end[lists])

    def search(self, lists: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Where the entries from these times on begin, in lists that are in order of "time"."""
        low, high, time = self.start[lists], self.end[lists], self.columns["time"]
        low = np.where(time[high - 1] < times, high, low)  # the usual case
        while (open_ := low < high).any():
            middle = (low + high) >> 1
            earlier = open_ & (time[np.where(open_, middle, 0)] < times)
            low, high = np.where(earlier, middle + 1, low), np.where(earlier, high, middle)
        return low

    def take_out(self, lists: np.ndarray, times: np.ndarray | None = None) -> Arrays:
        """Remove and return the entries of these lists: all, or those from these times on."""
        distinct, which = np.unique(lists, return_inverse=True)
        cut = self.start[distinct]
        if times is not None:
            cut = self.end[distinct]
            np.minimum.at(cut, which, self.search(lists, times))
        which, at = ranges(cut, self.end[distinct])
        self.end[distinct] = cut
        return {"list": distinct[which], **picked(self.columns, at)}

    def append(self, entries: Arrays, *keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Put entries at the ends of their lists, sorted by `keys`; return the lists and places."""
        order = np.lexsort((*keys[::-1], entries["list"]))
        lists, counts = np.unique(entries["list"], return_counts=True)
        full = self.end[lists] + counts > self._limit[lists]
        if full.any():
            self._move(lists[full], counts[full])
        which, at = ranges(self.end[lists], self.end[lists] + counts)
        for name in self.columns.keys() & entries.keys():
            self.columns[name][at] = entries[name][order]
        self.end[lists] += counts
        return lists[which], at

    def _move(self, lists: np.ndarray, more: np.ndarray) -> None:
        sizes = self.end[lists] - self.start[lists]
        places = 2 * (sizes + more)
        limit = self._used + np.cumsum(places)
        if limit[-1] > self._size:
            raise NoRoomError
        which, at = self.positions(lists)
        shift = limit - places - self.start[lists]
        for column in self.columns.values():
            column[at + shift[which]] = column[at]
        self.start[lists] += shift
        self.end[lists] += shift
        self._limit[lists], self._used = limit, int(limit[-1])
