import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import gmtctr
from gmtctr.cli import main
from gmtctr.inference.predictor import Predictor
from gmtctr.live import merging
from gmtctr.live.dataset import LiveData
from gmtctr.live.writes import Added
from tests.live.planted_run import ASKED, END, LATER, NAMED, ROWS, TEST, scores_after
from tests.logs import planted_items, train_on


def stored(run):
    return pd.read_parquet(run / "predictions.parquet")["score"].to_numpy()


def test_scores_are_the_stored_ones_and_scoring_writes_nothing(run):
    with Predictor(run) as predictor:
        np.testing.assert_allclose(predictor.score(TEST), stored(run), atol=1e-5)
        assert len(predictor.score(pd.DataFrame())) == 0
    assert not (run / "journal").exists()


def test_rank_sorts_the_scores_of_its_rows(original):
    items, context = [f"i{k}" for k in range(20)], {"surface": "app", "time": END - 600}
    with Predictor(original) as predictor:
        scores = predictor.score(pd.DataFrame({"user": "u3", "item": items, **context}))
        ranked = predictor.rank("u3", items, context, top=5)
        assert predictor.rank("u3", [], context).empty
    best = sorted(zip(scores, items, strict=True), reverse=True)[:5]
    assert list(zip(ranked["score"], ranked["item"], strict=True)) == best


def test_added_events_change_scores_and_last(run, tmp_path):
    with Predictor(run) as predictor:
        before = predictor.score(ASKED)
        assert predictor.add_events(LATER) == Added(added=60)
        assert predictor.add_entities("item", planted_items()[:1].assign(item="new")).added == 1
        after = predictor.score(ASKED)
    assert not np.allclose(before, after)
    moved = shutil.move(run, tmp_path / "elsewhere")
    np.testing.assert_array_equal(gmtctr.predict(moved, ASKED)["score"], after)


@pytest.mark.parametrize("delay", ["0s", "10m"])
def test_a_replay_of_the_test_period_gives_the_scores_of_the_whole_log(run, delay):
    scores = []
    with Predictor(run, until=TEST["time"].min(), delay=delay) as predictor:
        blind = predictor.score(TEST)
        for _, rows in TEST.groupby("time"):
            scores += list(predictor.score(rows))
            predictor.add_events(rows)
    expected = stored(run) if delay == "0s" else gmtctr.predict(run, TEST, delay=delay)["score"]
    np.testing.assert_allclose(scores, expected, 0, 1e-5)
    assert np.abs(blind - expected).max() > 1e-3
    assert not (run / "journal").exists()


def test_the_order_of_arrival_does_not_matter(original):
    shuffled = LATER.sample(frac=1, random_state=0)
    parts = [shuffled[start : start + 7] for start in range(0, len(LATER), 7)]
    np.testing.assert_allclose(
        scores_after(original, *parts), scores_after(original, LATER), 0, 1e-5
    )


def test_an_event_counts_once_with_its_highest_label(run):
    clicks = int(NAMED["click"].sum())
    with Predictor(run) as predictor:
        predictor.add_events(NAMED.assign(click=0, watched=0))
        assert predictor.add_events(NAMED) == Added(replaced=clicks, repeated=60 - clicks)
        assert predictor.add_events(NAMED.assign(click=0, watched=0)) == Added(repeated=60)
        with pytest.raises(gmtctr.InputError, match=r"row 2: event 'e1' came .* another time"):
            predictor.add_events(NAMED[:2].assign(event_id=["fresh", "e1"], time=END + 99))
        np.testing.assert_allclose(predictor.score(ASKED), scores_after(run, LATER), 0, 1e-5)


def test_a_call_with_no_ids_is_a_retry_only_if_it_equals_an_earlier_one(run):
    with Predictor(run) as predictor:
        assert predictor.add_events(pd.concat([LATER, LATER[:1]])) == Added(added=61)
        assert predictor.add_events(pd.concat([LATER, LATER[:1]])) == Added(repeated=61)
        assert predictor.add_events(LATER[:5]) == Added(added=5)


@pytest.fixture
def merges(tmp_path, monkeypatch):
    """A function that lists the merges. They have a cache of their own."""
    monkeypatch.setenv("GMTCTR_CACHE", str(tmp_path / "cache"))
    return lambda: [path for path in tmp_path.glob("cache/merged/*") if path.is_dir()]


def test_merging_changes_no_score_and_a_damaged_merge_is_passed_over(run, merges, monkeypatch):
    expected = scores_after(run, LATER)
    with Predictor(run) as predictor, Predictor(run) as other:
        with monkeypatch.context() as patch:
            patch.setattr(merging.Compactor, "is_due", lambda self, head: True)
            predictor.add_events(NAMED[:40].assign(click=1 - NAMED["click"]))
            other.score(ASKED)
            predictor.add_events(NAMED[20:], correct=True)
        predictor.add_events(NAMED[:20], correct=True)  # replaces events that are merged
        for each in (predictor, other):
            np.testing.assert_allclose(each.score(ASKED), expected, 0, 1e-5)
    (merged,) = merges()
    np.testing.assert_allclose(gmtctr.predict(run, ASKED)["score"], expected, 0, 1e-5)
    (merged / "data" / "dataset.json").write_text("{")
    np.testing.assert_allclose(gmtctr.predict(run, ASKED)["score"], expected, 0, 1e-5)


def test_a_store_that_is_read_in_parts_gives_the_same_scores(run, merges, monkeypatch):
    expected, sizes, add = scores_after(run, LATER), [], LiveData.add
    monkeypatch.setattr("gmtctr.live.store.event_store._PART", 7)
    monkeypatch.setattr("gmtctr.live.follower.IN_PLACE_ALONE", 7)
    monkeypatch.setattr(
        LiveData, "add", lambda self, part: sizes.append(sum(map(len, part))) or add(self, part)
    )
    with Predictor(run) as predictor:
        predictor.add_events(NAMED[:40].assign(click=1 - NAMED["click"]))
        predictor.add_events(NAMED, correct=True)
        np.testing.assert_allclose(predictor.score(ASKED), expected, 0, 1e-5)
    for merged in (False, True):
        with Predictor(run) as predictor:
            if merged:
                monkeypatch.setattr(merging.Compactor, "is_due", lambda self, head: True)
                predictor.add_events(NAMED[:1])
            np.testing.assert_allclose(predictor.score(ASKED), expected, 0, 1e-5)
        assert len(merges()) == merged
    assert max(sizes) == 7


def test_a_score_sees_an_addition_whole_or_not_at_all(run):
    parts = [LATER[start : start + 15] for start in range(0, 60, 15)]
    states = np.array([scores_after(run, *parts[:count]) for count in range(5)])
    with Predictor(run) as predictor, ThreadPoolExecutor(1) as pool:
        adding = pool.submit(lambda: [predictor.add_events(part) for part in parts])
        while not adding.done():
            assert np.abs(states - predictor.score(ASKED)).max(axis=1).min() < 1e-5
        np.testing.assert_allclose(predictor.score(ASKED), states[-1], 0, 1e-5)


def test_update_reads_a_file_and_a_running_predictor_sees_it(run, tmp_path, capsys):
    expected, file = scores_after(run, LATER), tmp_path / "today.csv"
    NAMED.rename(columns=str.upper).to_csv(file, index=False, sep=";")
    with Predictor(run) as predictor:
        for said in ("60 added, 0 replaced, 0 repeated", "0 added, 0 replaced, 60 repeated"):
            assert main(["update", f"run={run}", f"input={file}"]) == 0
            assert said in capsys.readouterr().out
        np.testing.assert_allclose(predictor.score(ASKED), expected, 0, 1e-5)


def test_an_export_gives_the_events_back(run, original, tmp_path):
    gmtctr.update(run, NAMED.assign(click=0))
    gmtctr.update(run, NAMED)
    assert main(["events", "export", f"run={run}", f"output={tmp_path / 'events.jsonl'}"]) == 0
    fresh = shutil.copytree(original, tmp_path / "fresh")
    assert gmtctr.update(fresh, tmp_path / "events.jsonl") == Added(added=60)
    np.testing.assert_allclose(
        gmtctr.predict(fresh, ASKED)["score"], scores_after(original, LATER), 0, 1e-5
    )


def test_adding_is_refused_with_the_setting_that_allows_it(run, tmp_path):
    with pytest.raises(gmtctr.InputError, match="Give visibility=rolling"):
        gmtctr.update(run, LATER, visibility="frozen")
    untimed, _ = train_on(ROWS.drop(columns="time"), tmp_path / "untimed", "model=lr")
    with pytest.raises(gmtctr.InputError, match=r"Train it with data\.time=COLUMN"):
        gmtctr.update(untimed, LATER)
    assert not (run / "journal").exists()


def test_a_damaged_or_newer_journal_is_refused_by_name(run):
    gmtctr.update(run, LATER)
    path = run / "journal" / "journal.sqlite"
    with closing(sqlite3.connect(path)) as journal:
        journal.execute("UPDATE gmtctr_about SET format_version = 99")
        journal.commit()
    with pytest.raises(gmtctr.InputError, match=r"journal\.sqlite has format 99"):
        Predictor(run)
    path.write_bytes(b"not a database" * 100)
    with pytest.raises(gmtctr.StoreError, match=r"journal\.sqlite cannot be used.* It is damaged"):
        Predictor(run)


@pytest.mark.parametrize(
    ("column", "cells", "message"),
    [
        ("event_id", [2.0**53, np.nan], "lost digits"),
        ("user", np.float32([2**24, 1]), "lost digits"),
        ("user", [["u1", "u2"], "u3"], "a list where one ID is needed"),
        ("time", ["2023-11-20", "2203-11-20"], "row 2.*15h ahead of this machine"),
    ],
)
def test_events_that_would_be_misread_are_refused(run, column, cells, message):
    with pytest.raises(gmtctr.InputError, match=message):
        gmtctr.update(run, LATER[:2].assign(**{column: cells}))


def test_labelled_rows_with_no_time_get_one_warning(original, caplog):
    with Predictor(original) as predictor:
        predictor.score(TEST)
        predictor.score(ASKED.drop(columns="click"))
        assert not caplog.text
        predictor.score(ASKED)
        predictor.score(ASKED)
    assert caplog.text.count("has no 'time'") == 1


def test_a_list_is_journalled_with_its_own_separator(tmp_path):
    rows = ROWS.assign(words="a,b")
    run, _ = train_on(rows, tmp_path, "model=lr", context=["words"], lists={"words": ","})
    gmtctr.update(run, LATER[:1].assign(words=[["a", "b"]]))
    with closing(sqlite3.connect(run / "journal" / "journal.sqlite")) as journal:
        stored = journal.execute("SELECT given ->> 'words' FROM gmtctr_changes").fetchall()
    assert stored == [("a,b",)]
