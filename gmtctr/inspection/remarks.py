"""What a user should know about a data set before trusting figures from it."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import rel_entr

from gmtctr.data.dataset import NOBODY, OPEN, PARTS, TEST, TRAIN, VALID, Dataset
from gmtctr.inspection.content import unnamed_content
from gmtctr.io.cells import matches, shown
from gmtctr.io.chunks import in_chunks, occurrences, taken

_DRIFT = 1.25  # the ratio of two parts' odds of a click that is worth a warning
_BEYOND_CHANCE = 16  # a G statistic, which is about the square of a number of standard errors
_STRAYS = 2  # rows of totals or units in one table
_TOTAL = (
    r"(?i)^\PL*(?:(?:grand|sub)?\W?(?:totals?|totale|totaal|sum|summe|gesamt|average|mean)"
    r"|итого|всего|合计|合計|总计|總計|총계|합계)\PL*$"
)


def remarks(dataset: Dataset) -> list[str]:
    """Notes, with the warnings last."""
    if not dataset.settings.split.hold_out:  # the other notes set the parts against each other
        notes = _undated_tables(dataset)
    else:
        notes = [*_newcomers(dataset), *_undated_tables(dataset), *_unversioned_rows(dataset)]
        notes += _rates(dataset)
    notes += [*_totals(dataset), *unnamed_content(dataset)]
    return sorted(notes, key=lambda note: note.startswith("Warning"))


def _shares(dataset: Dataset, holds: np.ndarray, parts: Sequence[int]) -> str:
    return ", ".join(f"{holds.mean(where=dataset.log.part == p):.1%} {PARTS[p]}" for p in parts)


def _newcomers(dataset: Dataset) -> list[str]:
    notes = []
    for role in dataset.settings.roots:
        nodes = getattr(dataset.log, role)
        trained = occurrences(nodes, nodes.max() + 1, dataset.log.part == TRAIN) > 0
        new = _shares(dataset, ~taken(trained, nodes) & (nodes != NOBODY), (VALID, TEST))
        notes.append(f"Rows whose {role} is new since training: {new}.")
        if (nodes == NOBODY).any():
            anonymous = _shares(dataset, nodes == NOBODY, (TRAIN, VALID, TEST))
            notes.append(f"Rows whose {role} is anonymous: {anonymous}.")
    return notes


def _undated_tables(dataset: Dataset) -> list[str]:
    data = dataset.settings
    names = [data.key_of(name) for name, table in data.tables.items() if not table.valid_from]
    if data.timed:
        names += [f"data.relations.{name}" for name, r in data.relations.items() if not r.time]
    return [f"Taken as known from the start: {', '.join(names)}."] if names else []


def _unversioned_rows(dataset: Dataset) -> list[str]:
    notes, log = [], dataset.log
    for role in dataset.settings.roots:
        entities = dataset.entities[role]
        if not entities.versions:
            continue
        blank = in_chunks(entities.rows_at, getattr(log, role), log.time) < len(entities)
        if blank.any():
            shares = _shares(dataset, blank, (TRAIN, VALID, TEST))
            notes.append(f"Rows with no earlier version of their {role}, so no features: {shares}.")
    return notes


def _rates(dataset: Dataset) -> Iterator[str]:
    """The rate of the label and of each further target, over the rows whose window has closed."""
    log, data = dataset.log, dataset.settings
    for target, name in enumerate(data.target_names if data.labelled else ()):
        label = log.labels_of(target)
        judged = {p: (log.part == p) & (label != OPEN) for p in (TRAIN, VALID, TEST)}
        counts = {p: occurrences(label, 2, rows) for p, rows in judged.items() if rows.any()}
        subject = f"rate of '{name}'"
        rates = ", ".join(f"{n[1] / n.sum():.1%} {PARTS[p]}" for p, n in counts.items())
        if TRAIN in counts and any(_drifts(counts[TRAIN], other) for other in counts.values()):
            yield (
                f"Warning: drift in the {subject}: {rates}. Scores may be miscalibrated. Check "
                "that the latest rows have had time to get their labels."
            )
        else:
            yield f"{subject[0].upper()}{subject[1:]}: {rates}."


def _drifts(one: np.ndarray, other: np.ndarray) -> bool:
    """Whether two counts of negatives and positives differ. A G-test holds for a count of 0 too."""
    counts = np.array([one, other], float)
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    log_odds = np.log((counts[:, 1] + 0.5) / (counts[:, 0] + 0.5))
    large = abs(log_odds[0] - log_odds[1]) > np.log(_DRIFT)
    return bool(large and 2 * rel_entr(counts, expected).sum() > _BEYOND_CHANCE)


def _totals(dataset: Dataset) -> Iterator[str]:
    """IDs that nothing refers to, and that are named like a total or are words among numbers."""
    data = dataset.settings
    for name in data.tables:
        ids = dataset.entities[name].ids
        odd = ~matches(ids, r"^[^\pL]*$")
        if odd.sum() > _STRAYS or len(ids) < 10 * _STRAYS:
            odd = matches(ids, _TOTAL)
        if not odd.any():
            continue
        uses = [getattr(dataset.log, name)] if name in data.roots else []
        for edges in dataset.relations:
            uses += [edges.target] * (edges.types[1] == name)
            uses += [edges.source] * (edges.types[0] == name and not edges.column)
        for nodes in uses:
            odd = odd & (occurrences(nodes, len(ids), nodes != NOBODY) == 0)
        for raw in ids.filter(odd)[:_STRAYS].to_pylist():
            yield (
                f"Warning: {data.key_of(name)} has the ID {shown(raw)}, which no other file has. "
                "If that is a row of totals or units, delete it."
            )
