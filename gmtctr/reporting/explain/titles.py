"""The titles of items, which are shown beside their IDs."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from gmtctr.data.dataset import Dataset
from gmtctr.data.schema import ITEM, DataSettings
from gmtctr.io.names import type_suffix, words
from gmtctr.runs.folder import Run

LONGEST = 200  # characters


def title_column(data: DataSettings, columns: Iterable[str]) -> str | None:
    """The column that is named like the title or the name of an item, if there is one."""
    own = {ITEM, *words(data.item or "")}
    named = {column: words(column.removesuffix(type_suffix(column))) for column in columns}
    for ending in ("title", "headline", "name"):
        for column, parts in named.items():
            if parts[-1:] == [ending] and (ending != "name" or own.issuperset(parts[:-1])):
                return column
    return None


class Titles:
    """Looks in the explained rows, and then in the run's test rows."""

    def __init__(self, run: Run, dataset: Dataset, given: tuple[pa.Array, pa.Array] | None) -> None:
        self._sources = [given] if given else []
        data = dataset.settings
        if data.item and run.has_predictions and (column := title_column(data, data.keep)):
            kept = run.predictions().group_by([ITEM, column], use_threads=False).aggregate([])
            self._sources.append((kept[ITEM].cast(pa.string()), kept[column].cast(pa.string())))

    def of(self, kind: str, raw_id: str) -> str | None:
        """On one line, and cut short if it is long."""
        for ids, titles in self._sources if kind == ITEM and raw_id else ():
            for title in pc.unique(titles.filter(pc.equal(ids, raw_id))).to_pylist():
                if title := " ".join((title or "").split()):
                    return title if len(title) <= LONGEST else f"{title[: LONGEST - 1]}…"
        return None
