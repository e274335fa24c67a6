"""Lists and similar items from a scorer's run, as its events come."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from difflib import get_close_matches
from pathlib import Path
from threading import Lock
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from gmtctr.candidates.catalogue import Catalogue
from gmtctr.candidates.filters import as_list, read_filter, read_values
from gmtctr.candidates.similar import most_similar
from gmtctr.data.dataset import Impressions
from gmtctr.data.new_rows import impressions_of
from gmtctr.data.schema import ITEM, USER, DataSettings
from gmtctr.errors import InputError
from gmtctr.inference.ranking import weights_of
from gmtctr.inference.recommending.blend import Blend
from gmtctr.inference.recommending.judging import fit_blend, judge
from gmtctr.inference.recommending.lister import Lister, Wishes
from gmtctr.inference.recommending.reasons import reasons
from gmtctr.inference.recommending.requests import Request
from gmtctr.inference.requests import RankRequest, names_in_requests
from gmtctr.inference.scorer import Scorer
from gmtctr.io.frames import cell_table
from gmtctr.io.names import plain_name
from gmtctr.io.table import Origin
from gmtctr.live.snapshot import Snapshot
from gmtctr.live.state import LiveState
from gmtctr.runs.fitted import load_fitted
from gmtctr.storage import cache_root

MOST_TOP = 500
Columns = dict[str, Any]  # each a list or an array


class Recommender:
    """Threads may share it. It does nothing until it is first asked."""

    def __init__(self, scorer: Scorer, blend: Blend | None = None) -> None:
        self.scorer, self._preparing, self._blend = scorer, Lock(), blend
        if blend:
            scorer.need_graph()
        self._catalogues = WeakKeyDictionary[LiveState, Catalogue]()

    @property
    def is_ready(self) -> bool:
        """Whether the blend need not be fitted."""
        return bool(self._blend) or any(path.exists() for path in self._blend_files())

    def blend(self) -> Blend:
        """The run's blend, which is fitted once, and kept in the run or else in the cache."""
        self.scorer.need_graph()
        with self._preparing:
            self._blend = self._blend or self._stored_blend() or self._fitted_blend()
            return self._blend

    def wishes(
        self, top: int = 10, *, seen: bool = False, exclude: Any = None,
        where: Mapping[str, Any] | None = None, weights: Mapping[str, float] | None = None,
        value: str | None = None, explain: bool = False,
    ) -> Wishes:  # fmt: skip
        """A request's options, once they are checked."""
        self.scorer.need_graph()
        if not (pd.api.types.is_integer(top) and 0 < top <= MOST_TOP):
            raise InputError(f"top must be a whole number, from 1 to {MOST_TOP}.")
        if not all(isinstance(flag, bool | np.bool_) for flag in (seen, explain)):
            raise InputError("seen and explain must each be true or false.")
        dataset = self.scorer.dataset
        mix = None if weights is None else weights_of(weights, dataset.settings.target_names)
        left_out = [] if exclude is None else as_list(exclude, "exclude")
        with self.scorer.feed.reader.connection() as sql:
            left_out = self._ids(sql, left_out, "exclude") if left_out else []
            kept = read_filter(sql, dataset, where)
        return Wishes(top, seen, left_out, kept, mix, value and str(value), explain)

    def recommend(self, user: object, context: Mapping[str, Any] | None, wishes: Wishes) -> Columns:
        self.blend()
        with self._request(user, context) as (state, request):
            return self.listed(state, request, wishes)

    def similar(self, item: object, context: Mapping[str, Any] | None, wishes: Wishes) -> Columns:
        with self.scorer.feed.reader.connection() as sql:
            ids = self._ids(sql, [item], "item")
        with self._request(None, context) as (state, request):
            catalogue = self._catalogue(state)
            out, time = catalogue.nodes_of([*ids, *wishes.exclude]), int(request.time[0])
            found = most_similar(catalogue.query_like(out[0], time, wishes.where, out), wishes.top)
            return {"item": catalogue.ids_of(found.node), "score": found.value}

    def listed(self, state: LiveState, request: Impressions, wishes: Wishes) -> Columns:
        """The list for one row. The caller holds the `state`."""
        lister, blend = self._lister(state), self.blend()
        short = lister.shortlist(request, lister.query(request, wishes), blend.prior, wishes.top)
        best, utility = short.ordered(blend, wishes)
        columns: Columns = {"item": lister.catalogue.ids_of(short.proposal.node[best])}
        columns |= zip(state.dataset.settings.score_columns(), short.scores[best].T, strict=True)
        return columns | {"utility": utility} | (reasons(short, best) if wishes.explain else {})

    def judged(self, history: Snapshot, requests: Sequence[Request]) -> pd.DataFrame:
        """The figures of each request. `history` must have a graph: see `Scorer.need_graph`."""
        state = LiveState(history, 0, self.scorer.skew)
        return judge(self._lister(state), self.blend(), requests)

    def _ids(self, sql: Any, items: list[Any], name: str) -> list[str]:
        codec = self.scorer.dataset.codecs.ids[ITEM]
        return read_values(sql, codec, "item", items, name).to_pylist()

    @contextmanager
    def _request(
        self, user: object, context: Mapping[str, Any] | None
    ) -> Iterator[tuple[LiveState, Impressions]]:
        """Context that is left out counts as unknown."""
        data = self.scorer.dataset.settings
        names = names_in_requests(data)
        columns = RankRequest(data, user, [None], {} if context is None else context).columns(names)
        _refuse_misspelt({plain_name(name) for name, _ in columns}, names, data)
        with self.scorer.request() as sql, self.scorer.follower.state() as state:
            table = cell_table(
                sql, Origin("user and context", 1), columns, data.derive, [], [*names]
            )
            yield state, impressions_of(table, state.dataset, newest=state.newest, roles=[USER])

    def _catalogue(self, state: LiveState) -> Catalogue:
        if state not in self._catalogues:
            self._catalogues[state] = Catalogue(state, self.scorer.visibility)
        return self._catalogues[state]

    def _lister(self, state: LiveState) -> Lister:
        return Lister(*self.scorer.model_on(state), self._catalogue(state))

    def _blend_files(self) -> tuple[Path, Path]:
        run = self.scorer.run
        return run.blend_file, cache_root() / "blends" / f"{run.id}.json"

    def _stored_blend(self) -> Blend | None:
        return next(filter(None, map(Blend.load, self._blend_files())), None)

    def _fitted_blend(self) -> Blend:
        """Under the run's own visibility, and without its events, so that all who ask agree."""
        scorer = self.scorer
        state, setup = LiveState(scorer.trained, 0, scorer.skew), scorer.run.setup()
        catalogue = Catalogue(state, setup.visibility_in(state.dataset))
        loader = setup.loader(state.dataset, state.graph)  # Other threads go on with the scorer's.
        blend = fit_blend(Lister(load_fitted(scorer.run.folder, setup, loader), loader, catalogue))
        for path in self._blend_files():
            with suppress(OSError):
                if stored := self._stored_blend():  # Another process may have been quicker.
                    return stored
                blend.save(path, scorer.run.access)
        return blend


def _refuse_misspelt(given: set[str], read: set[str], data: DataSettings) -> None:
    """Context may be left out, so a key that is nearly an absent column's would go unnoticed."""
    for key in given - read:
        meant = get_close_matches(key, read - given, 1, 0.8)
        if key == "time" and data.timed and plain_name(data.time or "") not in given:
            meant = [data.time or ""]
        if meant:
            raise InputError(f"context: the run reads no '{key}'. Did you mean '{meant[0]}'?")
