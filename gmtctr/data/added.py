"""What a data set knows of the events in it, so that none of them counts twice."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import TypeAdapter

from gmtctr.data.codecs.fields import FieldCodec
from gmtctr.data.lookup import ranges
from gmtctr.storage import check_format, fingerprint, map_arrays, read_json, save_arrays, write_json

FORMAT_VERSION = 2
ADDED, ABOUT = "added", "about.json"  # in a data set's folder: its copy of data.added
# Columns of the added rows: each one's event ID or key; its place in the order of versions; and
# whether it merges with the versions before it. If not, it replaces them.
KEY, ORDER, MERGES = "#key", "#order", "#merges"
HELD_ORIGIN = 2**62  # numbers from here on stand for the events of a trained run
_WITHDRAWN, _EVENT_IDS = "withdrawn.parquet", "event_ids"
_CODECS = TypeAdapter(dict[str, dict[str, FieldCodec]])


def file_name(kind: str | None, number: int | str) -> str:
    """The name of a part of the added events, or of the added rows of a table."""
    return f"{f'rows-{fingerprint(kind)}' if kind else 'events'}-{number}.parquet"


def files_of(folder: Path | str | None, kind: str | None) -> list[Path]:
    return sorted(Path(folder).glob(file_name(kind, "*"))) if folder else []


def first_stamp(store: str) -> int:
    """A store of format 1 has no stamps. Each change's is this number plus its own."""
    return int(store[:15], 16)


@dataclass(frozen=True)
class Intake:
    """What a retrained run has taken from a store. It lies beside the rows, in data.added."""

    store: str | None = None  # the ID of the store, unless that was a run's journal
    last: int = 0  # the number of the last change that was read
    stamp: int = 0  # and its stamp
    stamps: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))  # of all; ascending
    withdrawn: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))  # identities
    codecs: dict[str, dict[str, FieldCodec]] = field(default_factory=dict)  # the parent's, by owner

    def save(self, folder: Path) -> None:
        about = {"store": self.store, "last": self.last, "stamp": self.stamp}
        codecs = _CODECS.dump_python(self.codecs, mode="json")
        write_json(folder / ABOUT, {"format_version": FORMAT_VERSION, **about, "codecs": codecs})
        save_arrays(folder, {"stamps": self.stamps})
        pq.write_table(pa.table({"hash": self.withdrawn}), folder / _WITHDRAWN)

    @classmethod
    def load(cls, place: Path | str | None) -> Self:
        """An empty one, if there is no such folder."""
        if not (place and (folder := Path(place)).is_dir()):
            return cls()
        about = read_json(folder / ABOUT)
        withdrawn = pq.ParquetFile(folder / _WITHDRAWN).read()[0].to_numpy()
        if about["format_version"] == 1:
            start, last = first_stamp(about["store"] or "0"), about["last"]
            return cls(about["store"], last, start + last, start + 1 + np.arange(last), withdrawn)
        check_format(about, FORMAT_VERSION, f"{folder} holds added events")
        stamps, codecs = map_arrays(folder)["stamps"], _CODECS.validate_python(about["codecs"])
        return cls(about["store"], about["last"], about["stamp"], stamps, withdrawn, codecs)

    def has(self, stamps: np.ndarray | list[int]) -> np.ndarray:
        return self.stamps.searchsorted(stamps, "right") > self.stamps.searchsorted(stamps)


@dataclass(frozen=True)
class EventIndex:
    """Finds a data set's events by their identities."""

    hashes: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))  # ascending
    # For each, a number that stands for the event, and its row of the log; or -1 if it is a line
    # that is no impression.
    rows: np.ndarray = field(default_factory=lambda: np.zeros((0, 2), np.int64))

    @classmethod
    def of(cls, hashes: np.ndarray, rows: np.ndarray) -> Self:
        order = np.argsort(hashes, kind="stable")
        return cls(hashes[order], np.c_[HELD_ORIGIN + np.arange(len(order)), rows[order]])

    def save(self, folder: Path) -> None:
        if len(self.hashes):
            save_arrays(folder / _EVENT_IDS, {"hashes": self.hashes, "rows": self.rows})

    @classmethod
    def load(cls, folder: Path) -> Self:
        """The index of the data set in `folder`."""
        return cls(**map_arrays(folder / _EVENT_IDS))

    def matches(self, hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Every pair of one of `hashes` and an equal one of the index, as the places of both."""
        start, end = (self.hashes.searchsorted(hashes, side) for side in ("left", "right"))
        return ranges(start, end)
