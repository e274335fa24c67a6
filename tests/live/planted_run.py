"""A small run on the planted log, and rows that come after it."""

import numpy as np

from gmtctr import Predictor
from tests.logs import planted, planted_items, train_on

ROWS = planted()
TEST, END = ROWS[1350:], int(ROWS["time"].max())
LATER = planted(60, seed=1).assign(time=lambda rows: END + 1 + np.arange(len(rows)))
NAMED = LATER.assign(event_id=[f"e{number}" for number in range(len(LATER))])
ASKED = TEST.drop(columns="time")


def trained(folder, *overrides, **data):
    planted_items().to_csv(folder / "items.csv", index=False)
    data = {"context": ["surface"], "outcomes": ["watched"], "items": folder / "items.csv"} | data
    return train_on(ROWS, folder, "trainer.max_steps=20", *overrides, **data)[0]


def scores_after(run, *additions, **settings):
    """In a rehearsal that ends with the log, so that the run stays as it is."""
    with Predictor(run, until=END + 1, **settings) as predictor:
        for rows in additions:
            predictor.add_events(rows)
        return predictor.score(ASKED)
