"""What /metrics says of scores, IDs and labels."""

import math
import shutil
import time
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

from gmtctr.data.labels.targets import TargetSettings
from gmtctr.data.rows import Rows
from gmtctr.serving import feedback
from gmtctr.serving.feedback import Feedback
from gmtctr.serving.monitor import Monitor
from tests.serving.clients import samples, wait_until

CONTEXT = {"surface": "app", "price": 0.5, "seen": ""}
LIVE = ("impressions", "expected_positives", "positives", "loss", "loss_undone")


def live(text):
    """The impressions, the sum of their scores, the positives, and the sum of the losses."""
    *counts, loss, undone = (samples(text)[f"gmtctr_live_{name}_total",] for name in LIVE)
    return [*counts, loss - undone]


def loss(score, label):
    return -math.log(score if label else 1 - score)


def test_labels_meet_the_scores_that_were_made_before_them(connect):
    client, shown = connect(), {"user": "u1", "time": 1_700_100_000, "click": 0} | CONTEXT

    def rank(*items):
        asked = {"user": "u1", "items": items, "context": CONTEXT}
        return dict(zip(*client.post("/v1/rank", json=asked).json().values(), strict=True))

    def post(item, **more):
        rows = [shown | {"item": item, "event_id": item} | more]
        assert client.post("/v1/events", json={"rows": rows}).is_success
        return pytest.approx(live(client.get("/metrics").text))

    first = rank("i2", "i3", "i4")
    i2, i3 = first["i2"], first["i3"]
    for _ in range(2):  # The second is a repeat.
        assert post("i2") == [1, i2, 0, loss(i2, 0)]
    assert post("i3", click=1) == [2, i2 + i3, 1, loss(i2, 0) + loss(i3, 1)]
    post("i5")  # which had no score
    assert rank("i2", "i5")["i2"] != i2  # These scores have seen their impressions.
    post("i5", click=1)
    assert post("i2", click=1) == [2, i2 + i3, 2, loss(i2, 1) + loss(i3, 1)]


def events(numbers, items, label=0, kinds=None, times=None):
    count = len(numbers)
    texts = {"user": ["u"] * count, "item": map(str, items), "event": kinds or [""] * count}
    columns = {"origin": numbers, "first": numbers, "time": times or [0] * count}
    columns = {name: np.array(own) for name, own in columns.items()}
    columns |= {name: pa.array(own) for name, own in texts.items()}
    return Rows(None, columns | {"label.0": np.full(count, label)})


def test_a_full_table_does_not_lose_more_slow_labels_than_quick_ones(monkeypatch):
    """Clicks come long after their impressions. Dropping old entries would lose most of them."""
    monkeypatch.setattr(feedback, "time", SimpleNamespace(monotonic=lambda: now))
    monitor, items, lag = Monitor(), 20, 100
    table = Feedback(TargetSettings(name="click"), monitor, slots=512)
    for step in range(1000 + lag):
        now, new = 1 + 30.0 * step, range(1 + step * items, 1 + (step + 1) * items)
        if step < 1000:
            table.note_scores(["u"] * items, new, np.full(items, 0.25))
            table.note_events(events(new, new), new[0] - 1)
        clicked = [k - lag * items for k in new[::4]]
        table.note_events(events(clicked, clicked, label=1), new[-1])
    impressions, expected, positives, _ = live(monitor.text().decode())
    assert 1500 < impressions < 5000
    assert expected / positives == pytest.approx(1, abs=0.2)


def test_in_a_raw_log_a_line_within_the_window_is_the_label():
    monitor, minute = Monitor(), 60_000_000
    table = Feedback(TargetSettings(name="buy", positive=["Buy"], window="1m"), monitor)
    table.note_scores("uuu", "abc", np.array([0.5, 0.25, 0.125]))
    table.note_events(events([1, 2, 3], "abc"), 0)
    kinds, times = ["buy", "buy", "cart", "buy"], [minute, 1, 1, minute + 1]
    table.note_events(events([4, 5, 6, 7], "aabc", kinds=kinds, times=times), 3)
    expected = [3, 0.875, 1, loss(0.5, 1) + loss(0.25, 0) + loss(0.125, 0)]
    assert live(monitor.text().decode()) == pytest.approx(expected)


def test_scores_unknown_ids_and_the_newest_event_are_reported(connect):
    client = connect()
    asked = {"user": "stranger", "items": ["i2", "i3", "new"], "context": CONTEXT, "top": 1}
    (best,) = client.post("/v1/rank", json=asked).json()["scores"]
    event = {"user": "u1", "item": "i2", "time": int(time.time()) - 600, "click": 0} | CONTEXT
    client.post("/v1/events", json={"rows": [event]})
    found = samples(client.get("/metrics").text)
    assert (found["gmtctr_score_count",], found["gmtctr_score_sum",]) == (1, best)
    assert [found["gmtctr_unknown_rows_total", kind] for kind in ("user", "item")] == [3, 1]
    assert 600 <= found["gmtctr_newest_event_age_seconds",] < 700
    assert found["gmtctr_store_lag_events",] == found["gmtctr_store_down",] == 0


@pytest.mark.parametrize("lost", ["journal", "."])
def test_with_its_journal_or_its_run_gone_it_is_unhealthy_and_still_scores(connect, run, lost):
    client, row = connect(), {"user": "u1", "item": "i2"} | CONTEXT
    event = {"rows": [row | {"time": 1_700_100_000, "click": 1}]}
    if lost == "journal":
        assert client.post("/v1/events", json=event).is_success
    before = client.post("/v1/score", json={"rows": [row]}).json()
    shutil.rmtree(run / lost)
    assert client.post("/v1/events", json=event).status_code == 503
    wait_until(lambda: client.get("/healthz").status_code == 503)
    assert client.post("/v1/score", json={"rows": [row]}).json() == before
