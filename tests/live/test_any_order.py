"""Whatever happens between the calls, and in whatever order they come, the rows are the same."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest

from gmtctr import Predictor
from gmtctr.live.follower import Follower
from gmtctr.live.store.event_store import EventStore
from tests.live import loop
from tests.live.loop import DAYS, FIRST, as_shown, command, copy_store, listed

IDENTITY = ["event_id", "user", "item"]
# Three rows share an ID, and the IDs start again each day.
EVENTS = pd.concat(
    day.assign(day=k, event_id=np.arange(400) // 3) for k, day in enumerate(DAYS[:3])
)
EVENTS = EVENTS.drop_duplicates(IDENTITY).astype({"event_id": str})


class Killed(BaseException):
    pass


def killed(*arguments):
    raise Killed


def plain_model(calls, withdrawn):
    """Each event once, with its highest label. A call with no IDs counts once as a whole."""
    events = {}
    for rows in [FIRST, *calls]:
        if "event_id" not in rows:
            rows = rows.assign(event_id=[(rows.to_csv(), place) for place in range(len(rows))])
        for row in rows.to_dict("records"):
            name = tuple(row[column] for column in IDENTITY)
            if name not in events or row["click"] > events[name]["click"]:
                events[name] = row
    for rows in withdrawn:
        for name in rows[IDENTITY].itertuples(index=False, name=None):
            events.pop(name, None)
    return listed(pd.DataFrame(events.values()))


def calls_for(day, random):
    """Each row as it is shown, and as it ends."""
    nameless, named = day[:30].drop(columns="event_id"), day[30:]
    old = FIRST.sample(20, random_state=random)
    versions = pd.concat([as_shown(named), named, as_shown(old), old[:5].assign(click=1)])
    parts = np.array_split(random.permutation(len(versions)), 6)
    return [nameless[:10], nameless[10:], *(versions.iloc[part] for part in parts)]


class Site:
    """Two workers and a nightly job. `unsafe` is what a restore of the `backup` would lose."""

    def __init__(self, new_store, random, stack):
        self.new_store, self.random, self.stack = new_store, random, stack
        self.store, self.workers, self.runs = new_store(), [None, None], count()
        self.backup, self.unsafe = None, []
        self.reload(0, 1)

    def reload(self, *which):
        for k in which or [self.random.integers(2)]:
            if self.workers[k]:
                self.workers[k].close()
            self.workers[k] = self.stack.enter_context(Predictor("current", events=self.store))

    def send(self, rows):
        self.unsafe.append((self.send, rows))
        k, fate = self.random.integers(2), self.random.choice(["plain", "twice", "killed"])
        if fate == "killed":  # before the commit, or after it; the client then sends again
            step = [(EventStore, "_advance"), (Follower, "_take_written")][self.random.integers(2)]
            with patch.object(*step, killed), suppress(Killed):
                self.workers[k].add_events(rows)
            self.reload(k)
        workers = self.workers if fate == "twice" else [self.workers[k]]
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda worker: worker.add_events(rows), workers))

    def withdraw(self, rows):
        self.unsafe.append((self.withdraw, rows))
        self.workers[0].add_events(rows)  # since they may have been pruned
        rows.to_csv("wrong.csv", index=False)
        command(f"events withdraw events={self.store} input=wrong.csv")

    def retrain(self):
        out = f"run{next(self.runs)}"
        if self.random.random() < 0.3:
            with patch("gmtctr.retraining.retrain.repoint", killed), suppress(Killed):
                loop.retrain(out, events=self.store)
        if loop.retrain(out, events=self.store) == "promoted":
            self.unsafe = []
        return loop.trained_rows(out)

    def prune(self):
        status = command(f"events prune events={self.store} run=current")
        assert status == (Path("current").resolve().name == "first")

    def back_up(self):
        self.backup, self.unsafe = copy_store(self.store, self.new_store()), []

    def restore(self):
        if self.random.random() < 0.5:
            copy_store(self.backup, self.store)  # while the workers go on
        else:
            self.store = self.new_store()
            assert not command(
                f"events import events={self.store} run=current source={self.backup}"
            )
            self.reload(0, 1)
            self.backup = copy_store(self.store, self.new_store())
        lost, self.unsafe = self.unsafe, []
        for action, rows in lost:
            action(rows)


@pytest.mark.parametrize("seed", range(2))
def test_the_loop_ends_in_the_rows_of_a_plain_model(seed, new_store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random, sent, withdrawn, waiting = np.random.default_rng(seed), [], [], []
    loop.train()
    with ExitStack() as stack:
        site = Site(new_store, random, stack)
        site.back_up()
        for _, day in EVENTS.groupby("day"):
            waiting += calls_for(day.drop(columns="day"), random)
            waiting += [sent[k] for k in random.permutation(len(sent))[:2]]  # late retries
            waiting = [waiting[k] for k in random.permutation(len(waiting))]
            while len(waiting) > 2:  # The others come a day late.
                site.send(rows := waiting.pop())
                sent.append(rows)
                chance = random.random()
                if chance < 0.15 and "event_id" in rows:
                    site.withdraw(wrong := rows[:4])
                    withdrawn.append(wrong)
                elif chance > 0.6:
                    random.choice([site.reload, site.prune, site.back_up, site.restore])()
            assert site.retrain() == plain_model(sent, withdrawn)
            random.choice([site.prune, site.restore])()
            assert loop.live_rows(events=site.store) == plain_model(sent, withdrawn)
        for rows in [*waiting, DAYS[3]]:
            site.send(rows)
        expected = plain_model([*sent, *waiting, DAYS[3]], withdrawn)
        assert site.retrain() == loop.live_rows(events=site.store) == expected
