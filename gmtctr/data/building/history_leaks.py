"""Takes the log's own clicks out of data.history, which would give their labels away."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import pdtr, pdtrc

from gmtctr.data.dataset import Log, Relation, among_pairs
from gmtctr.data.lookup import paired
from gmtctr.data.schema import HISTORY, DataSettings
from gmtctr.data.times import DAY, SECOND
from gmtctr.io.chunks import where_true

_UNITS = (DAY, 3600 * SECOND, 60 * SECOND, SECOND, 1000, 1)
_CLICK_DELAY = 3600 * SECOND  # from an impression to the latest time that its click may be given
_FEW, _JITTER = 15, 5 * SECOND  # clicks that may match by chance; how far two clocks may waver
_SPAN = 50  # clicks, at least, in each of the spans in which the log is compared with the history
_ALL, _BY_CHANCE = 0.95, 1e-5  # nearly all the clicks; and the tail of a Poisson count
_HABIT = 5  # earlier clicks may come back this many times as often as those of the log do


def apart_from_log(history: Relation, log: Log, data: DataSettings) -> tuple[Relation, list[str]]:
    """The history with a time for each click, and without the log's own clicks; and notes."""
    if history.time is None:
        kept, notes = np.ones(len(history.source), bool), []
        if not data.is_known(HISTORY) and _holds_labels(history, log, data.labelled):
            # Whatever their labels: or else a pair that stayed would tell of a negative.
            rows = where_true((log.label == 1) | data.labelled)
            kept = among_pairs(history.source, history.target, log.user[rows], log.item[rows]) < 0
            notes = [
                f"data.history seems to hold clicks of the log itself, so its {(~kept).sum():,} "
                f"pairs that the log has too are left out. If they came first, add {HISTORY} to "
                "data.known."
            ]
        time = np.full(kept.sum(), log.time[0] - 1 if data.timed else -1)
        source, target = history.source[kept], history.target[kept]
        return replace(history, source=source, target=target, time=time), notes

    clicks = where_true(log.label == 1)
    shared = among_pairs(log.user[clicks], log.item[clicks], history.source, history.target) >= 0
    # A click whose time is rounded down, as to its day, is known only when that unit has passed.
    unit = next(unit for unit in _UNITS if not (history.time % unit).any())
    time, clicks = history.time + (unit - 1) * (log.time % unit).any(), clicks[shared]
    logged = [log.time, *([] if log.label_time is None else [log.label_time])]
    pairs = np.tile(paired(log.user[clicks], log.item[clicks]), len(logged))
    theirs = pd.DataFrame({"pair": pairs, "time": np.concatenate([t[clicks] for t in logged])})
    ours = pd.DataFrame({"pair": paired(history.source, history.target), "time": time})
    ours = ours.drop(_matched(ours, theirs, max(unit, _CLICK_DELAY), "backward").index)
    if not data.is_known(HISTORY):
        rows = where_true(among_pairs(log.user, log.item, history.source, history.target) >= 0)
        ours = ours.drop(_on_another_clock(ours, log, rows, data.labelled))
    kept = ours.index.to_numpy()
    source, target, repeats = history.source[kept], history.target[kept], len(time) - len(kept)
    notes = [f"data.history: left out {repeats:,} clicks that the log has too."] * bool(repeats)
    return replace(history, source=source, target=target, time=time[kept]), notes


def _matched(ours: pd.DataFrame, theirs: pd.DataFrame, within: int, direction: Any) -> pd.DataFrame:
    """Those of `ours` whose pair is in `theirs` at about their time, with the `gap` to it."""
    ours, theirs = ours.sort_values("time"), theirs.assign(logged=theirs.time).sort_values("time")
    found = pd.merge_asof(ours, theirs, "time", by="pair", tolerance=within, direction=direction)
    return found.assign(gap=found.time - found.logged).set_index(ours.index).dropna()


def _on_another_clock(ours: pd.DataFrame, log: Log, rows: np.ndarray, labelled: bool) -> pd.Index:
    """The clicks that repeat those among these `rows` at one offset, as from another time zone."""
    pairs = paired(log.user[rows], log.item[rows])
    theirs = pd.DataFrame({"pair": pairs, "time": log.time[rows], "label": log.label[rows]})
    usual = _matched(ours, theirs[theirs.label == 1], DAY, "nearest").gap
    if len(usual) < _FEW:
        return usual.index[:0]
    shifted = ours.assign(time=ours.time - int(usual.quantile(0.5, "lower")))
    found = _matched(shifted, theirs, _JITTER, "nearest")
    copies = found.index[found.label == 1]
    least = len(found) * (1 + log.label.mean()) / 2 * labelled
    return copies if len(copies) >= max(_FEW, len(usual) / 2, least) else copies[:0]


def _holds_labels(history: Relation, log: Log, labelled: bool) -> bool:
    """Whether the log, or a span of it, has more of the history's clicks than habit explains."""
    listed = among_pairs(log.user, log.item, history.source, history.target) >= 0
    rows = where_true(listed | (log.label == 1) if labelled else log.label == 1)
    pairs, first, pair = np.unique(
        paired(log.user[rows], log.item[rows]), return_index=True, return_inverse=True
    )
    sizes, clicked = np.bincount(pair), np.bincount(pair, log.label[rows]) > 0
    listed, others = listed[rows[first]], listed[log.label == 0]
    order, count = np.argsort(first), np.clip(clicked.sum() // _SPAN, 1, 10)
    spans = [(s[clicked[s]], s[listed[s]]) for s in (order, *np.array_split(order, count))]
    lists_few_others = others.sum() <= len(others) / 2
    if lists_few_others and any(len(own) and listed[own].mean() > _ALL for own, _ in spans):
        return True
    if labelled:
        rates = log.label.mean(), _rate_after_a_click(log)
        return any(_too_few_missed(sizes[held], clicked[held], *rates) for _, held in spans)
    habit = _habit(history, pairs >> 32, sizes)
    return any(_too_many_listed(len(held), habit[own]) for own, held in spans)


def _habit(history: Relation, user: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The chance that an honest history has each clicked pair, by how users repeat in the log."""
    clicks = np.bincount(user, sizes)
    repeats = np.bincount(user, sizes * (sizes - 1)) / (clicks - 1).clip(1)
    again = repeats.sum() / max(clicks[clicks > 1].sum(), 1)
    return 1 - (1 - again) ** np.bincount(history.source, minlength=len(clicks))[user]


def _too_many_listed(listed: int, habit: np.ndarray) -> bool:
    most = min(_HABIT * habit.sum(), (len(habit) + habit.sum()) / 2)
    return pdtrc(listed, most + 1) < _BY_CHANCE


def _too_few_missed(sizes: np.ndarray, clicked: np.ndarray, rate: float, rate_again: float) -> bool:
    """An honest pair goes unclicked at times, and nearly as often as one that the log repeats."""
    missed = (~clicked).sum()
    for chance, margin in (((1 - rate) / 2, 10), (1 - max(rate, rate_again), 2)):
        expected = (chance**sizes).sum()
        if missed <= expected / margin and pdtr(missed, expected) < _BY_CHANCE:
            return True
    return False


def _rate_after_a_click(log: Log) -> float:
    """The click rate of the rows whose user has clicked their item earlier in the log."""
    clicks = where_true(log.label == 1)
    first = among_pairs(log.user, log.item, log.user[clicks], log.item[clicks])
    rows = where_true(first >= 0)
    labels = log.label[rows[rows > clicks[first[rows]]]]
    return (labels.sum() + log.label.mean()) / (len(labels) + 1)
