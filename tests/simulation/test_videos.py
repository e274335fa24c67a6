import numpy as np
import pandas as pd
import pytest

from gmtctr.config.compose import compose_job
from gmtctr.data.dataset import Dataset
from gmtctr.experiments.prepare import prepare
from gmtctr.simulation import videos
from gmtctr.simulation.files import simulated_files
from gmtctr.simulation.settings import SimulatorSettings


def files_of(preset):
    folder = simulated_files(compose_job({"data": preset}).data.simulate, seed=0)
    return {path.stem: pd.read_csv(path) for path in folder.iterdir()}


@pytest.fixture(scope="module")
def world():
    return files_of("simulated")


def test_the_seed_fixes_every_file(tmp_path):
    def contents(seed):
        videos.simulate(SimulatorSettings(rows=300), seed, tmp_path)
        return {path.name: path.read_bytes() for path in tmp_path.iterdir()}

    assert contents(0) == contents(0) != contents(1)


@pytest.mark.parametrize("key", ["user_id", "video_id"])
def test_long_tails_and_arrivals_throughout(world, key):
    counts = world["log"][key].value_counts()
    assert counts[: len(counts) // 10].sum() > 0.3 * counts.sum()
    assert counts.max() > 10 * counts.median()
    newcomer = ~world["log"][key].duplicated().to_numpy()
    assert newcomer.reshape(10, -1).sum(axis=1).min() > len(counts) / 20


@pytest.mark.parametrize(
    ("edges", "entities", "since"),
    [
        ("log", "videos", "published"),
        ("article_clicks", "articles", "published"),
        ("follows", "accounts", "opened"),
    ],
)
def test_no_row_comes_before_its_entity(world, edges, entities, since):
    joined = world[edges].merge(world[entities], how="left")
    assert (joined.time >= joined[since]).all()
    assert joined.user_id.isin(world["users"].user_id).all()


@pytest.mark.parametrize("kind", ["video", "article"])
def test_accounts_open_before_they_publish(world, kind):
    works = world[f"{kind}s"].merge(world[f"{kind}_authors"]).merge(world["accounts"])
    assert len(works) == len(world[f"{kind}s"])
    assert (works.published >= works.opened).all()


def test_following_an_author_predicts_a_click(world):
    rows = world["log"].merge(world["video_authors"])
    followed = rows.merge(world["follows"][["user_id", "account_id"]].drop_duplicates())
    assert followed.click.mean() > rows.click.mean() + 0.1


def test_chunks_make_one_log(tmp_path, monkeypatch):
    monkeypatch.setattr(videos, "_CHUNK", 1000)
    videos.simulate(SimulatorSettings(rows=3001, page=7), 0, tmp_path)
    log = pd.read_csv(tmp_path / "log.csv")
    assert len(log) == 3001
    assert log.time.is_monotonic_increasing
    assert log.click.mean() == pytest.approx(0.3, abs=0.03)


def test_the_page_column_changes_nothing_else(tmp_path, monkeypatch):
    monkeypatch.setattr(videos, "_CHUNK", 100)

    def log(**settings):
        videos.simulate(SimulatorSettings(rows=300, page=7, **settings), 0, tmp_path)
        return pd.read_csv(tmp_path / "log.csv")

    paged = log(page_column=True)
    assert paged.drop(columns="page_id").equals(log())
    assert (paged.groupby("page_id")[["user_id", "time"]].nunique() == 1).all(axis=None)
    assert paged.page_id.value_counts().value_counts().to_dict() == {7: 42, 2: 3}


def test_the_files_make_the_paper_s_graph():
    dataset = Dataset.load(prepare(compose_job({"data.simulate.rows": 1000}).data))
    assert {relation.types for relation in dataset.relations} >= {
        ("user", "article"),
        ("user", "account"),
        ("account", "item"),
        ("account", "article"),
        ("item", "tags"),
        ("article", "tags"),
    }


def test_sparse():
    log = files_of("simulated_sparse")["log"]
    assert log.click.mean() == pytest.approx(0.04, abs=0.004)
    assert log.time.value_counts().min() >= 30
    first = log.groupby("user_id").time.transform("min") == log.time
    assert first[54_000:].mean() > 0.6


def test_daily():
    assert set(np.diff(files_of("simulated_daily")["log"].time)) == {0, 86_400}


def test_dense():
    assert files_of("simulated_dense")["log"].groupby("user_id").cumcount().median() > 100
