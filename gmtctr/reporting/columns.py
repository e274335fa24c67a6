"""The columns that a report can slice by, and how each divides the test rows."""

from collections import Counter
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from gmtctr.data.arrays import FieldArrays, Ragged
from gmtctr.data.dataset import Dataset
from gmtctr.data.encoders import Encoders
from gmtctr.data.fields import Field
from gmtctr.reporting.collect import Contest
from gmtctr.reporting.explain.values import vocabulary
from gmtctr.runs.folder import Run

Slices = list[tuple[str, np.ndarray]]  # each with its name, and a mask of the test rows
_MOST, _RANGES = 8, 5  # the most slices of a categorical column, and of a numeric one
_EMPTY = "(empty)"


def sliceable(contest: Contest) -> dict[str, Callable[[], Slices]]:
    """The columns that `by=` takes. A name that two tables share is written as in user.age."""
    found: dict[str, Callable[[], Slices]] = {}
    for key, run in {run.data_key: run for run in contest.runs}.items():
        dataset = contest.datasets[key]
        fields = [field for field in dataset.fields if field.kind != "vector"]
        of_context = {
            f.name: partial(_of_field, run, dataset, f) for f in fields if f.owner == "context"
        }
        of_context |= {column: partial(_kept, run, column) for column in dataset.settings.keep}
        listed = [field for field in fields if field.owner in dataset.settings.roots]
        uses = Counter([*of_context, *(field.name for field in listed)])
        for field in listed:
            name = field.name if uses[field.name] == 1 else f"{field.owner}.{field.name}"
            of_context[name] = partial(_of_field, run, dataset, field)
        found |= of_context
    return found


def _kept(run: Run, column: str) -> Slices:
    table = run.predictions()
    name = f"{column}_kept" if f"{column}_kept" in table.column_names else column
    return divide(table[name].to_pandas())


def _of_field(run: Run, dataset: Dataset, field: Field) -> Slices:
    """A run holds a field as its models read it, so rare values are merged and numbers rounded."""
    encoders, values, rows = _stored(dataset, field, run.test_rows())
    fitted = encoders.fitted[encoders.fields.index(field)]
    place = [other for other in encoders.fields if other.kind == field.kind].index(field)
    if field.kind == "categorical":
        return divide(vocabulary(fitted).take(values.categories[rows, place]).to_pandas())
    if field.kind == "list":
        return _by_member(values.lists[place].take(rows), vocabulary(fitted).to_pylist())
    scaled, knots = values.numbers[rows, place], fitted["scaled"].to_numpy().astype(np.float32)
    numbers = np.interp(scaled, knots, fitted["value"].to_numpy())
    text = pd.Series(numbers).map(partial(_rounded, exact=set(fitted["value"].to_pylist())))
    # An empty cell is stored as 0, and so is a value that lies exactly at the median.
    middle = fitted["value"].to_numpy()[knots == 0]
    empty = f"({middle[0]:.10g} or empty)" if len(middle) else _EMPTY
    return [(empty if name == _EMPTY else name, at) for name, at in divide(text.where(scaled != 0))]


def _rounded(number: float, exact: set[float]) -> str:
    return f"{number:.15g}" if number in exact else f"{float(f'{number:.5g}'):.15g}"


def _stored(
    dataset: Dataset, field: Field, rows: np.ndarray
) -> tuple[Encoders, FieldArrays, np.ndarray]:
    """The arrays that hold a field, and where in them each of the log's `rows` reads it."""
    log = dataset.log
    if field in dataset.context.fields:
        return dataset.context, log.context, rows
    entities = dataset.entities[field.owner]
    at = entities.rows_at(getattr(log, field.owner)[rows], log.as_of[rows])
    return entities.encoders, entities.values, at


def _by_member(lists: Ragged, names: list[str]) -> Slices:
    """A slice for each of the most frequent values. A row is in the slice of each of its values."""
    sizes = np.diff(lists.offsets)
    row, counts = np.repeat(np.arange(len(sizes)), sizes), np.bincount(lists.codes)
    order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    named = order[: _MOST - (len(order) > _MOST)]
    chosen = [(names[code], lists.codes == code) for code in named]
    chosen.append((f"({len(order) - len(named):,} others)", ~np.isin(lists.codes, named)))
    slices = [(name, np.bincount(row[inside], minlength=len(sizes)) > 0) for name, inside in chosen]
    return [(name, inside) for name, inside in [*slices, (_EMPTY, sizes == 0)] if inside.any()]


def divide(values: pd.Series) -> Slices:
    """Named masks that partition the rows, by ranges of numbers or the most frequent values."""
    text = values.astype("string").fillna("").str.strip()
    filled = (text != "").to_numpy(bool)
    numbers = pd.to_numeric(text, errors="coerce").to_numpy(float, na_value=np.nan)
    counts = text[filled].value_counts().sort_index().sort_values(ascending=False, kind="stable")
    numeric = np.isfinite(numbers[filled]).all() and not text.str.match(r"0\d|\d{16}").any()
    if numeric and len(counts) > _MOST:
        shares = np.arange(1, _RANGES + 1) / _RANGES
        ends = np.unique(np.quantile(numbers[filled], shares, method="lower"))
        part = np.searchsorted(ends, numbers)
        slices = [(_range(numbers[part == k]), part == k) for k in range(len(ends))]
    else:
        named = list(counts.index[: _MOST - (len(counts) > _MOST)])
        named = sorted(named, key=float) if numeric else named
        slices = [(str(name), (text == name).to_numpy(bool)) for name in named]
        rest = filled & ~text.isin(named).to_numpy(bool)
        slices.append((f"({len(counts) - len(named):,} others)", rest))
    return [(name, inside) for name, inside in [*slices, (_EMPTY, ~filled)] if inside.any()]


def _range(numbers: np.ndarray) -> str:
    return " to ".join(dict.fromkeys(f"{end:.10g}" for end in (numbers.min(), numbers.max())))
