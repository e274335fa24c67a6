"""Finds the columns and relations whose values hold the label of the row that reads them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from gmtctr.data.arrays import FieldArrays
from gmtctr.data.dataset import NOBODY, OPEN, TRAIN, Dataset, Relation, among_pairs
from gmtctr.data.fields import PADDING, Field
from gmtctr.data.lookup import paired, ranges
from gmtctr.data.schema import HISTORY, ITEM, USER
from gmtctr.data.times import EARLIEST, LATEST
from gmtctr.inspection import roles
from gmtctr.inspection.totals import binned, counted_from_log, steps, whole_histories
from gmtctr.metrics import auc

_ROWS = 200_000  # at most, evenly spread over training
_LEAST = 15  # rows of each label behind an AUC
# The AUC from which one column is too good to be true; or is if named or behaving like an outcome.
_TOO_GOOD, _SUSPECT = 0.95, 0.8
_SURE, _SURE_ODDS = (0.9, 0.98), 200  # a sure value multiplies the odds by this, within those rates
_BY_CHANCE = 1e-9
_MATTERS = 0.02  # the share of all positives that sure values must mark
_FEW_ROWS = 5  # of a user or an item, whose history could not foretell its labels as well


@dataclass(frozen=True)
class Strength:
    field: Field
    auc: float = 0.5
    leak: str | None = None  # how it gives the label away, if it does
    is_total: bool = False  # whether it also holds the labels of later rows


def strengths(dataset: Dataset) -> list[Strength]:
    """How well each context column, outcome and feature predicts the labels by itself.

    A column is measured against the label, unless it gives only a further target away.
    """
    data, found = dataset.settings, dict[Field, Strength]()
    for target, name in enumerate(data.target_names):
        totals = (
            Strength(field, 0.5, f"was counted from '{name}' over each {group}", True)
            for field, group in counted_from_log(dataset, target)
        )
        for strength in (*totals, *_of_fields(dataset, target), *_of_steps(dataset, target)):
            if strength.field not in found or (strength.leak and not found[strength.field].leak):
                found[strength.field] = strength
    return [replace(s, leak=None) if data.is_known(s.field.name) else s for s in found.values()]


def outcome_strengths(dataset: Dataset, target: int) -> Iterator[Strength]:
    """How much each outcome says of a target, beyond what the label says of it."""
    log, rows = dataset.log, _judged_rows(dataset, target)
    if len(clicked := rows[log.label[rows] == 1]):
        rows = clicked if 0 < log.labels_of(target)[clicked].mean() < _SURE[0] else rows
    label, name = log.labels_of(target)[rows], dataset.settings.target_names[target]
    for field, codes in zip(dataset.outcomes.fields, _codes(log.outcomes, rows), strict=True):
        yield _strength(field, *codes, label, name)


def relation_strengths(dataset: Dataset) -> Iterator[Strength]:
    """How well each relation from users to items, or to their groups, predicts the labels.

    It holds the label if nearly every edge that a row sees to its own item has a positive row.
    """
    data, log = dataset.settings, dataset.log
    # Among positives alone, a user's earlier clicks are sure to stand out from random items.
    skipped = [edges.name for edges in dataset.event_relations] + [HISTORY] * (not data.labelled)
    for edges in dataset.relations:
        if edges.types.count(USER) != 1 or edges.column or edges.name in skipped:
            continue
        time = np.full(len(edges.source), EARLIEST) if edges.time is None else edges.time
        order = np.argsort(time, kind="stable")
        users, ends, kind = _seen_from(edges, USER)
        for rows, end in () if data.is_known(edges.name) else _rows_by_end(dataset, kind):
            at = among_pairs(log.user[rows], end, users[order], ends[order])
            shown = np.r_[time[order], LATEST][at] < log.as_of[rows]
            pairs, pair = np.unique(2 * paired(log.user[rows], end) + shown, return_inverse=True)
            sizes = np.bincount(pair)[pairs % 2 == 1]
            for target, name in enumerate(data.target_names if shown.any() else ()):
                label = log.labels_of(target)[rows] == 1
                # A pair with many rows has a positive in any case.
                if np.median(sizes) < 3 or ((1 - label[shown].mean()) ** sizes).sum() > _LEAST:
                    field = Field(edges.name, "categorical", "relation")
                    label = (np.bincount(pair, label) > 0).astype(np.int8)
                    yield _strength(field, np.arange(len(pairs)), pairs % 2, label, name)


def _seen_from(edges: Relation, role: str) -> tuple[np.ndarray, np.ndarray, str]:
    """The ends of this type, the other ends, and the type of those."""
    if edges.types[0] == role:
        return edges.source, edges.target, edges.types[1]
    return edges.target, edges.source, edges.types[0]


def _rows_by_end(dataset: Dataset, kind: str) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Rows with their items; or for each way in which items have nodes of a `kind`, with those."""
    item = dataset.log.item[rows := whole_histories(dataset, USER)]
    if kind == ITEM:
        yield rows, item
    for edges in dataset.relations:
        if kind != ITEM and set(edges.types) == {ITEM, kind}:
            items, ends, _ = _seen_from(edges, ITEM)
            order = np.argsort(items, kind="stable")
            start, end = (items[order].searchsorted(item, side) for side in ("left", "right"))
            which, at = ranges(start, np.minimum(end, start + _FEW_ROWS))
            yield rows[which], ends[order][at]


def _of_fields(dataset: Dataset, target: int) -> Iterator[Strength]:
    log, rows = dataset.log, _judged_rows(dataset, target)
    name = dataset.settings.target_names[target]
    label, owners = log.labels_of(target)[rows], [(dataset.context, log.context, rows)]
    for role in dataset.settings.roots:
        entities, nodes = dataset.entities[role], getattr(log, role)[rows]
        at = entities.rows_at(nodes, log.time[rows])
        named = at[nodes != NOBODY]
        if len(named) and np.median(np.bincount(named)[named]) <= _FEW_ROWS:
            owners.append((entities.encoders, entities.values, at))
    for encoders, values, at in owners if len(rows) else ():
        coded = [field for field in encoders.fields if field.kind != "vector"]
        for field, codes in zip(coded, _codes(values, at), strict=True):
            if not field.is_id:
                found = _strength(field, *codes, label, name)
                if field.owner == "context" and found.auc >= _SUSPECT:
                    found = replace(
                        found, leak=found.leak or _as_effect(dataset, rows, *codes, target)
                    )
                yield found
        for field, vectors in zip(encoders.vector_fields, values.vectors, strict=True):
            if field.owner == "context":  # a title may well tell clicks, but is not written by them
                yield _linear_strength(field, vectors[at], label, name)


def _as_effect(
    dataset: Dataset, rows: np.ndarray, row: np.ndarray, code: np.ndarray, target: int
) -> str | None:
    """Whether a column rises with the rates of its user and item only through its row's label.

    A noisy copy of the label does. A cause either ignores those rates, or follows them even among
    rows with one label.
    """
    label = dataset.log.labels_of(target)[rows].astype(int)

    def among_others(row: np.ndarray, code: np.ndarray) -> np.ndarray:
        excess = (label - label.mean())[row]
        others = (np.bincount(code, excess)[code] - excess) / (np.bincount(code)[code] + 10)
        return np.bincount(row, others) / np.bincount(row)

    score, each = among_others(row, code), np.arange(len(rows))
    rate = sum(among_others(each, nodes[rows]) for nodes in (dataset.log.user, dataset.log.item))

    def errors(group: np.ndarray) -> float:
        a, b = (v - (np.bincount(group, v) / np.bincount(group))[group] for v in (score, rate))
        return float(a @ b / (np.linalg.norm(a * b) + 1e-12))

    if (whole := errors(0 * label)) < 6 or abs(errors(label)) > max(2.5, whole / 5):
        return None
    return f"follows '{dataset.settings.target_names[target]}' as a noisy copy of it does"


def _of_steps(dataset: Dataset, target: int) -> Iterator[Strength]:
    """A running total that includes its own row rises just where that row is a positive."""
    name = dataset.settings.target_names[target]
    for field, role, rows, step in steps(dataset):
        label = (dataset.log.labels_of(target)[rows] == 1).astype(np.int8)
        if _strength(field, np.arange(len(rows)), step, label, name).leak:
            yield Strength(field, 1, f"moves from the {role}'s last row as its own '{name}' says")


def _judged_rows(dataset: Dataset, target: int) -> np.ndarray:
    rows = dataset.log.rows_of(TRAIN)
    rows = rows[:: max(-(-len(rows) // _ROWS), 1)]
    return rows[dataset.log.labels_of(target)[rows] != OPEN]


def _codes(values: FieldArrays, at: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each field, the row of each of its codes, and those codes. Numbers are binned."""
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
        yield each, binned(numbers[at])


def _halves(label: np.ndarray) -> list[np.ndarray]:
    """The earlier and the later rows, if each has enough of both labels."""
    first = np.arange(len(label)) < len(label) / 2
    enough = np.bincount(2 * first + label, minlength=4).min() >= _LEAST
    return [first, ~first] if enough else []


def _linear_strength(field: Field, vectors: np.ndarray, label: np.ndarray, name: str) -> Strength:
    """By ridge regression. Having a vector at all may tell too: only a buyer writes a review."""
    inputs, areas = np.column_stack([vectors, np.ones(len(label))]), []
    for learnt in _halves(label):
        gram = inputs[learnt].T @ inputs[learnt] + np.eye(inputs.shape[1])
        weights = np.linalg.solve(gram, label[learnt] @ inputs[learnt])
        areas.append(auc(label[~learnt], inputs[~learnt] @ weights))
    stated = np.asarray(vectors.any(axis=1), int)
    present = _strength(field, np.arange(len(label)), stated, label, name)
    return present if present.leak else _by_auc(field, areas, name)


def _strength(
    field: Field, row: np.ndarray, code: np.ndarray, label: np.ndarray, name: str
) -> Strength:
    """Rates by value are learnt on one half of the rows, and judged on the other."""
    areas = []
    for learnt in _halves(label):
        clicked = np.bincount(code, (learnt * label)[row])
        rate = (clicked + label.mean()) / (np.bincount(code, learnt[row]) + 1)
        score = np.bincount(row, rate[code]) / np.bincount(row)
        areas.append(auc(label[~learnt], score[~learnt]))
    found = _by_auc(field, areas, name)
    if found.leak or not (sure := _sure_rows(row, code, label)).any():
        return found
    leak = f"marks {sure.sum():,} rows, of which {label[sure].mean():.0%} have '{name}'"
    return replace(found, leak=leak)


def _by_auc(field: Field, areas: list[float | None], name: str) -> Strength:
    area = float(np.array(areas or [0.5]).mean())
    is_suspect = field.owner != "relation" and roles.is_named_like_outcome(field.name)
    limit = _SUSPECT if is_suspect else _TOO_GOOD
    leak = f"alone predicts '{name}' with AUC {area:.2f}"
    return Strength(field, area, leak if area >= limit else None)


def _sure_rows(row: np.ndarray, code: np.ndarray, label: np.ndarray) -> np.ndarray:
    """The rows whose value makes a positive all but certain; or none, if no leak need explain them.

    A strong feature passes through every rate on its way to certainty. A leak jumps there.
    """
    none = np.zeros(len(label), bool)
    if not 0 < (base := label.mean() if len(label) else 0) < _SURE[0]:
        return none
    shown, clicked = np.bincount(code), np.bincount(code, label[row])
    least = np.clip(1 - 1 / (1 + _SURE_ODDS * base / (1 - base)), *_SURE)
    is_sure, is_near = clicked >= least * shown, 2 * clicked >= (1 + base) * shown
    # Of many rare values, some have only positives by chance.
    is_sure &= base**clicked * np.count_nonzero(shown) < 0.01
    sure, near = (np.bincount(row, flags[code]) > 0 for flags in (is_sure, is_near))
    jumps = label[sure].sum() >= max(_MATTERS * label.sum(), 2 * (near & ~sure).sum())
    return sure if jumps and base ** label[sure].sum() < _BY_CHANCE else none
