"""Simulated logs of many shapes for the audit: honest ones, and the leaks to plant in them."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.special import expit

from gmtctr.data.schema import DataSettings

START, DAY = 1_700_006_400, 86_400


@dataclass
class World:
    """Columns have their plain names here, and random ones in the files."""

    random: np.random.Generator
    log: pd.DataFrame
    items: pd.DataFrame
    logit: np.ndarray
    context: list = field(default_factory=list)
    outcomes: list = field(default_factory=list)
    pairs: pd.DataFrame | None = None
    settings: dict = field(default_factory=dict)

    def toss(self, logit):
        return (self.random.random(len(logit)) < expit(logit)).astype(int)

    def add(self, role, **columns):
        self.log = self.log.assign(**columns)
        getattr(self, role).extend(columns)

    def written(self, folder):
        """The settings of its files, and the name that each column has there."""
        files = {"log": self.log, "items": self.items, "pairs": self.pairs}
        plain = dict.fromkeys(c for table in files.values() if table is not None for c in table)
        name = {c: "".join(self.random.choice(list("bcdfghjklmnpqrstvwxz"), 7)) for c in plain}
        for file, table in files.items():
            if table is not None:
                table.rename(columns=name).to_parquet(folder / f"{file}.parquet")
        values = {key: name.get(key) for key in ("user", "item", "time", "label", "page")}
        values |= {key: [name[c] for c in getattr(self, key)] for key in ("context", "outcomes")}
        values["items"] = {"path": "items.parquet", "valid_from": name.get("since")}
        if self.pairs is not None:
            between = [name["user"], name["item"]]
            values["relations"] = {"pairs": {"path": "pairs.parquet", "between": between}}
        values |= {"root": str(folder), "path": "log.parquet", **self.settings}
        return DataSettings.parse(values, "data"), name


def world(seed, rows, users, items, level=-2.0, burst=1, spread=0.6, skew=0.0):
    """Each user sees `burst` items in a row, a minute apart."""
    random = np.random.default_rng(seed)
    visit = np.arange(rows) // burst
    popularity = np.arange(1.0, items + 1) ** -skew
    item = random.choice(items, rows, p=popularity / popularity.sum())
    user = random.integers(users, size=rows)[visit]
    start = np.sort(random.integers(30 * DAY, size=visit[-1] + 1))
    time = START + start[visit] + 60 * (np.arange(rows) % burst)
    appeal = random.normal(0, spread, items)
    logit = level + random.normal(0, spread * 0.7, users)[user] + appeal[item]
    log = pd.DataFrame({"user": user, "item": item, "time": time, "visit": visit})
    table = pd.DataFrame({"item": np.arange(items), "brand": random.integers(8, size=items)})
    found = World(random, log, table.assign(appeal=appeal), logit)
    found.log["label"] = found.toss(logit)
    found.add("context", device=random.choice(["phone", "web", "tv"], rows))
    return found


def honest(seed, most=40_000):
    """A log of a random shape, with strong features that are all known in time."""
    shape = np.random.default_rng([seed, 1])

    def between(low, high):
        return float(np.exp(shape.uniform(np.log(low), np.log(high))))

    rows, level = int(between(500, most)), shape.uniform(-4.5, 0.5)
    users, items = (max(int(rows / between(2, 200)), 10) for _ in range(2))
    burst, spread, skew = shape.choice([1, 1, 4, 10]), between(0.2, 1.5), shape.choice([0, 0.8])
    found = world(seed, rows, users, items, max(level, np.log(80 / rows)), burst, spread, skew)
    random, log = found.random, found.log
    score = random.normal(0, between(0.3, 2), rows)
    mood = random.normal(0, between(0.1, 1.5), rows)[log.visit]
    slot, followed = np.arange(rows) % burst, random.random(rows) < 0.03
    found.pairs = log.loc[followed, ["user", "item"]]
    follows = log.set_index(["user", "item"]).index.isin(pd.MultiIndex.from_frame(found.pairs))
    log["label"] = found.toss(found.logit + score + mood - 0.1 * slot + between(0.3, 2.5) * follows)
    form = shape.choice(["plain", "pages", "choice", "leaving", "days", "positives"])
    if form in ("pages", "choice") and burst > 1:
        log["page"], log["time"] = log.visit, log.time - 60 * slot
    if form == "choice":  # a visit has one click at most
        log["label"] *= log.groupby("visit").label.cumsum() == 1
    if form == "days":
        log["time"] -= log.time % DAY
    found.add("context", score=score.round(3), country=(log.user % 7).astype(str))
    model = score + random.uniform(0, 1) * found.logit  # which knows a part of the users' tastes
    found.add("context", model=expit(model).round(4))
    found.add(
        "context", eager=np.where(mood > 0, "yes", "no"), topic=[f"t{k % 300}" for k in log.item]
    )
    found.add("context", campaign=random.zipf(1.5, rows).clip(max=500).astype(str))
    log = found.log = found.log.sort_values("time", kind="stable")
    if form == "leaving":  # a visit ends with its click
        log = found.log = log[log.groupby("visit").label.cumsum() == log.label]

    before = random.poisson(rows / items * between(0.1, 3), items)  # impressions before the log
    earlier = random.binomial(before, expit(found.logit.mean() + found.items.appeal))
    found.items = found.items.assign(earlier=earlier, rate=earlier / (before + 1))
    found.items["percent"] = (100 * expit(found.logit.mean() + found.items.appeal)).round()
    if form == "positives":
        found.log, found.pairs = log[log.label == 1].drop(columns="label"), None
        return found
    daily = log.groupby(["item", log.time // DAY + 1]).label.sum()
    yesterday = daily.reindex(pd.MultiIndex.from_arrays([log.item, log.time // DAY])).fillna(0)
    moments = log.groupby(["item", "time"]).label.sum()
    so_far = (moments.groupby("item").cumsum() - moments)[zip(log.item, log.time, strict=True)]
    found.add("context", yesterday=yesterday.to_numpy(), so_far=so_far.to_numpy())
    found.add("outcomes", dwell=log.label * random.integers(1, 300, len(log)))
    found.add("outcomes", like=log.label * (random.random(len(log)) < 0.1))
    return found


def _late_label(w):
    w.log["label"] = w.log.groupby("visit").label.transform("first")


def _partly_late_label(w):
    _late_label(w)
    w.log["label"] *= w.random.random(len(w.log)) < 0.92  # some views missed the join


def _late_label_of_brand(w):
    w.add("context", brand=[f"b{k}" for k in w.random.integers(2, size=len(w.log))])
    w.log["label"] = w.log.groupby(["visit", "brand"]).label.transform("first")


def _one_click_in_request(w):
    slot = w.log.groupby("visit").cumcount()
    w.log["time"] = w.log.groupby("visit").time.transform("first") + slot
    w.log["label"] *= w.log.groupby("visit").label.cumsum() == 1


def _click_lines_of_lost_views(w):
    lost = (w.log.label == 1) & (w.random.random(len(w.log)) < 0.3)
    clicks = w.log[w.log.label == 1]
    w.log = pd.concat([w.log[~lost].assign(label=0), clicks.assign(time=clicks.time + 9)])


def _aisle_of_positive(w):
    by_aisle = w.random.random(len(w.log)) < 0.45
    w.add("context", leak=np.where(by_aisle, "a" + (w.log.item % 8).astype(str), "search"))
    w.log = w.log.drop(columns="label")


def _click_lines(w):
    clicks = w.log[w.log.label == 1]
    clicks = clicks.assign(time=clicks.time + w.random.integers(0, 50, len(clicks)))
    w.log = pd.concat([w.log.assign(label=0), clicks])


def _after_click(w):
    kept = w.log.label * (w.random.random(len(w.log)) < w.random.uniform(0.15, 1))
    amount = kept * w.random.uniform(1, 90, len(kept))
    forms = [amount, amount.where(kept > 0), kept, np.where(kept, amount.astype(str), "")]
    w.add("context", leak=forms[w.random.integers(4)])


def _noisy_copy(w):
    """Users and items differ more here: a copy is known by how it follows their rates."""
    w.log["label"] = w.toss(2 * w.logit + 1)
    noisy = w.random.uniform(1.5, 2.2) * w.log.label + w.random.normal(size=len(w.log))
    w.add("context", leak=np.exp(noisy).round(2))


def _rate_over_log(w):
    keys = [["item"], ["user"], ["item", w.log.time // DAY]][w.random.integers(3)]
    w.add(
        w.random.choice(["context", "outcomes"]), leak=w.log.groupby(keys).label.transform("mean")
    )


def _flag_of_visit(w):
    w.add("context", leak=w.log.groupby("visit").label.transform("max").map({0: "no", 1: "yes"}))


def _rate_by_query(w):
    w.add("context", query=[f"q{k}" for k in w.random.integers(600, size=len(w.log))])
    w.add("context", leak=w.log.groupby("query").label.transform("mean"))


def _running_total(w):
    w.log = w.log.sort_values("time")
    w.add("context", leak=w.log.groupby(w.random.choice(["user", "item"])).label.cumsum())


def _item_totals(w):
    worth = (w.random.random(len(w.log)) < 0.6) * w.random.choice([1, 19.99])
    w.items["leak"] = (w.log.label * worth).groupby(w.log.item).sum()


def _lifetime_totals(w):
    """The table has also counted some clicks from before the log."""
    before = w.random.poisson(len(w.log) / len(w.items) * w.random.uniform(0.2, 0.6), len(w.items))
    earlier = w.random.binomial(before, expit(w.logit.mean() + w.items.appeal))
    w.items["leak"] = earlier + np.bincount(w.log.item, w.log.label, len(w.items))


def _weekly_snapshots(w):
    since = ((w.log.time - START) // (7 * DAY) * 7 * DAY + START - 1).rename("since")
    w.items = w.log.groupby(["item", since]).label.mean().rename("leak").reset_index()


def _own_pairs(w):
    w.pairs = w.log.loc[w.log.label == 1, ["user", "item"]].sample(frac=0.3, random_state=w.random)


def _later_outcome(w):
    bought = w.log.groupby("visit").label.transform("first") * (w.log.visit % 2)
    w.log["label"] |= bought
    w.add("outcomes", leak=bought * (1.5 + w.log.visit % 50))


def _price_of_positive(w):
    price = w.random.uniform(5, 200, len(w.items))[w.log.item]
    w.add("context", leak=price * w.random.uniform(0.8, 1, len(price)))
    w.log = w.log.drop(columns="label")


def _unnamed_time(w):
    w.log["time"] *= w.random.choice([1, 1000, 10**6])
    w.settings["time"] = None


LEAKS = {
    plant.__name__[1:]: plant
    for plant in (
        *(_late_label, _click_lines, _after_click, _rate_over_log, _running_total, _item_totals),
        *(_weekly_snapshots, _own_pairs, _later_outcome, _price_of_positive, _unnamed_time),
        *(_noisy_copy, _lifetime_totals, _flag_of_visit, _rate_by_query),
        *(_partly_late_label, _late_label_of_brand, _one_click_in_request),
        *(_click_lines_of_lost_views, _aisle_of_positive),
    )
}
