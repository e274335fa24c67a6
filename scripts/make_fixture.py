"""Add a tiny example of each format that this release stores to tests/fixtures.

Each archive holds what gmtctr wrote, and in `expected.json` the results that it gave then. Its
data is simulated. An archive stands for what users have, so one that exists is never replaced.

python scripts/make_fixture.py
"""

import json
import shutil
import signal
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager, suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pandas as pd

import gmtctr
from gmtctr import cli
from gmtctr.config.compose import compose_job
from gmtctr.experiments.settings import Job
from gmtctr.retraining.added_files import write_added
from gmtctr.training.step import Stepper

RELEASE = 3  # ends each archive's name
FIXTURES = Path(__file__).resolve().parents[1] / "tests" / "fixtures"
START, USERS, ITEMS, PAGE = 1_700_000_000, 15, 12, 4
LOG = {"data.path": "log.csv", "data.user": "user", "data.item": "item", "data.time": "time"}
LOG |= {"data.context": ["surface"], "trainer.threads": 1, "trainer.device": "cpu"}
LATE = {"data.label": "click", "data.label_time": "click_time", "data.window": "10m"}
QUICK = {"trainer.max_steps": 60, "trainer.batch_size": 64, "trainer.patience": 100}
QUICK |= {"trainer.learning_rate": 0.01, "trainer.embedding_prior": 0, "model.embedding.dim": 4}
GMT = QUICK | {"model": "gmt", "model.width": 4, "model.layers": 1, "model.hidden": [4]}
GMT |= {"head.width": 2, "data.page": "page"}
GMT["data.targets"] = [
    {"name": "like", "given": "click"},
    {"name": "buy", "label_time": "buy_time", "window": "20m"},
]

Expected = dict[str, Any]


def impressions(count: int) -> pd.DataFrame:
    """Pages, five minutes apart. Users click the items of their own parity, and may then buy."""
    random, page = np.random.default_rng(0), np.arange(count) // PAGE
    user, item = random.integers(USERS, size=count)[page], random.integers(ITEMS, size=count)
    click = random.random(count) < np.where(user % 2 == item % 2, 0.8, 0.2)
    like, buy = (click & (random.random(count) < 0.6) for _ in range(2))
    time = START + 300 * page
    columns = {
        "event_id": [f"e{number}" for number in range(count)],
        "user": [f"u{number}" for number in user],
        "item": [f"i{number}" for number in item],
        "time": time,
        "page": page,
        "surface": random.choice(["app", "web"], count)[page],
        "click": click.astype(int),
        "click_time": pd.arrays.IntegerArray(time + 400, ~click),
        "like": like.astype(int),
        "buy": buy.astype(int),
        "buy_time": pd.arrays.IntegerArray(time + 900, ~buy),
    }
    return pd.DataFrame(columns)


def as_lines(views: pd.DataFrame) -> pd.DataFrame:
    """A line for each view, click and purchase."""
    lines = [views.assign(event="view")]
    for kind in ("click", "buy"):
        own = views[views[kind] == 1]
        ids = own["event_id"] + kind
        lines.append(own.assign(event=kind, time=own[f"{kind}_time"], event_id=ids))
    ordered = pd.concat(lines).astype({"time": int}).sort_values("time", kind="stable")
    return ordered[["event_id", "user", "item", "time", "surface", "event"]].assign(stay=1.5)


def item_table() -> pd.DataFrame:
    """Its last item is in no log."""
    random, numbers = np.random.default_rng(1), range(ITEMS + 1)
    columns = {
        "item": [f"i{n}" for n in numbers],
        "tags": [f"t{n % 2}|t{2 + n % 3}" for n in numbers],
        "title": [f"{['red', 'blue'][n % 2]} {['cup', 'hat', 'pen'][n % 3]}" for n in numbers],
        "embedding": [str((random.normal(size=4) + n % 2).round(2).tolist()) for n in numbers],
    }
    return pd.DataFrame(columns)


def with_strangers(rows: pd.DataFrame) -> pd.DataFrame:
    """Some of the rows get a user or an item that training has not seen."""
    rows = rows.reset_index(drop=True)
    rows.loc[rows["page"] % 3 == 0, "user"] = "new user"
    rows.loc[::5, "item"] = f"i{ITEMS}"
    return rows


def scores(run: str, **settings: Any) -> dict[str, list[float]]:
    return gmtctr.predict(run, "rows.csv", **settings).filter(like="score").to_dict("list")


def keep_job(settings: dict[str, Any]) -> None:
    """Every setting is spelt out, so that later defaults play no part."""
    Path("job.json").write_text(compose_job(settings).model_dump_json(indent=1))


def run() -> Expected:
    """GMT with every optional part, from a German spreadsheet's export. It has a journal."""
    rows, random = impressions(460), np.random.default_rng(2)
    rows["slot"], rows["weight"] = rows.index % PAGE + 1, rows.index % 2 + 1
    rows["query"] = [f"größe {number}" for number in random.integers(20, size=len(rows))]
    rows["price"] = [f"1.{number},50" for number in random.integers(100, 120, len(rows))]
    rows["stay"] = rows["click"] * random.integers(1, 30, len(rows))
    for name in ("time", "click_time", "buy_time"):
        rows[name] = pd.to_datetime(rows[name], unit="s").dt.strftime("%d.%m.%Y %H:%M:%S")
    rows[:400].to_csv("log.csv", sep=";", index=False)
    item_table()[:-1].to_csv("items.csv", index=False)
    own = {"data.context": ["surface", "query", "price"], "data.hash": {"query": 8}}
    own |= {"data.position": "slot", "data.weight": "weight", "data.outcomes": ["stay"]}
    own |= {"data.items": "items.csv", "data.text": ["title"], "data.vector_width": 4}
    own |= {"data.split.fractions": [0.6, 0.25, 0.15], "features.page": True}
    gmtctr.train(**LOG | LATE | GMT | own, out="run")
    delayed = gmtctr.evaluate("run", delay="2h")
    later = with_strangers(rows[400:])
    unclicked = {"click": 0, "like": 0, "buy": 0, "click_time": None, "buy_time": None}
    with gmtctr.Predictor("run") as predictor:
        predictor.add_entities("item", item_table()[-1:])
        predictor.add_events(pd.concat([rows[388:400], later[:40]]).assign(**unclicked))
        predictor.add_events(later[:40])
    later[40:].to_csv("rows.csv", sep=";", index=False)
    rows[360:388].assign(**unclicked).to_csv("corrections.csv", sep=";", index=False)
    for part in ("correction.json", "data/event_ids", "evaluations/*"):
        assert list(Path("run").glob(part)), part
    for name in ("log.csv", "items.csv"):
        Path(name).unlink()
    gmtctr.recommend("run", top=3)  # which stores the blend
    expected = {"scores": scores("run"), "delayed_auc": delayed["auc"]}
    shutil.copytree("run", "corrected")
    counts = gmtctr.update("corrected", "corrections.csv", correct=True)
    expected |= {"counts": vars(counts), "corrected": scores("corrected")}
    shutil.rmtree("corrected")
    return expected


def retrained() -> Expected:
    """LightGBM with two targets on raw events, retrained on a store that has changed since.

    The next retraining was killed as it began to train.
    """
    views = impressions(1140)
    lines, ends = as_lines(views), views["time"][[480, 800, 1100, 1120]]
    log, first, second, third = (
        lines[lines["time"].between(start, end - 1)]
        for start, end in zip([START, *ends], ends, strict=False)
    )
    log.drop(columns="event_id").to_csv("log.csv", index=False)
    items = item_table()[["item", "tags"]]
    items[:-1].to_csv("items.csv", index=False)
    with_strangers(views[1120:])[["user", "item", "time", "surface"]].to_csv(
        "rows.csv", index=False
    )
    own = {"data.event": "event", "data.impression": ["view"], "data.positive": ["click"]}
    own |= {"data.window": "10m", "data.targets": [{"name": "buy", "window": "20m"}]}
    own |= {"data.items": "items.csv", "data.outcomes": ["stay"]}
    own |= {"model": "lightgbm", "model.trees": 5, "model.leaves": 4}
    gmtctr.train(**LOG | own | {"model.min_rows_in_leaf": 20}, out="old")
    store: dict[str, Any] = {"events": "events.db"}

    def events(action: str, setting: str) -> None:
        assert not cli.main(["events", action, "events=events.db", setting])

    gmtctr.update("old", items[-1:], kind="item", **store)
    gmtctr.update("old", first.assign(stay=first.index % 5), **store)
    events("withdraw", "event_id=e600")
    decision = gmtctr.retrain(run="old", out="run", promote="current", **store)
    assert decision.outcome == "promoted", decision.summary
    events("withdraw", "event_id=e790")  # which the run was trained on
    events("prune", "run=run")
    gmtctr.update("run", second, **store)
    gmtctr.update("run", second[-60:].assign(stay=9), **store)
    events("withdraw", "event_id=e1090,e1091")
    following = gmtctr.retrain(run="run", out="whole", **store)
    assert following.outcome != "too few", following.summary
    with patch("lightgbm.train", side_effect=KeyboardInterrupt), suppress(KeyboardInterrupt):
        gmtctr.retrain(run="run", out="next", **store)
    Path("next/.training").mkdir(parents=True, exist_ok=True)  # which a kill leaves, unlike Ctrl-C
    gmtctr.update("run", third, **store)
    events("export", "output=exported.csv")
    expected = {
        "scores": scores("run", **store),
        "summary": decision.summary,
        "link": str(Path("current").readlink()),
        "next_rows": json.loads(Path("whole/metrics.json").read_text())["rows"],
    }
    Path("current").unlink()  # a zip file holds no links
    for name in ("old", "whole"):
        shutil.rmtree(name)
    return expected


def checkpoint() -> Expected:
    """GMT with pages, late labels and three targets. It stops ten steps before its end."""
    rows, settings = impressions(420), LOG | LATE | GMT
    rows[:400].to_csv("log.csv", index=False)
    with_strangers(rows[400:]).to_csv("rows.csv", index=False)
    gmtctr.train(**settings, out="whole")
    real = Stepper.step

    def step(stepper: Stepper, *arguments: Any) -> Any:
        if stepper.steps == 49:  # the step in progress is finished before the job stops
            signal.raise_signal(signal.SIGINT)
        return real(stepper, *arguments)

    with patch.object(Stepper, "step", step), suppress(KeyboardInterrupt):
        gmtctr.train(**settings, out="run")
    assert Path("run/checkpoint.safetensors").exists()
    keep_job(settings)
    expected = {"scores": scores("whole"), "step": 50}
    shutil.rmtree("whole")
    return expected


def experiments() -> Expected:
    """A backtest, a search and a graph for PyG, all of one log."""
    impressions(400).to_csv("log.csv", index=False)
    settings = LOG | LATE | QUICK | {"model": "fm", "trainer.max_steps": 10}
    keep_job(settings)
    found = gmtctr.backtest(**settings, folds=2, out="backtest")
    found.page.unlink()
    job = json.loads(Path("job.json").read_text())  # what it gives is not searched
    searched = job["model"] | {"search": {"model.embedding.dim": [2, 3]}}
    Path("searched.yaml").write_text(json.dumps(searched))
    trials = gmtctr.tune(**job | {"model": "searched.yaml"}, trials=2, out="search")
    graph = gmtctr.build_graph(**settings, export=["pyg"], out="graph").to_pyg()
    for name in ("data", "graph"):  # as in a run
        shutil.rmtree(Path("graph", name))
    return {
        "aged": found.decay["aged"].tolist(),
        "valid_auc": trials["valid_auc"].tolist(),
        "users": graph["user"].raw_id,
        "edges": graph.num_edges,
    }


@contextmanager
def without_own_paths() -> Iterator[None]:
    """Keeps this machine's folders out of the stored settings."""

    def added(*arguments: Any) -> Path:
        folder = write_added(*arguments)
        return shutil.copytree(folder, Path("added", folder.name), dirs_exist_ok=True)

    with (
        patch.object(Job, "stored", lambda job, *_: job.model_dump(mode="json")),
        patch("gmtctr.retraining.retrain.write_added", added),
    ):
        yield
    shutil.rmtree("added", ignore_errors=True)


def main() -> None:
    for make in (run, retrained, checkpoint, experiments):
        target = FIXTURES / f"{make.__name__}-{RELEASE}.zip"
        if target.exists():
            print(f"{target.name} exists, and is never replaced.")
            continue
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            with without_own_paths():
                Path("expected.json").write_text(json.dumps(make(), indent=1))
            with ZipFile(target, "w", ZIP_DEFLATED, compresslevel=9) as archive:
                for path in sorted(Path().rglob("*")):
                    if not path.name.endswith("-reserve"):  # random bytes that hold disk space
                        archive.write(path)
        print(f"Wrote {target.name}: {target.stat().st_size:,} bytes.")


if __name__ == "__main__":
    main()
