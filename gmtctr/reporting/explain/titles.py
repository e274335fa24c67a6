"""The titles of items, which are shown beside their IDs."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from gmtctr.data.dataset import Dataset
from gmtctr.data.row_columns import title_column
from gmtctr.data.schema import ITEM
from gmtctr.reporting.explain.values import one_line
from gmtctr.runs.folder import Run


class Titles:
    """Looks in the item table's text, then in the explained rows, then in the run's test rows."""

    def __init__(self, run: Run, dataset: Dataset, given: tuple[pa.Array, pa.Array] | None) -> None:
        self._sources = [given] if given else []
        data, self._items = dataset.settings, dataset.entities.get(ITEM)
        texts = list(self._items.texts) if self._items else []
        self._column = title_column(data, texts) or next(iter(texts), None)
        if data.item and run.has_predictions and (column := title_column(data, data.keep)):
            kept = run.predictions().group_by([ITEM, column], use_threads=False).aggregate([])
            self._sources.append((kept[ITEM].cast(pa.string()), kept[column].cast(pa.string())))

    def of(self, kind: str, raw_id: str, time: int) -> str | None:
        """The title of a node, as a row at this time reads it. Only items have one."""
        if kind != ITEM or not raw_id:
            return None
        return next(filter(None, map(one_line, self._found(raw_id, time))), None)

    def _found(self, raw_id: str, time: int) -> Iterator[str]:
        if self._items and self._column:
            (node,) = self._items.find([raw_id])
            yield self._items.text(node, time)[self._column] or ""
        for ids, titles in self._sources:
            yield from pc.unique(titles.filter(pc.equal(ids, raw_id))).drop_null().to_pylist()
