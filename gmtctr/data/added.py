"""The added rows that a data set was trained on, and which events it holds, so that none of them
counts twice."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gmtctr.io.cells import LIST_MARK, TEXT
from gmtctr.io.chunks import in_chunks
from gmtctr.storage import check_format, fingerprint, map_arrays, read_json, save_arrays

FORMAT_VERSION = 1
ADDED, ABOUT = "added", "about.json"  # in a data set's folder: its copy of data.added
WITHDRAWN = "withdrawn.parquet"  # there too: the hashes of events that the files must not give
KEY = "#key"  # the column of the added rows that holds each one's event ID or key
RELATION = "relations."  # starts the kind of an added row of a relation table
_EVENT_IDS = "event_ids"
_FIRST_ORIGIN = 2**62  # beyond the number of any change


def file_name(kind: str | None, number: int | str) -> str:
    """Of a part of the added events, or of the added rows of a table."""
    return f"{f'rows-{fingerprint(kind)}' if kind else 'events'}-{number}.parquet"


def files_of(folder: Path, kind: str | None) -> list[Path]:
    return sorted(folder.glob(file_name(kind, "*")))


def event_hashes(ids: pa.Array, user: pa.Array, item: pa.Array) -> np.ndarray:
    """The user and the item count too, since a file's column may only number its own rows."""

    def hashed(*parts: pa.Array) -> np.ndarray:
        text = pc.binary_join_element_wise(*parts, pa.scalar(LIST_MARK, TEXT))
        objects = text.to_numpy(zero_copy_only=False)
        return pd.util.hash_array(objects, categorize=False).view(np.int64)

    return in_chunks(hashed, ids, user, item)


@dataclass(frozen=True)
class Holdings:
    store: str | None = None  # the ID of the store whose changes it holds
    last: int = 0  # up to this number
    hashes: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))  # ascending
    # For each, a number that stands for the event, and its row of the log; or -1 if it is a line
    # that is no impression.
    rows: np.ndarray = field(default_factory=lambda: np.zeros((0, 2), np.int64))

    @classmethod
    def of(cls, hashes: np.ndarray, rows: np.ndarray) -> Self:
        hashes, first = np.unique(hashes, return_index=True)
        return cls(hashes=hashes, rows=np.c_[_FIRST_ORIGIN + np.arange(len(first)), rows[first]])

    def save(self, folder: Path) -> None:
        """Its events. The store and the number are among the added files."""
        if len(self.hashes):
            save_arrays(folder / _EVENT_IDS, {"hashes": self.hashes, "rows": self.rows})

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Those of the data set in `folder`."""
        about = {"store": None, "last": 0}
        if (folder / ADDED).is_dir():
            about = read_json(folder / ADDED / ABOUT)
            check_format(about, FORMAT_VERSION, f"{folder} holds added events")
        arrays = map_arrays(folder / _EVENT_IDS) if (folder / _EVENT_IDS).is_dir() else {}
        return cls(about["store"], about["last"], **arrays)  # type: ignore[arg-type]

    def find(self, hashes: np.ndarray) -> np.ndarray:
        """The place of each among these, or -1."""
        places = np.searchsorted(self.hashes, hashes).clip(max=len(self.hashes) - 1)
        return np.where(self.hashes[places] == hashes, places, -1)
