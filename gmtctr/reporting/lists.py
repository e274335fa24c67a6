"""Compares runs by their lists from the whole catalogue, request by request."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from gmtctr.reporting.collect import Contender, Contest
from gmtctr.reporting.figures import FIGURES, OF_LISTS
from gmtctr.reporting.leaderboard import Draws
from gmtctr.reporting.paired import BASELINE, RESAMPLES, difference

POPULARITY = "most popular"  # the name of the lists that every run stands beside
CATALOGUE = "the whole catalogue"  # stands for a target, where lists do not give the verdict


def resampled_lists(lines: pd.DataFrame, column: str) -> np.ndarray:
    """The mean over the requests as they are, and then in each resample of their users."""
    unit = lines["user"].where(lines["user"] != "", "\0" + lines["request"].astype(str))
    sums = lines[column].groupby(unit.to_numpy()).agg(["sum", "count"]).to_numpy()
    random = np.random.default_rng(0)
    drawn = (sums[random.integers(len(sums), size=len(sums))] for _ in range(RESAMPLES))
    totals = np.array([sums.sum(axis=0), *(sample.sum(axis=0) for sample in drawn)])
    return totals[:, 0] / totals[:, 1]


def _shared(tables: Sequence[pd.DataFrame]) -> list[pd.DataFrame]:
    """The tables, with only the requests that all of them have."""
    common = set.intersection(*(set(table["request"]) for table in tables))
    return [table[table["request"].isin(common)] for table in tables]


def list_contest(contest: Contest, metric: str | None) -> tuple[Contest, Draws] | None:
    """The models beside popularity, by their stored lists. None if a run lacks those."""
    stored = {run: run.lists for run in contest.runs if run.lists}
    if len(stored) < len(contest.runs):
        return None
    lines = dict(zip(stored, _shared([lists[0] for lists in stored.values()]), strict=True))
    first, draws, contenders = contest.runs[0], Draws(), []
    for model in contest.models:
        figures = [
            of_run | {"coverage": stored[run][1]["coverage"]} | {"requests": len(lines[run])}
            | {name: lines[run][name].mean() for name in (*OF_LISTS, "proposed_recall")}
            for run, of_run in zip(model.runs, model.figures, strict=True)
        ]  # fmt: skip
        valid = [
            of_run | dict.fromkeys(OF_LISTS, stored[run][1]["valid_ndcg"])
            for run, of_run in zip(model.runs, model.validation, strict=True)
        ]
        contenders.append(replace(model, figures=figures, validation=valid))
        for name in OF_LISTS:
            draws[model.name, name] = [resampled_lists(lines[run], name) for run in model.runs]
    popular = stored[first][1]["popularity"] | {"requests": len(lines[first])}
    for name in OF_LISTS:
        draws[POPULARITY, name] = [resampled_lists(lines[first], f"popular_{name}")]
        popular[name] = draws[POPULARITY, name][0][0]
    contenders.append(Contender(POPULARITY, [], {}, [], [popular], []))
    decides = metric in OF_LISTS or (metric is None and first.metrics["sampled_negatives"])
    metric, target = metric if metric in OF_LISTS else "ndcg", "" if decides else CATALOGUE
    return Contest.ranked(contest.rows, contenders, metric, contest.datasets, target), draws


def paired_lists(judged: Mapping[str, pd.DataFrame], metric: str | None) -> pd.DataFrame:
    """Like `paired_table`, given each run's figures for each request."""
    metric, tables, found = metric or "ndcg", _shared(list(judged.values())), []
    draws = [resampled_lists(table, metric) for table in tables]
    users = tables[0]["user"].nunique()
    gaps = [
        BASELINE,
        *(difference([seed], draws[:1], users, FIGURES[metric]) for seed in draws[1:]),
    ]
    for name, table, gap in zip(judged, tables, gaps, strict=True):
        line = {"model": name, "requests": len(table), "metric": metric, **gap._asdict()}
        found.append(line | {key: table[key].mean() for key in (*OF_LISTS, "proposed_recall")})
    return pd.DataFrame(found)
