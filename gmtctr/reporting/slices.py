"""Test AUC within parts of the rows: by how much history they have, or by a column."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from gmtctr.io.names import plain_name
from gmtctr.metrics import auc
from gmtctr.reporting.collect import Contest
from gmtctr.reporting.explain.values import vocabulary
from gmtctr.runs.folder import Run

HISTORY = ""  # The `by` of the cold-start slices. No column can have this name.
_COLUMNS = ["by", "slice", "rows", "model", "auc"]
_MOST, _RANGES = 8, 5  # the most slices of a categorical column, and of a numeric one
_EMPTY = "(empty)"


def slice_table(contest: Contest, by: Sequence[str]) -> pd.DataFrame:
    """A line for each slice and contender. Columns that the contest lacks are passed over."""
    lines = [
        (HISTORY, name, part["rows"], contender.name, contender.test("slices", name, "auc").mean())
        for name, part in contest.contenders[0].figures[0]["slices"].items()
        for contender in contest.contenders
    ]
    offered = {plain_name(name): (name, run) for name, run in sliceable(contest).items()}
    for column, run in filter(None, map(offered.get, dict.fromkeys(map(plain_name, by)))):
        for name, inside in divide(_values(run, column)):
            for contender in contest.contenders:
                aucs = [auc(contest.label[inside], score[inside]) for score in contender.scores]
                mean = pd.Series(aucs, dtype=float).mean()
                lines.append((column, name, int(inside.sum()), contender.name, mean))
    return pd.DataFrame(lines, columns=_COLUMNS)


def sliceable(contest: Contest) -> dict[str, Run]:
    """The columns that `by=` takes, each with a run that has it."""
    found: dict[str, Run] = {}
    for run in {run.data_key: run for run in contest.runs}.values():
        context = [f.name for f in run.dataset().context.fields if f.kind == "categorical"]
        found |= dict.fromkeys([*run.config["data"]["keep"], *context], run)
    return found


def _values(run: Run, column: str) -> pd.Series:
    if column in run.config["data"]["keep"]:
        table = run.predictions()
        kept = table[f"{column}_kept" if f"{column}_kept" in table.column_names else column]
        return kept.to_pandas()
    dataset = run.dataset()
    number = [field.name for field in dataset.context.fields].index(column)
    codes = dataset.log.context.categories[run.test_rows(), number]
    return pd.Series(vocabulary(dataset.context.fitted[number]).take(codes).to_pylist())


def divide(values: pd.Series) -> list[tuple[str, np.ndarray]]:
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
