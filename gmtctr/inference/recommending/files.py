"""Writes the lists of many requests to a file, on every core."""

import logging
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from itertools import chain
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import torch

from gmtctr.candidates.filters import matching
from gmtctr.data.dataset import Impressions
from gmtctr.data.new_rows import impressions_of
from gmtctr.data.schema import ITEM, USER
from gmtctr.data.times import LATEST
from gmtctr.errors import InputError, suggest
from gmtctr.inference.files import check_target, deliver
from gmtctr.inference.recommending.blend import Blend
from gmtctr.inference.recommending.lister import Wishes
from gmtctr.inference.recommending.recommender import Recommender
from gmtctr.inference.scorer import Scorer
from gmtctr.io.cells import LIST_MARK, TEXT
from gmtctr.io.finding import files_of
from gmtctr.io.frames import frame_table
from gmtctr.io.names import plain_name
from gmtctr.io.reader import Reader, open_reader
from gmtctr.io.settings import FileSettings
from gmtctr.progress import counted
from gmtctr.storage.objects import StrPath

log = logging.getLogger(__name__)

_OF_RUN = ("events", "visibility", "delay", "until", "device", "encoding")
SETTINGS = ("top", "seen", "exclude", "where", "weights", "value", "explain", "processes", *_OF_RUN)
_PART = 200  # requests that a process takes at a time
_PER_PROCESS = 1000  # requests, for fewer of which starting a process does not pay
_worker: list[Recommender] = []  # that of this process, if it is a worker


@contextmanager
def lists_asked(run: StrPath, settings: dict[str, Any]) -> Iterator[tuple[Scorer, Callable]]:
    """The run's scorer, and `recommend_rows` with the other `settings`, once they are checked."""
    for key in settings.keys() - set(SETTINGS):
        raise InputError(f"There is no setting '{key}'. {suggest(key, SETTINGS)}")
    of_run = {key: settings.pop(key) for key in _OF_RUN if key in settings}
    if not (pd.api.types.is_integer(processes := settings.pop("processes", 1)) and processes > 0):
        raise InputError("processes must be a whole number, from 1.")
    with closing(Scorer(run, **of_run)) as scorer:
        wishes = (recommender := Recommender(scorer)).wishes(**settings)
        _check_matches(scorer, wishes)
        blend = recommender.blend()  # which every process must share
        yield scorer, partial(recommend_rows, wishes=wishes, blend=blend, processes=int(processes))


def _check_matches(scorer: Scorer, wishes: Wishes) -> None:
    """A mistake that would go unnoticed in every list of a file is worth a warning."""
    with scorer.follower.state() as state:
        known = state.dataset.entities[ITEM].find(wishes.exclude)
        if wishes.exclude and not known.any():
            log.warning(f"Warning: exclude names no known item, with '{wishes.exclude[0]}'.")
        for column, values in wishes.where:
            if not matching(state, ((column, values),), LATEST).any():
                log.warning(f"Warning: no item has the {column} that where asks for.")


def recommend_rows(
    scorer: Scorer, source: Path | pd.DataFrame | None, output: Path | None, *, wishes: Wishes,
    blend: Blend, processes: int = 1, collect: Callable[[pa.Table], object] = len,
) -> None:  # fmt: skip
    """Passes each part to `collect` and to `output`. With no `source`, each user is a request."""
    recommender, data = Recommender(scorer, blend), scorer.dataset.settings
    if output is not None:
        check_target(scorer, source, output)
    with ExitStack() as stack:
        reader = stack.enter_context(open_reader(data.derive, scorer.encoding))
        given, requests = _requests(scorer, reader, source)
        workers = min(processes, len(requests) // _PER_PROCESS)
        start = _start_worker, (scorer.arguments, blend)
        pool = ProcessPoolExecutor(workers, get_context("spawn"), *start) if workers > 1 else None
        if pool:
            stack.callback(pool.shutdown, cancel_futures=True)

        def parts() -> Iterator[pa.Table]:
            start, waiting = 0, deque[tuple[pa.Table, Future]]()
            for rows in chain.from_iterable(map(_in_parts, given)):
                part = requests.take(np.arange(start, start := start + len(rows)))
                if not pool:
                    yield _joined(rows, *_lists(recommender, part, wishes))
                    continue
                waiting.append((rows, pool.submit(_lists_of_worker, part, wishes)))
                while len(waiting) > (2 * workers if start < len(requests) else 0):
                    rows, lists = waiting.popleft()
                    yield _joined(rows, *lists.result())

        shown = counted(parts(), -(-len(requests) // _PART), "Recommending")
        deliver(shown, scorer, source, output, collect)


def _requests(
    scorer: Scorer, reader: Reader, source: Path | pd.DataFrame | None
) -> tuple[Iterator[pa.Table], Impressions]:
    """The input's rows as they are written to the output, and as the run reads them."""
    column = scorer.dataset.settings.roots[USER]
    with scorer.follower.state() as state:
        if source is None:
            users = state.dataset.entities[USER]
            named = [user for user in users.ids_of(np.arange(1, users.count)) if user != LIST_MARK]
            table = frame_table(reader.connection, pd.DataFrame({column: named}), {}, [column], [])
            given = iter([pa.table({column: pa.array(named, TEXT)})])
        else:
            table = reader.read(files_of(source), FileSettings(path=""), [column], keep_blank=True)
            given = table.batches()
        return given, impressions_of(table, state.dataset, newest=state.newest, roles=[USER])


def _in_parts(rows: pa.Table) -> Iterator[pa.Table]:
    return (rows.slice(start, _PART) for start in range(0, max(len(rows), 1), _PART))


def _joined(rows: pa.Table, request: np.ndarray, lists: pa.Table) -> pa.Table:
    for name in (name for name in rows.column_names if plain_name(name) in lists.column_names):
        raise InputError(f"The input has a column '{name}', as the output has. Rename it.")
    rows = rows.take(request)
    return pa.table([*rows.columns, *lists.columns], [*rows.column_names, *lists.column_names])


def _lists(
    recommender: Recommender, requests: Impressions, wishes: Wishes
) -> tuple[np.ndarray, pa.Table]:
    """The lists end to end, and the request that each line is for."""
    scorer, found = recommender.scorer, []
    with scorer.follower.state() as state:
        for row in range(len(requests)):
            listed = recommender.listed(state, requests.take(np.array([row])), wishes)
            found.append(listed | {"rank": np.arange(len(listed["item"])) + 1})
    types = {"item": TEXT, "rank": pa.int64()}
    types |= dict.fromkeys([*scorer.dataset.settings.score_columns(), "utility"], pa.float64())
    types |= {"source": TEXT, "because": pa.list_(pa.string())} if wishes.explain else {}
    columns = {n: pa.array([*chain(*(own[n] for own in found))], kind) for n, kind in types.items()}
    sizes = [len(own["item"]) for own in found]
    return np.repeat(np.arange(len(found)), sizes), pa.table(columns)


def _start_worker(arguments: dict[str, Any], blend: Blend) -> None:
    torch.set_num_threads(1)
    _worker.append(Recommender(Scorer(**arguments), blend))


def _lists_of_worker(requests: Impressions, wishes: Wishes) -> tuple[np.ndarray, pa.Table]:
    return _lists(_worker[0], requests, wishes)
