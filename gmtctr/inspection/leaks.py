"""How well each column alone predicts the label of the training rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from gmtctr.data.arrays import FieldArrays
from gmtctr.data.dataset import OPEN, TRAIN, Dataset, among_pairs
from gmtctr.data.fields import PADDING, Field
from gmtctr.data.schema import ITEM, USER
from gmtctr.data.times import EARLIEST, LATEST
from gmtctr.metrics import auc

_ROWS = 200_000  # at most, evenly spread over training
_LEAST = 30  # rows behind any verdict
_BINS = 32
_SUSPECT_AUC = 0.8  # about what a whole model reaches on honest logs
_SURE = 0.98


@dataclass(frozen=True)
class Strength:
    field: Field
    auc: float
    sure: float  # the share of rows that it shows to be clicks, as a purchase would
    target: str | None = None  # the further target that this is about; or else the label

    @property
    def suspicion(self) -> str | None:
        label = f"the target '{self.target}'" if self.target else "the label"
        if self.auc >= _SUSPECT_AUC:
            return f"alone predicts {label} with AUC {self.auc:.2f}"
        if self.sure >= 0.01:
            positives = f"positives of {label}" if self.target else "clicks"
            return f"marks {self.sure:.0%} of rows as all but certain {positives}"
        return None


def strengths(dataset: Dataset) -> list[Strength]:
    """Of the context, and of the features of users and items.

    Click rates by value are learnt on one half of the rows and judged on the other. The halves are
    of the period, or for a feature, of the entities: a column that only names them is no leak.
    A column is measured against the label, unless only a further target makes it a suspect.
    """
    found = _strengths(dataset, 0)
    for number, target in enumerate(dataset.settings.further_targets, start=1):
        for k, strength in enumerate(_strengths(dataset, number)):
            if strength.suspicion and not found[k].suspicion:
                found[k] = replace(strength, target=target.name)
    return found


def _strengths(dataset: Dataset, target: int) -> list[Strength]:
    log = dataset.log
    if not len(rows := _judged_rows(dataset, target)):
        return []
    label = log.labels_of(target)[rows]
    owners = [(dataset.context, log.context, rows, np.arange(len(rows)) < len(rows) / 2)]
    for role in dataset.settings.roots:
        entities, nodes = dataset.entities[role], getattr(log, role)[rows]
        halves = np.random.default_rng(0).permutation(len(entities)) % 2 == 0
        known = entities.rows_at(nodes, log.time[rows])
        owners.append((entities.encoders, entities.values, known, halves[nodes]))
    found = []
    for encoders, values, at, half in owners:
        coded = [field for field in encoders.fields if field.kind != "vector"]
        for field, (row, code) in zip(coded, _codes(values, at), strict=True):
            found += [] if field.is_id else [_strength(field, row, code, label, half)]
        for field, vectors in zip(encoders.vector_fields, values.vectors, strict=True):
            found.append(_linear_strength(field, vectors[at], label, half))
    return found


def relation_strengths(dataset: Dataset) -> list[Strength]:
    """Of each relation between users and items: whether it shows a row its own pair."""
    log, rows, found = dataset.log, _judged_rows(dataset), []
    each = np.arange(len(rows))
    for edges in dataset.relations:
        if sorted(edges.types) == [ITEM, USER]:
            time = np.full(len(edges.source), EARLIEST) if edges.time is None else edges.time
            order = np.argsort(time, kind="stable")
            users, items = (edges.source, edges.target)[:: 1 if edges.types[0] == USER else -1]
            at = among_pairs(log.user[rows], log.item[rows], users[order], items[order])
            shown = np.r_[time[order], LATEST][at] < log.time[rows]
            field = Field(edges.name, "categorical", "relation")
            found.append(_strength(field, each, shown * 1, log.label[rows], each < len(each) / 2))
    return found


def _judged_rows(dataset: Dataset, target: int = 0) -> np.ndarray:
    rows = dataset.log.rows_of(TRAIN)
    rows = rows[:: max(-(-len(rows) // _ROWS), 1)]
    return rows[dataset.log.labels_of(target)[rows] != OPEN]


def _codes(values: FieldArrays, at: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each field, its codes and the row of each. Numbers are binned."""
    each = np.arange(len(at))
    for codes in values.categories.T:
        yield each, codes[at]
    for ragged in values.lists:
        lists = ragged.take(at)
        size = np.diff(lists.offsets)
        empty = each[size == 0]
        codes = np.r_[lists.codes, np.full(len(empty), PADDING)] - PADDING
        yield np.r_[np.repeat(each, size), empty], codes
    for numbers in values.numbers.T:
        # A value on an edge has a bin to itself, and so has 0, which stands for a missing one.
        x = numbers[at]
        edges = np.unique(np.r_[np.quantile(x, np.linspace(0, 1, _BINS), method="lower"), 0])
        yield each, np.searchsorted(edges, x) + np.searchsorted(edges, x, side="right")


def _linear_strength(
    field: Field, vectors: np.ndarray, label: np.ndarray, half: np.ndarray
) -> Strength:
    """By ridge regression. Having a vector is an input too: only a buyer writes a review."""
    inputs, areas = np.column_stack([vectors, vectors.any(axis=1), np.ones(len(label))]), []
    for learnt in (half, ~half):
        judged, known = label[~learnt], inputs[learnt]
        if min(judged.sum(), (1 - judged).sum()) < _LEAST / 2:
            return Strength(field, 0.5, 0)
        gram = known.T @ known + np.eye(known.shape[1])
        areas.append(auc(judged, inputs[~learnt] @ np.linalg.solve(gram, label[learnt] @ known)))
    present = _strength(field, np.arange(len(label)), inputs[:, -2].astype(int), label, half)
    return Strength(field, float(np.array(areas).mean()), present.sure)


def _strength(
    field: Field, row: np.ndarray, code: np.ndarray, label: np.ndarray, half: np.ndarray
) -> Strength:
    areas, sure, size = [], np.zeros(len(label), bool), code.max() + 1
    for learnt in (half, ~half):
        judged = label[~learnt]
        if min(judged.sum(), (1 - judged).sum()) < _LEAST / 2:
            return Strength(field, 0.5, 0)
        shown = np.bincount(code, learnt[row], size)
        clicked = np.bincount(code, (learnt * label)[row], size)
        rate = (clicked + label.mean()) / (shown + 1)
        score = np.bincount(row, rate[code]) / np.bincount(row)
        areas.append(auc(judged, score[~learnt]))
        telling = (shown >= _LEAST) & (clicked >= _SURE * shown)
        sure |= ~learnt & (np.bincount(row, telling[code]) > 0)
    borne_out = sure.any() and label[sure].mean() >= _SURE and label.mean() < 0.9
    return Strength(field, float(np.array(areas).mean()), float(sure.mean()) * borne_out)
