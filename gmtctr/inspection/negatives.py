"""Finds context by which a sampled negative differs from a positive.

A negative keeps its positive's context. A price there then belongs to another item.
"""

from collections.abc import Iterator

import numpy as np

from gmtctr.data.dataset import Dataset
from gmtctr.data.fields import Field
from gmtctr.data.schema import ITEM, USER
from gmtctr.inspection import roles
from gmtctr.inspection.totals import whole_histories
from gmtctr.metrics import auc

_LEAST = 30  # rows of each label
# The AUC from which a column describes the item. Below it, as with the weather, it is a signal.
_TELLING = {"categorical": 0.75, "numeric": 0.65}
_TELLING_OF_MONEY = 0.52  # and that of a column which is named like a part of a purchase
_MONEY = "price total subtotal amount cost discount tax shipping value quantity qty"


def context_of_the_item(dataset: Dataset) -> Iterator[tuple[Field, float]]:
    """The context columns that follow the item, each with the AUC that this would give away."""
    log, columns = dataset.log, [*dataset.log.context.categories.T, *dataset.log.context.numbers.T]
    fields = [field for field in dataset.context.fields if field.kind in _TELLING]
    (rows, last), (of_user, last_of_user) = (_after_positives(dataset, r) for r in (ITEM, USER))
    again = (log.label[of_user] == 1) & (log.time[last_of_user] < log.as_of[of_user])
    for field, values in zip(fields, columns, strict=True):
        same = values[of_user[again]] == values[last_of_user[again]]
        if len(same) >= _LEAST and same.mean() >= 0.95:  # it describes the user
            continue
        limit = _TELLING_OF_MONEY if roles.mentions(field.name, _MONEY) else _TELLING[field.kind]
        is_category = field.kind == "categorical"
        # The commonest category, such as "search", may say nothing of the item.
        usual = int(np.bincount(values[rows], None, 1).argmax()) if is_category else 0
        for blank in dict.fromkeys([0, usual]):
            stated = ~(np.isin(values[rows], [0, blank]) | np.isin(values[last], [0, blank]))
            apart, label = np.abs(values[rows] - values[last])[stated], log.label[rows][stated]
            if (fewer := np.bincount(label, minlength=2).min()) < _LEAST:
                break
            area = auc(label, -apart if field.kind == "numeric" else 1.0 * (apart == 0)) or 0.5
            if area >= max(limit, 0.5 + 2 / np.sqrt(fewer)):  # which is five standard errors
                yield field, area
                break


def _after_positives(dataset: Dataset, role: str) -> tuple[np.ndarray, np.ndarray]:
    """Rows, and for each the last positive before it with the same user, or the same item."""
    log, rows = dataset.log, whole_histories(dataset, role)
    rows = rows[np.argsort(getattr(log, role)[rows], kind="stable")]
    last = rows[np.maximum.accumulate((log.label[rows] == 1) * np.arange(len(rows)))][:-1]
    found = (getattr(log, role)[last] == getattr(log, role)[rows[1:]]) & (log.label[last] == 1)
    return rows[1:][found], last[found]
