"""Add tiny runs of several kinds to tests/fixtures, beside the run of make_fixture.py.

Each archive has a `run`, rows to score, and the scores that they got in `expected.json`. The
archives of format 1 come from release 9fe4eb0. Their data is simulated.

python scripts/make_case_fixtures.py
"""

import json
import shutil
import signal
import tempfile
from contextlib import chdir, suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

import gmtctr
from gmtctr.config.compose import compose_job
from gmtctr.experiments.settings import Job
from gmtctr.live import merging
from gmtctr.runs.manifest import FORMAT_VERSION
from gmtctr.simulation.settings import SimulatorSettings
from gmtctr.simulation.videos import simulate
from gmtctr.training.step import Stepper

FIXTURES = Path(__file__).resolve().parents[1] / "tests" / "fixtures"
KEPT = Path("kept")  # the folder that goes into the archive
LATER = 30  # rows at the end of the log that are left out of training
LOG = {
    "data.path": "log.csv",
    "data.user": "user_id",
    "data.item": "video_id",
    "data.time": "time",
    "data.label": "click",
    "data.context": ["surface"],
    "data.outcomes": ["watch_seconds"],
    "trainer.threads": 1,
    "trainer.device": "cpu",
}
SIDES = {"data.users": "users.csv", "data.items": {"path": "videos.csv", "created": "published"}}
TINY = {"model.hidden": [16], "model.embedding.dim": 4, "trainer.max_steps": 60}
TINY |= {"trainer.learning_rate": 0.01, "trainer.embedding_prior": 0}
# The counters make a row's score depend on its time and on the earlier rows' outcomes.
COUNTING = TINY | {"model": "deepfm", "features.history": True}


def train(settings: dict[str, Any], out: Path = KEPT / "run") -> None:
    """Train, and leave the absolute path of the data out of the run's config."""
    with patch.object(Job, "stored", lambda job: job.model_dump(mode="json")):
        gmtctr.train(**settings, out=out)


def hold_back(count: int = LATER) -> pd.DataFrame:
    """Take the last rows out of log.csv, and return them."""
    log = pd.read_csv("log.csv", dtype=str)
    log[:-count].to_csv("log.csv", index=False)
    return log[-count:].reset_index(drop=True)


def keep_rows(later: pd.DataFrame) -> Path:
    """Write rows to score, some of them with a user or a video that the run does not know."""
    rows = later[["user_id", "video_id", "time", "surface"]].copy()
    rows.loc[::7, "user_id"] = "new user"
    rows.loc[::5, "video_id"] = "new video"
    rows.to_csv(KEPT / "rows.csv", index=False)
    return KEPT / "rows.csv"


def scores(rows: Path, run: Path = KEPT / "run") -> list[float]:
    return gmtctr.predict(run, rows)["score"].tolist()


def lightgbm() -> dict[str, Any]:
    rows = keep_rows(hold_back())
    train(LOG | SIDES | {"model": "lightgbm", "model.trees": 20, "model.leaves": 7})
    return {"scores": scores(rows)}


def din() -> dict[str, Any]:
    rows = keep_rows(hold_back())
    train(LOG | SIDES | TINY | {"model": "din", "model.length": 10, "model.attention_hidden": [8]})
    return {"scores": scores(rows)}


def journal() -> dict[str, Any]:
    """Events are replaced before a merge, across it, and after it."""
    later = hold_back(120)
    rows = keep_rows(later[-LATER:].assign(time=later["time"].max()))
    train(LOG | SIDES | TINY | {"model": "gmt", "model.width": 8})
    events = later.assign(event_id=[f"e{number}" for number in range(len(later))])
    events.loc[::9, "user_id"] = "new user"
    events.loc[::8, "video_id"] = "new video"
    unclicked = events.assign(click="0", watch_seconds="0")
    video = pd.read_csv("videos.csv", dtype=str)[:1].assign(video_id="new video")
    with gmtctr.Predictor(KEPT / "run") as predictor:
        predictor.add_entities("item", video)
        predictor.add_events(unclicked[:60])
        predictor.add_events(events[:40])
        with patch.object(merging, "MERGE_AFTER", 0):
            predictor.add_events(unclicked[60:100])
        predictor.add_events(unclicked[100:])
        predictor.add_events(events[40:])
    assert len(list((KEPT / "run" / "journal").glob("merged-*"))) == 1
    # The first half repeat what the journal has seen, and the others are new versions.
    corrections = pd.concat([unclicked[::2], events[1::2].assign(click="1", watch_seconds="77.77")])
    corrections.to_csv(KEPT / "corrections.csv", index=False)
    corrected = shutil.copytree(KEPT / "run", Path("corrected"))
    gmtctr.update(corrected, KEPT / "corrections.csv")
    return {"scores": scores(rows), "corrected": scores(rows, corrected)}


def checkpoint() -> dict[str, Any]:
    """The job stops after its first validation, ten steps before its end."""
    rows = keep_rows(hold_back())
    settings = LOG | SIDES | TINY | {"model": "gmt", "model.width": 8}
    train(settings, Path("whole"))
    real = Stepper.step

    def step(stepper: Stepper, *arguments: Any) -> None:
        if stepper.steps == 49:  # the step in progress is finished before the job stops
            signal.raise_signal(signal.SIGINT)
        real(stepper, *arguments)

    with patch.object(Stepper, "step", step), suppress(KeyboardInterrupt):
        train(settings)
    for name in ("log.csv", "users.csv", "videos.csv"):
        shutil.copy(name, KEPT)
    (KEPT / "job.json").write_text(compose_job(settings).model_dump_json(indent=1))
    return {"scores": scores(rows, Path("whole"))}


def varied_log() -> pd.DataFrame:
    """A log with whole numbers for IDs and many kinds of column, some with missing values."""
    log, random = pd.read_csv("log.csv"), np.random.default_rng(0)
    count, click = len(log), log["click"].to_numpy()
    for name in ("user_id", "video_id"):
        log[name] = log[name].str[1:].astype(int)
        log.loc[count - 3, name] = 999  # an ID that training does not see
    log["time"] = pd.to_datetime(log["time"], unit="s")
    log["price"] = random.lognormal(6 + click / 2, 1).round(2)
    log["views"] = random.poisson(50 + 5 * click)
    log["slot"] = random.integers(1, 4, count) + click
    log["shop_id"] = random.integers(1, 6, count) + click
    log["query"] = [f"größe {number}" for number in random.integers(40, size=count) + 10 * click]
    log["member"] = random.random(count) < 0.3 + 0.3 * click
    sizes = random.integers(4, size=count)
    log["topics"] = [random.choice(list("abcdef"), n, replace=False).tolist() for n in sizes]
    log = log.astype({"views": "Int64", "slot": "Int64", "shop_id": "Int64", "member": "boolean"})
    for gap, name in enumerate(("price", "views", "slot", "shop_id", "query", "member"), 11):
        log.loc[::gap, name] = None
    return log


def train_varied(log: pd.DataFrame, settings: dict[str, Any]) -> None:
    roles = ("user_id", "video_id", "time", "click", "watch_seconds")
    context = [name for name in log if name not in roles]
    train(LOG | COUNTING | {"data.context": context, "data.keep": context} | settings)


def text() -> dict[str, Any]:
    """A log as a German spreadsheet exports it."""
    log = varied_log()
    log["time"] = log["time"].dt.strftime("%d.%m.%Y %H:%M:%S")
    for name in ("user_id", "shop_id"):
        log[name] = log[name].astype("string") + ".0"
    marks = str.maketrans(",.", ".,")
    for name in ("price", "watch_seconds"):
        log[name] = log[name].map(lambda x: f"{x:,.2f}".translate(marks), na_action="ignore")
    log["price"] = log["price"].fillna("N/A")
    log["member"] = log["member"].map({True: "TRUE", False: "FALSE"})
    log["topics"] = log["topics"].str.join("|")
    log[:-LATER].to_csv("log.csv", sep=";", index=False)
    rows = log[-2 * LATER :].drop(columns=["click", "watch_seconds"])
    early = log[(log["time"].str[:2] <= "12")][-10:][rows.columns]  # day and month could swap
    pd.concat([rows, early]).to_csv(KEPT / "rows.csv", sep=";", index=False)
    train_varied(log, {"data.hash": {"query": 16}})
    return {"scores": scores(KEPT / "rows.csv")}


def parquet() -> dict[str, Any]:
    """A log whose columns have types of their own."""
    log = varied_log()
    log["time"] = log["time"].dt.tz_localize("UTC").dt.tz_convert("Europe/Berlin")
    log["shop_id"] = log["shop_id"].astype(float)
    log["weight"] = (log["price"] / 7).astype(np.float32)
    log["zoom"] = (log["slot"] / 10).astype(np.float32)
    log["shelves"] = [[row % 5, 5 + row % 3][: row % 4] for row in range(len(log))]
    table = pa.Table.from_pandas(log, preserve_index=False).replace_schema_metadata()
    pq.write_table(table[:-LATER], "log.parquet")
    rows = table[-2 * LATER :].drop_columns(["click", "watch_seconds"])
    pq.write_table(rows, KEPT / "rows.parquet")
    settings = {"data.path": "log.parquet", "data.categorical": ["zoom"]}
    train_varied(log, settings | {"data.hash": {"shop_id": 16}})
    return {"scores": scores(KEPT / "rows.parquet")}


def main() -> None:
    for make in (lightgbm, din, journal, checkpoint, text, parquet):
        target = FIXTURES / f"{make.__name__}-{FORMAT_VERSION}.zip"
        if target.exists():
            print(f"{target} stands for the runs that users have, and is never replaced.")
            continue
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            simulate(SimulatorSettings(rows=500), 0, Path())
            KEPT.mkdir()
            (KEPT / "expected.json").write_text(json.dumps(make(), indent=1))
            with ZipFile(target, "w", ZIP_DEFLATED, compresslevel=9) as archive:
                for path in sorted(KEPT.rglob("*")):
                    archive.write(path, path.relative_to(KEPT))
        print(target)


if __name__ == "__main__":
    main()
