"""What a user should know about a data set before trusting figures from it."""

from collections.abc import Sequence

import numpy as np

from gmtctr.data.dataset import NOBODY, PARTS, TEST, TRAIN, VALID, Dataset
from gmtctr.inspection.leaks import relation_strengths, strengths
from gmtctr.io.chunks import in_chunks, occurrences, taken

_DRIFT = 1.25  # the ratio of two parts' odds of a click that is worth a warning


def audit(dataset: Dataset) -> list[str]:
    """Notes, with the warnings last."""
    if not dataset.settings.split.hold_out:  # the other notes set the parts against each other
        return [*_undated_tables(dataset), *_leaks(dataset)]
    return [
        *_newcomers(dataset),
        *_undated_tables(dataset),
        *_unversioned_rows(dataset),
        *_click_rate(dataset),
        *_leaks(dataset),
    ]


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
    remedy = "A value that was counted or changed during the log would leak."
    return [f"Taken as known from the start: {', '.join(names)}. {remedy}"] if names else []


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


def _click_rate(dataset: Dataset) -> list[str]:
    log = dataset.log
    if not dataset.settings.labelled:
        return []
    rates = f"lick rate: {_shares(dataset, log.label, (TRAIN, VALID, TEST))}."
    counts = np.array([occurrences(log.label, 2, log.part == p) for p in range(3)]) + 0.5
    log_odds, variance = np.log(counts[:, 1] / counts[:, 0]), (1 / counts).sum(axis=1)
    beyond_chance = 4 * np.sqrt(variance + variance[TRAIN])
    if (abs(log_odds - log_odds[TRAIN]) > np.maximum(np.log(_DRIFT), beyond_chance)).any():
        return [
            f"Warning: drift in the c{rates} Scores may be miscalibrated. Check that the "
            "latest rows have had time to be clicked."
        ]
    return [f"C{rates}"]


def _leaks(dataset: Dataset) -> list[str]:
    warnings = []
    for strength in strengths(dataset):
        name, owner = strength.field.name, strength.field.owner
        remedy = f"If it was counted from these rows, leave it out of data.{owner}s.features."
        if owner == "context":
            remedy = "If it is known only after the click, move it to data.outcomes."
        if strength.suspicion:
            warnings.append(f"Warning: {owner} column '{name}' {strength.suspicion}. {remedy}")
    for strength in relation_strengths(dataset):
        if strength.suspicion:
            warnings.append(
                f"Warning: having its pair in relation '{strength.field.name}' "
                f"{strength.suspicion}. If clicks made those edges, give their exact times."
            )
    return warnings
