"""Users who are forgotten, rows that are too old, and who may read what is stored."""

import stat
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gmtctr
from gmtctr import Added, Predictor
from gmtctr.live.store.location import database_at
from gmtctr.runs.folder import Run
from tests.live.loop import (
    DATA,
    DAYS,
    LOG,
    MODEL,
    command,
    listed,
    live_rows,
    promote,
    train,
    trained_rows,
)

SECRET = "ada@example.org"
ROWS = LOG[:1800].replace({"user": {"u7": SECRET}})
OTHERS = ROWS[ROWS["user"] != SECRET]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def stored_bytes(store, request):
    if isinstance(store, Path):
        return b"".join(file.read_bytes() for file in store.parent.glob(f"{store.name}*"))
    with database_at(store).transaction() as sql:
        sql.exec_driver_sql("CHECKPOINT")
        file = "SELECT pg_read_binary_file(pg_relation_filepath('gmtctr_changes'))"
        return sql.exec_driver_sql(file).scalar_one()


def test_a_forgotten_user_leaves_the_store_every_graph_and_later_runs(store, capsys, request):
    train(ROWS[:1000], "model=lightgbm", "model.trees=5")
    asked = ROWS[:30].drop(columns=["time", "click"])
    with Predictor("current", events=store) as server:
        server.add_events(ROWS[1000:1400])
        before = server.score(asked.assign(user=SECRET))
        assert SECRET.encode() in stored_bytes(store, request)
        assert command(f"events forget events={store} user={SECRET}") == 0
        assert str(Path("first").resolve()) in capsys.readouterr().out
        assert SECRET.encode() not in stored_bytes(store, request)
        after = server.score(asked.assign(user=SECRET))
        np.testing.assert_array_equal(after, server.score(asked.assign(user="stranger")))
        assert np.abs(after - before).max() > 1e-4
        theirs = int((ROWS[1400:]["user"] == SECRET).sum())
        assert server.add_events(ROWS[1400:]) == Added(added=400 - theirs, dropped=theirs)
    assert live_rows(events=store) == listed(OTHERS)
    promote("next", events=store)
    assert trained_rows("next") == listed(OTHERS)
    assert command(f"events forget events={store} user={SECRET}") == 0
    assert str(Path("next").resolve()) not in capsys.readouterr().out


def test_a_later_run_does_not_copy_a_forgotten_user_from_a_data_frame():
    gmtctr.train(*MODEL, data=DATA | {"path": ROWS[:1000]}, out="first")
    gmtctr.update("first", ROWS[1000:1400])
    command(f"events forget run=first user={SECRET}")
    gmtctr.retrain(run="first", out="second")
    (copy,) = Path("second/data/frames").glob("*/*")
    assert listed(pd.read_parquet(copy)) == listed(OTHERS.loc[:999])
    gmtctr.update("second", ROWS[1400:])
    gmtctr.retrain(run="second", out="third")
    assert trained_rows("third") == listed(OTHERS)


def test_a_forgotten_user_leaves_histories_triples_and_relations():
    ends = pd.DataFrame({"user": [SECRET, "u1"], "item": ["i1", "i2"], "friend": ["u2", "u3"]})
    likes = {"path": ends[["user", "friend"]], "between": ["user", "friend"]}  # has no types
    friends = likes | {"path": ends[["friend", "user"]], "types": ["user", "user"]}
    triples = {"path": ends.set_axis(["h", "t", "r"], axis=1).assign(r="saw")}
    history = ends.assign(time=1_600_000_000).rename(columns={"user": "user_id"})
    relations = {"friends": friends, "likes": likes}
    triples["among"] = ["user", "item"]
    train(ROWS[:1000], history=history, triples=triples, relations=relations)
    gmtctr.update("current", ROWS[1000:1400])
    command(f"events forget run=current user={SECRET}")
    promote("next")
    dataset = Run.open(Path("next")).dataset()
    assert [len(relation.source) for relation in dataset.relations] == [1, 1, 1, 1]
    assert SECRET not in dataset.entities["user"].ids.to_pylist()
    copies = [pd.read_parquet(file) for file in Path("next/data/frames").glob("*/*")]
    assert [(len(copy), (copy == SECRET).any(axis=None)) for copy in copies] == [(1, False)] * 4


def test_a_run_that_builds_on_another_reads_no_forgotten_user():
    train(ROWS[:1000], "model=lr", "trainer.max_steps=2")
    assert command(f"events forget run=current user={SECRET}") == 0
    gmtctr.train("init_from=current", out="again")
    assert trained_rows("again") == listed(OTHERS.loc[:999])


def test_rows_beyond_the_greatest_age_leave_the_files_and_the_added_events_alike():
    train(max_age="15h")
    assert trained_rows() == listed(LOG[100:1000])
    for end, day in zip((1400, 1800, 2200), DAYS, strict=False):
        gmtctr.update("current", day)
        promote(f"until{end}")
        assert trained_rows() == listed(LOG[end - 900 : end])
    copies = Path("current/data/added").glob("events-*.parquet")
    assert sum(len(pd.read_parquet(file)) for file in copies) == 900


@pytest.mark.parametrize("events", [None, "events.db"])
def test_nothing_that_comes_from_a_private_log_is_open_to_others(events, tmp_path, monkeypatch):
    monkeypatch.setenv("GMTCTR_CACHE", str(tmp_path / "cache"))
    Path("log.csv").touch(0o600)
    train()
    gmtctr.update("current", DAYS[0], events=events)
    promote("next", events=events)
    assert command("events export run=next output=events.csv") == 0

    def is_open(file):
        folders = file.relative_to(tmp_path).parents[:-1]
        reachable = all(folder.stat().st_mode & stat.S_IXOTH for folder in folders)
        return reachable and file.stat().st_mode & stat.S_IROTH and file.stat().st_size

    files = [file for file in tmp_path.rglob("*") if file.is_file()]
    assert len(files) > 30
    harmless = {"kernels", ".records"}  # compiled code, and the checksums of files
    assert [file for file in files if is_open(file) and harmless.isdisjoint(file.parts)] == []
