"""A small daily loop in the working folder: its log, its commands, and what its runs hold."""

from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

import gmtctr
from gmtctr.cli import main
from gmtctr.inference.scorer import Scorer
from gmtctr.live.store.location import database_at
from gmtctr.live.store.tables import ABOUT
from gmtctr.retraining.retrain import Retrained, Retraining
from gmtctr.runs.folder import Run
from tests.logs import planted

LOG = planted(2600).assign(event_id=lambda rows: [f"e{k}" for k in range(len(rows))])
FIRST, DAYS = LOG[:1000], [LOG[start : start + 400] for start in range(1000, 2600, 400)]
MODEL = "model=lightgbm", "model.trees=20", "model.leaves=3", "head.calibrate=false"
DATA = {"path": "log.csv", "user": "user", "item": "item", "time": "time", "label": "click"}


def train(log=FIRST, *overrides, **data):
    """Trains the run `first`, and points `current` to it."""
    log.to_csv("log.csv", index=False)
    data = DATA | {"context": ["surface"], "outcomes": ["watched"]} | data
    gmtctr.train(*overrides or MODEL, data=data, out="first")
    Path("current").symlink_to("first")


def retrain(out, *overrides, **settings):
    return gmtctr.retrain(*overrides, run="current", out=out, promote="current", **settings).outcome


def promote(out, **settings):
    """Retrains with no comparison, which on so few rows might go either way."""
    with patch.object(Retraining, "_compared", return_value=Retrained("promoted", "")):
        assert retrain(out, **settings) == "promoted"


def command(line):
    return main(line.split())


def as_shown(rows):
    """The rows as they are before anybody has clicked."""
    return rows.assign(click=0, watched=0)


def listed(rows):
    return sorted(zip(rows["time"], rows["user"], rows["item"], rows["click"], strict=True))


def _rows_of(dataset):
    log = dataset.log.take(np.flatnonzero(dataset.log.is_edge))
    ids = {n: dataset.entities[n].ids.take(getattr(log, n)).to_pylist() for n in ("user", "item")}
    return listed(pd.DataFrame({"time": log.time // 10**6, "click": log.label, **ids}))


def trained_rows(run="current"):
    return _rows_of(Run.open(Path(run)).dataset())


def live_rows(run="current", events=None):
    """The run's rows with those of its store."""
    with closing(Scorer(Path(run), events=events)) as scorer:
        return _rows_of(scorer.snapshot().dataset)


def copy_store(source, target):
    """Replaces all that `target` holds, as a restore or a failover does. The ID is copied too."""
    with (
        closing(database_at(source)) as original,
        closing(database_at(target)) as copy,
        original.transaction() as old,
        copy.transaction(writes=True) as new,
    ):
        ABOUT.metadata.create_all(new)
        for table in ABOUT.metadata.sorted_tables:
            new.execute(table.delete())
            if rows := [row._asdict() for row in old.execute(table.select())]:
                new.execute(table.insert(), rows)
    return target
