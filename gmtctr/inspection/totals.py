"""Finds columns that were counted from the log's own labels, such as an item's orders to date.

An honest feature can tell an item's true rate at best. Around that rate, the item's positives still
scatter as coin tosses do. A column that takes away some of this scatter has seen the tosses.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import bdtr, bdtrc

from gmtctr.data.arrays import FieldArrays
from gmtctr.data.dataset import NOBODY, TRAIN, Dataset
from gmtctr.data.encoders import Encoders
from gmtctr.data.fields import Field
from gmtctr.data.lookup import paired
from gmtctr.data.schema import USER
from gmtctr.data.times import parse_duration
from gmtctr.io.chunks import in_chunks, where_true

_ROWS = 300_000  # about as many are looked at
_BINS, _GROUPS_IN_BIN = 32, 10
_MANY = 100  # values
_CONSTANT = 0.8  # the share of groups in which a total has one value
_SCATTER, _ERRORS = 0.75, 5  # a total leaves less of the scatter, by this many standard errors
_MISSING = 8  # groups that chance would have put below their total


def whole_histories(dataset: Dataset, role: str) -> np.ndarray:
    """All the rows of some users, or of some items, in order of time."""
    log, step = dataset.log, -(-len(dataset.log) // _ROWS)
    has_copies = dataset.settings.has_late_labels

    def chosen(nodes: np.ndarray, is_edge: np.ndarray) -> np.ndarray:
        return (nodes != NOBODY) & ((nodes - 1) % step == 0) & (is_edge | (not has_copies))

    return where_true(in_chunks(chosen, getattr(log, role), log.is_edge))[: 2 * _ROWS]


def binned(numbers: np.ndarray, bins: int = _BINS) -> np.ndarray:
    """A value on an edge has a bin to itself, and so has 0, which stands for a missing one."""
    edges = np.quantile(numbers, np.linspace(0, 1, bins), method="lower") if len(numbers) else []
    edges = np.unique(np.r_[edges, 0])
    return np.searchsorted(edges, numbers) + np.searchsorted(edges, numbers, side="right")


def counted_from_log(dataset: Dataset, target: int) -> Iterator[tuple[Field, str]]:
    """The columns that were counted from the labels, each with a word for what it counts over."""
    log = dataset.log
    for role in dataset.settings.roots:
        rows, entities = whole_histories(dataset, role), dataset.entities[role]
        label = log.labels_of(target)[rows] == 1
        at = entities.rows_at(getattr(log, role)[rows], log.as_of[rows])
        columns = [*_columns(entities.encoders, entities.values, at)]
        columns += _columns(dataset.context, log.context, rows)
        columns += _columns(dataset.outcomes, log.outcomes, rows)
        keys = [(f"'{f.name}'", codes) for f, codes, _ in columns if _has_many_values(f, codes)]
        for name, key in [*_groupings(dataset, role, rows), *keys] if len(rows) else ():
            _, first, group = np.unique(key, return_index=True, return_inverse=True)
            shown, positives = np.bincount(group), np.bincount(group, label)
            mixed = (positives > 0) & (positives < shown)
            for field, codes, numbers in columns:
                # An outcome that is mostly blank has one value in most groups too.
                blank = pd.Series(codes[first][positives == positives.min()]).mode()[0]
                telling = mixed & (codes[first] != blank)
                if codes is key or telling.sum() < _GROUPS_IN_BIN:
                    continue
                varies = np.bincount(group, codes != codes[first][group])[telling] > 0
                if varies.mean() > 1 - _CONSTANT:
                    continue
                bins = codes[first]
                if field.kind == "numeric":
                    bins = binned(bins, min(len(first) // _GROUPS_IN_BIN + 2, _BINS))
                stated, counts = numbers[first], (shown, positives)
                is_total = _takes_scatter(bins, *counts) or _is_bound(stated, bins, *counts)
                if is_total or _shares_tosses(stated, *counts):
                    yield field, name


def _has_many_values(field: Field, codes: np.ndarray) -> bool:
    """Whether a total may have been counted over this column, as over a query or a seller."""
    return (
        field.kind == "categorical" and field.owner != "outcome" and codes.max(initial=0) >= _MANY
    )


def steps(dataset: Dataset) -> Iterator[tuple[Field, str, np.ndarray, np.ndarray]]:
    """For each context column and role: training rows, and how it moved since the role's last."""
    log = dataset.log
    for role in (
        dataset.settings.roots if dataset.settings.timed and dataset.settings.labelled else ()
    ):
        rows = whole_histories(dataset, role)
        rows = rows[log.part[rows] == TRAIN]
        rows = rows[np.argsort(getattr(log, role)[rows], kind="stable")]
        again = np.flatnonzero(np.diff(getattr(log, role)[rows]) == 0)
        for field, _, numbers in _columns(dataset.context, log.context, rows):
            yield field, role, rows[again + 1], 1 + np.sign(np.diff(numbers)[again]).astype(int)


def _columns(
    encoders: Encoders, values: FieldArrays, at: np.ndarray
) -> Iterator[tuple[Field, np.ndarray, np.ndarray]]:
    """Each category and number: as it is encoded, and as the file's number, or else 0."""
    encoded = {"categorical": iter(values.categories.T), "numeric": iter(values.numbers.T)}
    for field, fitted in zip(encoders.fields, encoders.fitted, strict=True):
        if field.kind not in encoded:
            continue
        codes = next(encoded[field.kind])[at]
        if field.kind == "numeric":
            numbers = np.interp(codes, fitted["scaled"].to_numpy(), fitted["value"].to_numpy())
            yield field, codes, numbers * (codes != 0)
        elif not field.is_id:
            known = pd.to_numeric(fitted["value"].to_pandas(), errors="coerce").astype(float)
            yield field, codes, np.nan_to_num(np.r_[0, known], posinf=0, neginf=0)[codes]


def _groupings(dataset: Dataset, role: str, rows: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Keys for the rows that a total may cover. No label may decide where a group ends."""
    log, nodes = dataset.log, getattr(dataset.log, role)[rows]
    yield role, nodes
    if role == USER:
        yield "user and item", paired(nodes, log.item[rows])
    if role == USER and log.page is not None:
        yield "page", log.page[rows]
    if dataset.settings.timed:
        time = log.as_of[rows]
        for name, length in (("day", "1d"), ("hour", "1h")):
            period = time // parse_duration(length)
            yield f"{role} and {name}", paired(nodes, period - period.min())
        if role == USER:
            order = np.argsort(nodes, kind="stable")
            ends = (np.diff(nodes[order]) != 0) | (np.diff(time[order]) > parse_duration("30m"))
            yield "visit", np.r_[0, ends.cumsum()][np.argsort(order)]
        if versions := dataset.entities[role].versions:
            yield f"{role} and version", paired(nodes, np.unique(versions.time).searchsorted(time))


def _takes_scatter(bins: np.ndarray, shown: np.ndarray, positives: np.ndarray) -> bool:
    """Whether the groups of one bin agree better than coin tosses could."""
    bins, shown, positives = (column[shown > 1] for column in (bins, shown, positives))
    bins = np.unique(bins, return_inverse=True)[1]
    if len(bins) < 4 * (bins.max() + 1) or _scatter(0 * bins, shown, positives) < 0.9:
        return False  # the latter as where each page has one positive
    error = np.sqrt(2 / len(bins) + 1 / min(positives.sum(), (shown - positives).sum()))
    return _scatter(bins, shown, positives) < min(_SCATTER, np.exp(-_ERRORS * error))


def _scatter(bins: np.ndarray, shown: np.ndarray, positives: np.ndarray) -> float:
    """The variance of the groups' positives around a line for each bin, where 1 is binomial."""

    def mean(values: np.ndarray) -> np.ndarray:
        return (np.bincount(bins, values / shown) / np.bincount(bins, 1 / shown))[bins]

    size = shown - mean(shown)
    fitted = mean(positives) + size * mean(size * positives) / (mean(size**2) + 1e-9)
    rate, free = (fitted / shown).clip(0, 1), 1 - 2 * (bins.max() + 1) / len(bins)
    # One toss is added to each side, so that labels which never vary count as binomial.
    return float(((positives - fitted) ** 2 / shown).sum() / free + 1) / (rate @ (1 - rate) + 1)


def _is_bound(
    numbers: np.ndarray, bins: np.ndarray, shown: np.ndarray, positives: np.ndarray
) -> bool:
    """Whether no group has fewer positives than the column says, though chance would give many.

    It says so many times its smallest value; or, as an amount of money does, just one. A total that
    began before the log is a bound too: no group has more positives.
    """
    order = np.argsort(shown + np.random.default_rng(0).random(len(shown)))
    units = np.round(numbers / numbers.min(where=numbers > 0, initial=np.inf))
    stated = bins != np.bincount(bins, positives == 0).argmax()
    rate = np.bincount(bins, positives)[bins] / np.bincount(bins, shown)[bins]
    for sign, bound in ((1, units), (1, stated), (-1, units)):
        least = max(_MISSING, 10 * (sign * (positives - bound) < 0).sum())
        # Groups of the same size show what is possible: a log may have only users who clicked.
        if (sign * (positives[order][1:] - bound[order][:-1]) < 0).sum() < least:
            continue
        k = np.nan_to_num(bound - float(sign > 0), nan=-1).clip(-1, shown)
        chance = (bdtr if sign > 0 else bdtrc)(k, shown, rate)
        if np.where(k < 0, sign < 0, chance).sum() >= least and not np.isnan(bound).any():
            return True
    return False


def _shares_tosses(numbers: np.ndarray, shown: np.ndarray, positives: np.ndarray) -> bool:
    """Whether a count agrees with the positives better than a count of other tosses could.

    This finds a total of which the log is only a part, or that counts only some of the positives.
    """
    steps = np.diff(np.unique(np.r_[0, numbers.round(3)]))
    count = (exact := numbers / steps.min(initial=np.inf)).round()
    used = (shown > 1) & (count + positives > 0)
    count, shown, positives = count[used], shown[used], positives[used]
    fewest = min(count.sum(), positives.sum(), (shown - positives).sum())
    if fewest < 1 or count.min() < 0 or abs(exact - exact.round())[used][count > 0].mean() > 0.1:
        return False

    def misfit(basis: np.ndarray) -> float:
        fitted = basis * positives.sum() / basis.sum()
        return float(((positives - fitted) ** 2 / (count + positives)).mean())

    # A rate that is rounded to whole numbers explains the positives only together with their rows.
    if misfit(count) >= 0.9 * min(misfit(count * shown), misfit(shown)):
        return False
    variance = (positives * (shown - positives) / (shown - 1)).sum() / count.sum()
    error = np.sqrt(2 / len(count) + 1 / fewest)
    return bool(misfit(count) < variance * min(_SCATTER, np.exp(-_ERRORS * error)))
