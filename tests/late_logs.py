"""Simulated logs whose labels arrive later, as tables and as raw events."""

import numpy as np
import pandas as pd

START = 1_700_000_000
_NAMES = {"user": "user", "item": "item", "time": "time"}
TABLE = _NAMES | {"label": "buy", "label_time": "buy_time"}
EVENTS = _NAMES | {"label": None, "event": "event", "impression": ["view"], "positive": ["buy"]}


def random_events(lines, seed=0):
    """Few users and items, and times that are often equal."""
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "user": [f"u{k}" for k in random.integers(4, size=lines)],
            "item": [f"i{k}" for k in random.integers(3, size=lines)],
            "time": START + np.sort(random.integers(lines, size=lines)),
            "event": random.choice(["view", "cart", "buy"], lines, p=[0.7, 0.15, 0.15]),
        }
    )


def coin_visits(visits=1500, users=150, items=300, seed=0, taste=0.0):
    """Bursts of four views. A coin decides whether the user buys, an hour after the last.

    With `taste`, users come one after another, and each one's coin is bent by that much.
    """
    random = np.random.default_rng(seed)
    user, item = np.divmod(random.choice(users * items, visits, replace=False), items)
    if taste:
        user = np.arange(visits) * users // visits
    bent = random.choice([-taste, taste], users)[user]
    buy, start = random.random(visits) < 0.5 + bent, START + 1800 * np.arange(visits)
    visit = np.arange(visits).repeat(4)
    return pd.DataFrame(
        {
            "user": [f"u{k}" for k in user[visit]],
            "item": [f"i{k}" for k in item[visit]],
            "time": start[visit] + np.tile(60 * np.arange(4), visits),
            "buy": buy[visit].astype(int),
            "buy_time": pd.arrays.IntegerArray(start[visit] + 3780, ~buy[visit]),
        }
    )


def as_events(views):
    bought = views[views["buy"] == 1].drop_duplicates(["user", "item", "buy_time"])
    lines = [views.assign(event="view"), bought.assign(event="buy", time=bought["buy_time"])]
    ordered = pd.concat(lines).astype({"time": int}).sort_values("time", kind="stable")
    return ordered.drop(columns=["buy", "buy_time"]).reset_index(drop=True)
