"""The blocks for the choice of item, against plain loops over the log."""

from collections import defaultdict
from dataclasses import replace
from math import asinh, ceil, log, log1p, sqrt
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from gmtctr.data.dataset import NOBODY, TRAIN
from gmtctr.data.fields import UNKNOWN
from gmtctr.data.times import EARLIEST
from gmtctr.features.counters import RowCounters
from gmtctr.graph.sampling.sampler import roots_of
from gmtctr.graph.store.history import Context
from tests.graph.late import graph_of, with_label_times
from tests.graph.worlds import END, ROLLING, START, World, random_world

BLOCKS = ("trend", "votes", "affinity", "moments")


def versioned(world):
    """Each item changes its tags, its author and its age at some time."""
    items, random = world.files["items"].drop(columns="created"), np.random.default_rng(0)
    later = items.sample(frac=1, random_state=0).assign(
        item=items.item.to_numpy(), since=random.integers(START, END, len(items))
    )
    table = {"path": "items.csv", "valid_from": "since"}
    files = world.files | {"items": pd.concat([items.assign(since=START + 5), later])}
    return World(files, world.settings | {"items": table})


@pytest.fixture(scope="module", params=["plain", "long", "untimed", "versioned", "late"])
def case(request, tmp_path_factory):
    kind = request.param
    # In the long log, users and items have more impressions than the blocks read.
    shape = {"users": 12, "items": 5, "rows": 2400} if kind == "long" else {}
    world = random_world(1, timed=kind != "untimed", **shape)
    built = (versioned(world) if kind == "versioned" else world).build(tmp_path_factory.mktemp("w"))
    if kind != "late":
        return built.dataset, built.graph
    dataset = with_label_times(built.dataset, 0, twins=False)
    return dataset, graph_of(dataset, built.recipe)


def counters(dataset, graph, user, item, time, delay=0):
    block = RowCounters(dataset, graph, BLOCKS)
    roots = roots_of(graph, replace(ROLLING, delay=delay), user, item, time, 0, 0)
    values = block(roots, Context.of(dataset.log.context, np.zeros(len(user), int)))
    return pd.DataFrame(values, columns=[name.removeprefix("item.") for name in block.names])


class Loops:
    """What one row may see, as lists. Only the order of rows that tie is taken from the graph."""

    def __init__(self, dataset, graph, horizon):
        rows, history = dataset.log, graph.history
        self.dataset, self.horizon, self.scale = dataset, horizon, history.scale
        self.centre = rows.label[rows.part == TRAIN].mean()
        self.spread = sqrt(self.centre * (1 - self.centre))
        arrival = rows.time if rows.label_time is None else np.maximum(rows.label_time, rows.time)
        self.seen = {}
        for k in np.flatnonzero(rows.is_edge & (rows.time < horizon)):
            click = bool(rows.label[k] and arrival[k] < horizon)
            self.seen[k] = SimpleNamespace(
                user=rows.user[k], item=rows.item[k], time=int(rows.time[k]), arrival=arrival[k],
                click=click, label=(click - self.centre) / self.spread,
            )  # fmt: skip
        self._of = defaultdict(list)
        for side, role in enumerate(("user", "item")):
            for own in {getattr(row, role) for row in self.seen.values()} - {NOBODY}:
                node = graph.nodes.first[side] + own
                filed = history.row[history.start[node] : history.start[node + 1]]
                self._of[role, own] = [self.seen[k] for k in filed if k in self.seen]

    def duration(self, place):
        short, span = self.scale
        return short * (span / short) ** place if short else 0

    def rate(self, role, own):
        return sum(row.label for row in self._of[role, own]) / (len(self._of[role, own]) + 5)

    def taste(self, user, length):
        return [
            (row.item, row.label - self.rate("item", row.item) - self.rate("user", user))
            for row in self._of["user", user][-length:]
            if row.item != NOBODY
        ]

    def state(self, role, own, now, horizon):
        def age(row):
            return min(
                log1p((now - row.time) / self.scale[0]) / log1p(self.scale[1] / self.scale[0]), 1.2
            )

        ages = [age(row) for row in self._of[role, own] if row.time < horizon]
        return {
            "idle": 2 * (ages[-1] if ages else 1.2) - 1,
            "pace": 2 * (ages[-10] if ages[9:] else 1.2) - 1,
            "tenure": 2 * (ages[0] if ages else 0) - 1,
            "count": log1p(len(ages)) / 2 - 1.5,
        }

    def moments(self, user, item, time):
        found, roots = {}, {"user": user, "item": item}
        for role, other in (("user", "item"), ("item", "user")) if self.scale[0] else ():
            clicks = [row for row in self._of[role, roots[role]][-400:] if row.click][-32:]
            named = (row for row in clicks if getattr(row, other) != NOBODY)
            past = [self.state(other, getattr(row, other), row.time, row.time) for row in named]
            for name, now in self.state(other, roots[other], time, self.horizon).items():
                key, then = f"{role}.moments.{name}".removeprefix("item."), [s[name] for s in past]
                found[f"{key}.mean"] = 2 * sum(then) / (len(then) + 1)
                found[f"{key}.last"] = then[-1] if then else 0
                near = sum(max(1 - abs(each - now), 0) for each in then)
                found[f"{key}.near"] = 2 * near / (len(then) + 1)
        return found

    def trend(self, item):
        found, own = {}, self._of["item", item]
        for k, place in enumerate((0.35, 0.5, 0.65, 0.8) if self.scale[0] else (0,)):
            since = self.horizon - ceil(self.duration(place)) if self.scale[0] else EARLIEST
            shown = sum(row.time >= since for row in own)
            clicks = sum(row.click and row.arrival >= since for row in own)
            traffic = sum(row.time >= since for row in self.seen.values())
            lift = (clicks - shown * self.centre) / self.spread / (shown + 5)
            found[f"trend{k}.count"] = log1p(shown) / 2 - 1
            found[f"trend{k}.rate"] = asinh(2 * lift)
            found[f"trend{k}.share"] = log((clicks + 0.5) / (traffic * self.centre + 5)) / 3 + 2
        return found

    def votes(self, user, item):
        soon, latest = self.duration(0.3), self._of["item", item][-400:]
        rate, fade = self.rate("item", item), 0.7 if soon else 1
        others = [row for row in latest if row.user not in (user, NOBODY)]
        clicks = [r.item for r in self._of["user", user] if r.click and r.item != NOBODY][:-9:-1]
        weight, agreement, when = defaultdict(float), defaultdict(float), {}
        for back, clicked in enumerate(clicks):
            clickers = [row for row in self._of["item", clicked][-300:] if row.click]
            for row in clickers:
                weight[row.user] += fade**back / sqrt(len(clickers))
                when |= {row.user: row.time} if back == 0 else {}
        for shown, residual in (taste := self.taste(user, 24)):
            rows, usual = self._of["item", shown][-64:], self.rate("item", shown)
            for row in rows:
                agreement[row.user] += residual * (row.label - usual) / sqrt(len(rows) + 10)
        gaps = [(r, r.time - when[r.user]) for r in others if when.get(r.user, r.time) != r.time]
        near = [(row, gap, 1 / (1 + abs(gap) / soon) if soon else 1) for row, gap in gaps]

        def lift(weighed, prior):
            return sum(w * (r.label - rate) for r, w in weighed) / (
                sum(w for _, w in weighed) + prior
            )

        cosine = sum(weight[r.user] for r in others if r.click)
        cosine /= sqrt(sum(r.click for r in latest) + 1)
        cosine /= sum(fade**back for back in range(len(clicks))) + 0.5
        agreed = sum(agreement[r.user] * (r.label - rate) for r in others)
        return {
            "votes.co_click": log1p(50 * cosine),
            "votes.co_rate": asinh(4 * lift([(r, weight[r.user]) for r in others], 1)),
            "votes.agreement": asinh(10 * agreed / sqrt((len(latest) + 10) * (len(taste) + 10))),
            "votes.next_click": log1p(sum(w for r, gap, w in near if r.click and gap > 0)),
            "votes.near_rate": asinh(2 * lift([(r, w) for r, _, w in near], 3)),
            "votes.last_rate": asinh(2 * lift([(r, 1) for r, _ in gaps], 5)),
        }

    def affinity(self, user, item, time):
        items, taste = self.dataset.entities["item"], self.taste(user, 100)

        def value(name, node):
            field = next(f for f in items.encoders.fields if f.name == name)
            k = [f for f in items.encoders.fields if f.kind == field.kind].index(field)
            values = items.values.take(items.rows_at(np.array([node]), np.array([time])))
            if field.kind == "list":
                return values.lists[k].codes.tolist()
            return (values.numbers if field.kind == "numeric" else values.categories)[0, k]

        def mean(weights, prior):
            return sum(w * r for w, (_, r) in zip(weights, taste, strict=True)) / (
                sum(weights) + prior
            )

        def near(number):
            return mean([max(0, 1 - abs(number(item) - number(j))) for j, _ in taste], 10)

        def rate(node):
            return 3 * self.rate("item", node)

        author, theirs = value("user", item), [value("tags", j) for j, _ in taste]
        tags = [(code, log(4 + code)) for code in value("tags", item) if code != UNKNOWN]
        liked = sum(w * mean([own.count(code) for own in theirs], 4) for code, w in tags)
        found = {
            "rate.near": near(rate),
            "rate.slope": rate(item) * sum(rate(j) * r for j, r in taste) / (len(taste) + 20),
            "user": mean([UNKNOWN != author == value("user", j) for j, _ in taste], 4),
            "tags": liked / sqrt(sum(w**2 for _, w in tags)) / 2 if tags else 0,
            "age": near(lambda node: value("age", node)),
        }
        return {f"affinity.{name}": asinh(4 * each) for name, each in found.items()}


@pytest.mark.parametrize("delay", [0, 7])
def test_the_blocks_match_plain_loops(case, delay):
    (dataset, graph), expected = case, []
    every = dataset.log
    rows = np.linspace(0, len(every) - 1, 8 if len(every) > 1000 else 40).astype(int)
    asked = every.user[rows], every.item[rows], every.time[rows]
    for user, item, time in zip(*asked, strict=True):
        loops = Loops(dataset, graph, int(time) - delay)
        by_time = loops.affinity(user, item, time) | loops.moments(user, item, time)
        expected.append(loops.trend(item) | loops.votes(user, item) | by_time)
    found, expected = counters(dataset, graph, *asked, delay), pd.DataFrame(expected)
    pd.testing.assert_frame_equal(found, expected, check_like=True, check_dtype=False, atol=1e-4)
    assert (found.drop(columns="affinity.user").std() > 0).all()


def test_a_row_has_the_same_values_in_a_page_as_alone(case):
    dataset, graph = case
    rows, items = dataset.log, np.arange(len(dataset.entities["item"]))
    # Neighbouring pages differ in the user alone, or in the time alone.
    pages = [(u, t) for t in rows.time[[len(rows) // 2, -1]] for u in np.unique(rows.user)[:3]]
    user, time = np.repeat(pages + sorted(pages), len(items), axis=0).T
    item = np.resize(items, len(user))
    together = counters(dataset, graph, user, item, time).to_numpy()
    order = np.random.default_rng(0).permutation(len(user))
    assert np.array_equal(
        counters(dataset, graph, user[order], item[order], time[order]), together[order]
    )
    assert np.array_equal(counters(dataset, graph, user[-1:], item[-1:], time[-1:]), together[-1:])
    assert len(counters(dataset, graph, user[:0], item[:0], time[:0])) == 0
