"""Finds columns that were counted from the log's own labels, such as an item's orders to date.

An honest feature can tell an item's true rate at best. Around that rate, the item's positives still
scatter as coin tosses do. A column that takes away some of this scatter has seen the tosses.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.stats import binom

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
    """Each such column, with a word for the rows that it was counted over."""
    log = dataset.log
    for role in dataset.settings.roots:
        rows, entities = whole_histories(dataset, role), dataset.entities[role]
        label = log.labels_of(target)[rows] == 1
        at = entities.rows_at(getattr(log, role)[rows], log.as_of[rows])
        columns = [*_columns(entities.encoders, entities.values, at)]
        columns += _columns(dataset.context, log.context, rows)
        columns += _columns(dataset.outcomes, log.outcomes, rows)
        for name, key in _groupings(dataset, role, rows) if len(rows) else ():
            _, first, group = np.unique(key, return_index=True, return_inverse=True)
            shown, positives = np.bincount(group), np.bincount(group, label)
            mixed = (positives > 0) & (positives < shown)
            for field, codes, numbers in columns:
                # An outcome that is mostly blank has one value in most groups too.
                telling = mixed & (codes[first] != pd.Series(codes[first]).mode()[0])
                varies = np.bincount(group, codes != codes[first][group])[telling] > 0
                if len(varies) < _GROUPS_IN_BIN or varies.mean() > 1 - _CONSTANT:
                    continue
                bins = codes[first]
                if field.kind == "numeric":
                    bins = binned(bins, min(len(first) // _GROUPS_IN_BIN + 2, _BINS))
                counts = bins, shown, positives
                if _takes_scatter(*counts) or _is_floor(numbers[first], *counts):
                    yield field, name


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
        if versions := dataset.entities[role].versions:
            yield f"{role} and version", paired(nodes, np.unique(versions.time).searchsorted(time))


def _takes_scatter(bins: np.ndarray, shown: np.ndarray, positives: np.ndarray) -> bool:
    """Whether the groups of one bin agree better than coin tosses could."""
    bins, shown, positives = (own[shown > 1] for own in (bins, shown, positives))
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


def _is_floor(
    numbers: np.ndarray, bins: np.ndarray, shown: np.ndarray, positives: np.ndarray
) -> bool:
    """Whether no group has fewer positives than the column says, though chance would give many.

    It says so many times its smallest value; or, as an amount of money does, just one.
    """
    rate = np.bincount(bins, positives)[bins] / np.bincount(bins, shown)[bins]
    order = np.lexsort((np.random.default_rng(0).random(len(shown)), shown))
    units = np.round(numbers / numbers.min(where=numbers > 0, initial=np.inf))
    for floor in (units, bins != np.bincount(bins, positives == 0).argmax()):
        below = (positives < floor).sum()
        # Groups of the same size show what is possible: a log may have only users who clicked.
        possible = (positives[order][1:] < floor[order][:-1]).sum()
        least = max(_MISSING, 10 * below)
        if possible >= least and binom.cdf(floor - 1.0, shown, rate).sum() >= least:
            return True
    return False
