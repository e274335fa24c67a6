"""How much of the scored rows a run does not know. Rows of unknowns all get much the same score."""

import logging
from collections import Counter
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gmtctr.data.dataset import NOBODY, Dataset, Impressions
from gmtctr.data.fields import UNKNOWN
from gmtctr.io.cells import is_empty, shown
from gmtctr.io.chunks import CHUNK

log = logging.getLogger(__name__)

_ALIKE = "Values are compared as text: spell them as the log does."


class Unknowns:
    """Counts unknown values. It warns of a column once, so that a server's log stays short."""

    def __init__(self) -> None:
        self.shares: dict[str, float] = {}  # by column, in the latest rows that were checked
        # In all so far: "rows", and those with an unknown "user" or "item".
        self.totals = Counter[str]()
        self._warned: set[str] = set()

    def check(self, dataset: Dataset, rows: Impressions, text: Callable[[str], pa.Array]) -> None:
        """Counts what is unknown in `rows`. `text` gives a column that they were read from."""
        self.shares, roots = _shares(dataset, rows), dataset.settings.roots.values()
        self.totals["rows"] += len(rows)
        for kind, column in dataset.settings.roots.items():
            self.totals[kind] += round(self.shares.get(column, 0) * len(rows))
        lost = [c for c, share in self.shares.items() if share == 1 and c not in self._warned]
        # One new user, or one rare value, is ordinary. So is a request that names nobody.
        strangers = all(self.shares.get(column) == 1 for column in roots)
        examples = {}
        for column in lost:
            values = pc.unique(text(column)[:CHUNK])
            values = values.filter(~is_empty(values))
            if len(values) >= (1 if strangers and column in roots else 2):
                examples[column] = shown(values[0].as_py())
        if examples:
            self._warned.update(examples)
            role = {column: role for role, column in dataset.settings.roots.items()}
            names = " or ".join(role.get(column, f"value of '{column}'") for column in examples)
            such = " and ".join(examples.values())
            log.warning(
                f"Warning: the run knows no {names} of these rows, such as {such}. {_ALIKE}"
            )

    @property
    def notes(self) -> list[str]:
        shares = [f"{column} {share:.1%}" for column, share in self.shares.items() if share]
        return [f"Unknown to the run, or empty: {', '.join(shares)}."] if shares else []


def _shares(dataset: Dataset, rows: Impressions) -> dict[str, float]:
    """By column, the share of IDs with no node, or of context values with no embedding."""
    roots, fields = dataset.settings.roots, dataset.context.fields
    codes = {column: (getattr(rows, role), NOBODY) for role, column in roots.items()}
    lists = (ragged.codes for ragged in rows.context.lists)
    for field, values in zip(fields, (*rows.context.categories.T, *lists), strict=False):
        if field.size > 1:  # or else no value was frequent enough to be known
            codes.setdefault(field.name, (values, UNKNOWN))
    lost = {name: own == unknown for name, (own, unknown) in codes.items() if len(own)}
    return {name: int(np.count_nonzero(mask)) / len(mask) for name, mask in lost.items()}
