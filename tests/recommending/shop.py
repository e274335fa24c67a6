"""A simulated log of purchases, in which each user buys from one of four genres."""

import numpy as np
import pandas as pd

START, ITEMS, GENRES = 1_700_000_000, 160, np.array(["jazz", "folk", "punk", "soul"])


def purchases(rows=1600, seed=0):
    """User uK buys items whose number is K modulo 4, and lower numbers more often."""
    random = np.random.default_rng(seed)
    user, weights = random.integers(200, size=rows), 1 / np.arange(1, ITEMS // 4 + 1)
    item = 4 * random.choice(ITEMS // 4, rows, p=weights / weights.sum()) + user % 4
    ids = {"user": [f"u{k}" for k in user], "item": [f"i{k}" for k in item]}
    return pd.DataFrame(ids | {"time": START + 60 * np.arange(rows)})


def catalogue():
    number = np.arange(ITEMS)
    ids = {"item": [f"i{k}" for k in number], "title": [f"Record {k}" for k in number]}
    return pd.DataFrame(ids | {"genre": GENRES[number % 4], "margin": 1.0 + number % 7})


def numbers(lists):
    return [int(item[1:]) for item in lists["item"]]
