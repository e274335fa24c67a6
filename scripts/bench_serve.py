"""Time `gmtctr serve` on loopback: ranking 100 candidates, and batches against `predict`.

python scripts/bench_serve.py data=kuairand data.root=DIR

The arguments are those of `gmtctr train`. Thirty steps are trained, as weights do not change times.
"""

import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from peers import job_of
from served import client, served

import gmtctr
from gmtctr.data.schema import DataSettings

CANDIDATES, RANKINGS = 100, 1000
BATCH, ROWS, ROUNDS = 2000, 40_000, 3
JSON = {"Content-Type": "application/json"}


def trained(run: Path, overrides: list[str]) -> tuple[pd.DataFrame, DataSettings]:
    """Trains `run`, and returns its test rows in the log's columns, as text."""
    data = job_of(overrides).data
    gmtctr.train("trainer.max_steps=30", *overrides, data={"keep": data.context}, out=run)
    rows = pd.read_parquet(run / "predictions.parquet").drop(columns=["label", "score"])
    return rows.rename(columns=data.roots | {"time": data.time}).astype("string").fillna(""), data


def timed(work):
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def rank(http, rows: pd.DataFrame, data: DataSettings) -> None:
    random, items = np.random.default_rng(0), rows[data.item].unique()
    seconds = []
    for row in rows.sample(RANKINGS, replace=True, random_state=0).to_dict("records"):
        asked = {
            "user": row[data.user],
            "items": list(random.choice(items, CANDIDATES, replace=False)),
            "context": {k: v for k, v in row.items() if k not in (data.user, data.item, data.time)},
        }
        spent, answer = timed(lambda asked=asked: http.post("/v1/rank", json=asked))
        assert len(answer.raise_for_status().json()["items"]) == CANDIDATES
        seconds.append(spent)
    median, p99 = 1000 * np.percentile(seconds, [50, 99])
    print(f"Ranking {CANDIDATES} candidates: median {median:.1f} ms, p99 {p99:.1f} ms (target: 50)")


def batches(http, rows: pd.DataFrame, run: Path) -> None:
    records = rows.to_dict("records")
    bodies = [json.dumps({"rows": records[k : k + BATCH]}) for k in range(0, len(rows), BATCH)]

    def over_http():
        answers = (http.post("/v1/score", content=body, headers=JSON) for body in bodies)
        return np.concatenate([a.raise_for_status().json()["scores"] for a in answers])

    own, served_ = [], []
    for _ in range(ROUNDS):  # in turn, so that both meet the same load on the machine
        spent, expected = timed(lambda: gmtctr.predict(run, rows)["score"])
        loading, _ = timed(lambda: gmtctr.predict(run, rows[:1]))  # the server did this beforehand
        own.append(len(rows) / (spent - loading))
        spent, found = timed(over_http)
        served_.append(len(rows) / spent)
        np.testing.assert_allclose(found, expected, 0, 1e-5)
    direct, remote = statistics.median(own), statistics.median(served_)
    print(f"predict: {direct:,.0f} rows/s")
    print(
        f"HTTP, {BATCH} rows a request: {remote:,.0f} rows/s, {remote / direct:.0%} (target: 70%)"
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        run = Path(scratch, "run")
        rows, data = trained(run, sys.argv[1:])
        with served(run) as (_, url), client(url) as http:
            rank(http, rows, data)
            batches(http, rows[:ROWS], run)


if __name__ == "__main__":
    main()
