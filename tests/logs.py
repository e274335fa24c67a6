"""Small logs with a known truth, and a way to train on them."""

import numpy as np
import pandas as pd

import gmtctr

COLUMNS = {"user": "user", "item": "item", "label": "click"}


def train_on(rows, folder, *overrides, **data):
    """Write `rows` beside the run, train on them, and return the run's folder and metrics."""
    folder.mkdir(parents=True, exist_ok=True)
    rows.to_csv(folder / "log.csv", index=False)
    timed = {"time": "time"} if "time" in rows else {}
    settings = {"path": folder / "log.csv", **COLUMNS, **timed, **data}
    return folder / "run", gmtctr.train(*overrides, data=settings, out=folder / "run")


def planted(rows=1500, seed=0):
    """Even items are clicked on the app, and odd ones seldom. AUC is about 0.85."""
    random = np.random.default_rng(seed)
    item, surface = random.integers(20, size=rows), random.choice(["app", "web"], rows)
    chance = np.where(item % 2 == 0, np.where(surface == "app", 0.95, 0.7), 0.1)
    click = (random.random(rows) < chance).astype(int)
    return pd.DataFrame(
        {
            "user": [f"u{k}" for k in random.integers(60, size=rows)],
            "item": [f"i{k}" for k in item],
            "time": 1_700_000_000 + 60 * np.arange(rows),
            "surface": surface,
            "price": random.random(rows).round(3),
            "watched": (click * random.random(rows) * 100).round(),
            "click": click,
        }
    )


def planted_items():
    numbers = np.arange(22)  # the last two are never shown
    return pd.DataFrame(
        {
            "item": [f"i{k}" for k in numbers],
            "tags": [f"t{k % 3}|t{3 + k % 4}" for k in numbers],
            "length": numbers * 1.5,
        }
    )


def random_labels(rows=6000, page=1, seed=0):
    """Coin flips, with repeated pairs and an outcome equal to the label.

    The `page` rows that a user has at one time share a label.
    """
    random, pages = np.random.default_rng(seed), rows // page
    click = np.repeat(random.integers(2, size=pages), page)
    return pd.DataFrame(
        {
            "user": np.repeat(random.integers(80, size=pages), page),
            "item": random.integers(40, size=rows),
            "time": np.repeat(1_700_000_000 + 10 * np.arange(pages), page),
            "outcome": click,
            "click": click,
        }
    )


def hidden_groups(users=600, visits=40, seed=0):
    """Items fall into two hidden groups. A user clicks 90% of one group and 10% of the other.

    Users come one after another, so those of the test rows were never trained on.
    """
    random, rows = np.random.default_rng(seed), users * visits
    user, item = np.repeat(np.arange(users), visits), random.integers(40, size=rows)
    liked = random.integers(2, size=users)[user] == random.permutation(40)[item] % 2
    click = random.random(rows) < np.where(liked, 0.9, 0.1)
    time = 1_700_000_000 + 10 * np.arange(rows)
    return pd.DataFrame({"user": user, "item": item, "time": time, "click": click.astype(int)})
