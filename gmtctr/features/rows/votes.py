"""Item-to-item votes: how the item fared with the people who reacted as this user did.

No table of similarities is kept, so the votes are as fresh as the horizon. A *voter* is another
user who was shown one of this user's latest items. Voters are weighed once for a whole page, and
each candidate then adds up the weights of those among its own latest impressions.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from gmtctr.compiled import accessor, kernel
from gmtctr.data.dataset import NOBODY
from gmtctr.features.block import NO_COLUMNS, ROW_BLOCKS, Block, Source, Subjects, declare, seen_of
from gmtctr.features.sequences import latest_clicks
from gmtctr.features.taste import RecentImpressions, Visits, click_rate, taste_of
from gmtctr.graph.store.history import History, prefetch_signals, signals_at, visible_history
from gmtctr.prefetch import prefetch_span

CLICKS, CLICK_DEPTH = 8, 300  # the user's latest clicks, and the impressions read of each item
SHOWN, SHOWN_DEPTH = 24, 64  # the same for the user's latest impressions, clicked or not
ITEM_DEPTH = 400  # the impressions read of the candidate
FADE = 0.7  # each click weighs this much of the one after it
SOON = 0.3  # a place on the scale of `Source.duration`

_CO_CLICK, _AGREEMENT, _LAST_CLICK = range(3)
_COLUMNS = ("co_click", "co_rate", "agreement", "next_click", "near_rate", "last_rate")


class _Voters(NamedTuple):
    """Working memory with a slot for every user. The kernel leaves `weight` zero."""

    weight: np.ndarray  # (users, 3); the third is 1 if they also made the user's last click
    clicked_at: np.ndarray  # and when they did
    listed: np.ndarray  # the users who have a weight, some of them more than once


@declare(ROW_BLOCKS)
def votes(source: Source) -> Block:
    if source.side == 0:
        return NO_COLUMNS
    users, most = source.graph.nodes.first[1], CLICKS * CLICK_DEPTH + SHOWN * SHOWN_DEPTH
    voters = _Voters(
        np.zeros((users, 3), np.float32), np.zeros(users, np.int64), np.zeros(most, np.int32)
    )
    groups = {name: [f"votes.{name}"] for name in _COLUMNS}
    return Block(partial(_fill, voters, source.duration(SOON)), **groups)


def _fill(voters: _Voters, soon: float, subjects: Subjects, out: np.ndarray, **first: int) -> None:
    history, visits = subjects.history, Visits.of(subjects.roots)
    clicks = np.full((len(visits.user), CLICKS), -1)
    latest_clicks(history, visits.user, visits.horizon, clicks)
    taste = taste_of(history, visits, SHOWN)
    _vote(voters, soon, visits, clicks, taste, subjects, out, **first)


@accessor
def _latest(history: History, start: int, end: int, depth: int) -> tuple[int, int]:
    first = max(start, end - depth)
    prefetch_span(history.other, first, end)
    prefetch_signals(history, first, end)
    return first, end


@accessor
def _weigh_by_clicks(
    history: History, clicks: np.ndarray, horizon: int, fade: float, voters: _Voters
) -> tuple[int, float]:
    """Return the number of voters listed, and the sum of the weights of the user's `clicks`."""
    listed, total, weight = 0, 0.0, 1.0
    for back in range(len(clicks)):
        clicked_item = clicks[len(clicks) - 1 - back]
        if clicked_item < 0:
            break
        before = listed
        start, end = visible_history(history, history.other[clicked_item], horizon)
        for at in range(*_latest(history, start, end, CLICK_DEPTH)):
            clicked = signals_at(history, at, horizon)[0] > 0
            voters.listed[listed] = history.other[at]
            listed += clicked  # with no branch on a label, which the CPU could not foresee
            if back == 0 and clicked:
                voters.weight[history.other[at], _LAST_CLICK] = 1
                voters.clicked_at[history.other[at]] = history.time[at]
        share = weight / np.sqrt(max(listed - before, 1))  # a popular item says less
        for voter in voters.listed[before:listed]:
            voters.weight[voter, _CO_CLICK] += share
        total, weight = total + weight, weight * fade
    return listed, total


@accessor
def _weigh_by_agreement(
    history: History, taste: RecentImpressions, v: int, horizon: int, voters: _Voters, listed: int
) -> int:
    """Return the number of voters listed, with the `listed` that there were before."""
    for k in range(taste.size[v]):
        first, end = _latest(history, taste.start[v, k], taste.end[v, k], SHOWN_DEPTH)
        share, rate = taste.residual[v, k] / np.sqrt(end - first + 10), taste.rate[v, k]
        for at in range(np.uint64(first), np.uint64(end)):  # unsigned indices need no check
            voter = np.uint64(history.other[at])
            voters.weight[voter, _AGREEMENT] += share * (signals_at(history, at, horizon)[0] - rate)
            voters.listed[np.uint64(listed)] = voter
            listed += 1
    return listed


@kernel
def _vote(
    voters: _Voters, soon: float, visits: Visits, clicks: np.ndarray, taste: RecentImpressions,
    subjects: Subjects, out: np.ndarray,
    co_click: int, co_rate: int, agreement: int, next_click: int, near_rate: int, last_rate: int,
) -> None:  # fmt: skip
    history, fade = subjects.history, FADE if soon else 1.0
    for v, horizon in enumerate(visits.horizon):
        for k in range(taste.size[v]):  # this only asks for memory that is read further down
            _latest(history, taste.start[v, k], taste.end[v, k], SHOWN_DEPTH)
        listed, own_weight = _weigh_by_clicks(history, clicks[v], horizon, fade, voters)
        listed = _weigh_by_agreement(history, taste, v, horizon, voters, listed)
        voters.weight[visits.user[v], :] = 0
        voters.weight[NOBODY, :] = 0
        for k in range(visits.bounds[v], visits.bounds[v + 1]):
            seen = seen_of(subjects, k)
            rate, (first, end) = (
                click_rate(history, seen),
                _latest(history, seen.start, seen.end, ITEM_DEPTH),
            )
            clicked = co_clicked = co_sum = co_weight = agreed = 0.0
            followed = near_sum = near_weight = last_sum = last_count = 0.0
            for at in range(np.uint64(first), np.uint64(end)):
                voter, label = np.uint64(history.other[at]), signals_at(history, at, horizon)[0]
                weight, residual, click = voters.weight[voter], label - rate, label > 0
                clicked += click
                co_clicked += weight[_CO_CLICK] * click
                co_sum += weight[_CO_CLICK] * residual
                co_weight += weight[_CO_CLICK]
                agreed += weight[_AGREEMENT] * residual
                # An item that was beside the last click on one page was not chosen after it.
                if weight[_LAST_CLICK] and history.time[at] != voters.clicked_at[voter]:
                    gap = history.time[at] - voters.clicked_at[voter]
                    nearness = 1 / (1 + abs(gap) / soon) if soon else 1.0
                    followed += nearness * (click and gap > 0)
                    near_sum, near_weight = near_sum + nearness * residual, near_weight + nearness
                    last_sum, last_count = last_sum + residual, last_count + 1
            line, cosine = out[k], co_clicked / np.sqrt(clicked + 1) / (own_weight + 0.5)
            line[co_click] = np.log1p(50 * cosine)
            line[co_rate] = np.arcsinh(4 * co_sum / (co_weight + 1))
            line[agreement] = np.arcsinh(
                10 * agreed / np.sqrt((end - first + 10) * (taste.size[v] + 10))
            )
            line[next_click] = np.log1p(followed)
            line[near_rate] = np.arcsinh(2 * near_sum / (near_weight + 3))
            line[last_rate] = np.arcsinh(2 * last_sum / (last_count + 5))
        for voter in voters.listed[:listed]:
            weight = voters.weight[np.uint64(voter)]
            weight[_CO_CLICK] = weight[_AGREEMENT] = weight[_LAST_CLICK] = 0
