"""The requests on which lists are fitted and judged, and the figures of one list."""

from dataclasses import dataclass

import numpy as np

from gmtctr.data.dataset import NOBODY, TRAIN, VALID, Dataset, Log
from gmtctr.data.schema import ITEM, USER

TOP = 20
_GAINS = 1 / np.log2(np.arange(TOP) + 2)


@dataclass(frozen=True)
class Request:
    """A user at a time, with raw IDs, so that any run can answer it."""

    number: int  # among all the requests of its rows
    user: str
    time: int
    answers: list[str]
    known: list[str]  # items that the user has besides those that the request can see


def positives_in(log: Log, part: int) -> np.ndarray:
    """The positive rows of a part, with those that have no sampled negatives."""
    parts = log.part if log.split is None else log.split
    return np.flatnonzero((parts == part) & (log.label == 1) & (log.item != NOBODY))


def requests_of(dataset: Dataset, log: Log, rows: np.ndarray, most: int) -> list[Request]:
    """A user at one time is a request, and the items of those `rows` are its answers.

    If there are more than `most`, a sample is taken. It is part of every larger sample. A log with
    no times hides its validation rows from the graph, so they are `known` to test requests.
    """
    users, items = dataset.entities[USER].ids, dataset.entities[ITEM]
    person = np.where(log.user[rows] == NOBODY, -1 - rows, log.user[rows])
    keys = np.column_stack([log.as_of[rows], person])
    _, firsts, which = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    order = np.argsort(which.ravel(), kind="stable")
    bounds = which.ravel()[order].searchsorted(np.arange(len(firsts) + 1))
    chosen = np.sort(np.random.default_rng(0).permutation(len(firsts))[:most])
    hidden = rows[:0] if dataset.settings.timed else np.setdiff1d(positives_in(log, VALID), rows)
    hidden = hidden[np.argsort(log.user[hidden], kind="stable")]
    owners, found = log.user[hidden], []
    for k in chosen:
        positives = rows[order[bounds[k] : bounds[k + 1]]]
        user = log.user[positives[0]]
        known = hidden[slice(*owners.searchsorted([max(user, 1), user + 1]))]
        answers, had = (items.ids_of(np.unique(log.item[at])) for at in (positives, known))
        found.append(
            Request(int(k), users[user].as_py(), int(log.as_of[positives[0]]), answers, had)
        )
    return found


def fitting_requests(dataset: Dataset, most: int) -> list[Request]:
    """The requests of the validation rows, or if there are none, of the last training rows."""
    rows = positives_in(dataset.log, VALID)
    rows = rows if len(rows) else positives_in(dataset.log, TRAIN)[-most:]
    return requests_of(dataset, dataset.log, rows, most)


def recall_and_ndcg(hits: np.ndarray, answers: int) -> tuple[float, float]:
    """`hits` says for each item of a list, best first, whether it is one of so many `answers`."""
    hits = hits[:TOP]
    return hits.sum() / answers, _GAINS[: len(hits)] @ hits / _GAINS[:answers].sum()
