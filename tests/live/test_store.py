import json
import shutil
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Event

import numpy as np
import pandas as pd
import pytest

import gmtctr
from gmtctr import Added, InputError, Predictor, StoreError
from gmtctr.cli import main
from gmtctr.inference.adding import Addition, add_many
from gmtctr.io.frames import Records
from gmtctr.live import follower, merging
from gmtctr.live.lists import NoRoomError
from gmtctr.live.state import LiveState
from gmtctr.live.store.location import open_store
from gmtctr.live.store.upkeep import withdraw
from tests.live.planted_run import ASKED, END, LATER, NAMED, ROWS, scores_after
from tests.logs import planted_items, train_on

ASKED = ASKED[:40].drop(columns="click")


def assert_close(scores, expected):
    np.testing.assert_allclose(scores, expected[: len(scores)], 0, 1e-5)


def records(*frames):
    return [Addition(Records(tuple(own), own.to_numpy(object).tolist())) for own in frames]


def follow(predictor):
    """Does once what a server does all the time."""
    predictor._scorer.follower.in_background = True
    predictor._scorer.follower.keep_up()
    predictor._scorer.merge_if_due()


def status_of(predictor):
    return predictor._scorer.follower


def assert_current(predictor, newest):
    status = status_of(predictor)
    assert (status.error, status.lag, status.newest) == (None, 0, newest * 10**6)


@pytest.fixture(scope="module")
def expected(original):
    return scores_after(original, LATER)


def test_predictors_share_a_store_and_each_event_counts_once(original, store, expected):
    clicks = int(NAMED["click"].sum())
    with Predictor(original, events=store) as one, Predictor(original, events=store) as other:
        assert np.abs(other.score(ASKED) - expected[:40]).max() > 1e-4
        assert one.add_events(NAMED.assign(click=0, watched=0)) == Added(added=60)
        spelt = NAMED.assign(time=pd.to_datetime(NAMED["time"], unit="s"))
        assert other.add_events(spelt) == Added(replaced=clicks, repeated=60 - clicks)
        assert one.add_events(NAMED.assign(click=0, watched=0)) == Added(repeated=60)
        with pytest.raises(InputError, match=r"row 2: event 'e1' came .* another context"):
            one.add_events(NAMED[:2].assign(event_id=["fresh", "e1"], surface="other"))
        assert_close(one.score(ASKED), expected)
        assert_close(other.score(ASKED), expected)
        assert_current(one, END + 60)
    assert_close(gmtctr.predict(original, ASKED, events=store)["score"], expected)
    with Predictor(original, events=store, until=END + 31) as rehearsal:
        assert rehearsal.add_events(NAMED) == Added(added=30, repeated=30)
        assert_close(rehearsal.score(ASKED), expected)
    assert not (original / "journal").exists()


def test_an_explanation_reads_the_store(original, tmp_path, expected):
    gmtctr.update(original, LATER, events=(store := tmp_path / "events.db"))
    (row,) = gmtctr.explain(original, ASKED[:1], rows=1, events=store)["rows"]
    assert_close([row["score"]], expected)


def test_racing_writers_lose_and_double_nothing(original, store, expected):
    with ThreadPoolExecutor(3) as pool:
        predictors = list(pool.map(lambda _: Predictor(original, events=store), range(3)))

        def send(predictor):
            return sum(predictor.add_events(NAMED[k : k + 6]).added for k in range(0, 60, 6))

        assert sum(pool.map(send, predictors)) == 60
    for predictor in predictors:
        with predictor:
            assert_close(predictor.score(ASKED), expected)


def test_any_text_can_be_an_event_id(original, store):
    odd = NAMED[:2].assign(event_id=["a\0b'; --", np.random.default_rng(0).bytes(9000).hex()])
    with Predictor(original, events=store) as predictor:
        assert [predictor.add_events(odd) for _ in "12"] == [Added(added=2), Added(repeated=2)]


def test_gathered_requests_are_each_stored_whole_or_refused(original, tmp_path, expected):
    clash = NAMED.iloc[[1, 0]].assign(event_id=["unused", "e0"], surface="other")
    unread = NAMED[:2].assign(event_id=["x", "y"], click=[1, "maybe"])
    with Predictor(original, events=tmp_path / "events.db") as predictor:
        first = add_many(predictor._scorer, records(NAMED[:10], clash, NAMED[5:20], LATER[20:30]))
        second = add_many(predictor._scorer, records(NAMED[30:40], unread, NAMED[40:], NAMED[:0]))
        assert "rows, row 2: event 'e0'" in str(first.pop(1))
        assert "rows, row 2: column 'click'" in str(second.pop(1))
        assert first == [Added(added=10), Added(added=10, repeated=5), Added(added=10)]
        assert second == [Added(added=10), Added(added=20), Added()]
        assert_close(predictor.score(ASKED), expected)
        predictor.rank("stranger", ["i1", "i2", "new"], {"surface": "app"})
        assert predictor._scorer.unknowns.totals == {"rows": 43, "user": 3, "item": 1}


def test_scoring_goes_on_while_a_large_addition_is_applied(original, tmp_path, monkeypatch):
    monkeypatch.setattr(follower, "IN_PLACE", 10)
    expected, begun, go_on = scores_after(original, LATER[:5], LATER[5:]), Event(), Event()
    replayed = follower.Follower._replayed

    def slowly(*arguments):
        state = replayed(*arguments)
        begun.set()
        assert go_on.wait(60)
        return state

    with Predictor(original, events=tmp_path / "e.db") as predictor, ThreadPoolExecutor(1) as pool:
        predictor.add_events(LATER[:5])
        before = predictor.score(ASKED)
        monkeypatch.setattr(follower.Follower, "_replayed", slowly)
        adding = pool.submit(predictor.add_events, LATER[5:])
        assert begun.wait(60)
        during, lag = predictor.score(ASKED), status_of(predictor).lag
        go_on.set()
        adding.result()
        np.testing.assert_array_equal(during, before)
        assert lag == 55
        assert_close(predictor.score(ASKED), expected)


def test_new_tags_for_items_with_a_long_past_hold_up_no_score(original, tmp_path, monkeypatch):
    monkeypatch.setattr("gmtctr.live.state.QUICK", 100)
    retagged, begun, go_on = planted_items().assign(tags="a|b|c"), Event(), Event()
    built_anew = merging.Compactor.built_anew

    def slowly(*arguments):
        begun.set()
        assert go_on.wait(60)
        return built_anew(*arguments)

    with Predictor(original, until=END + 1) as rehearsal:
        rehearsal.add_entities("item", retagged)
        expected = rehearsal.score(ASKED)
    monkeypatch.setattr(merging.Compactor, "built_anew", slowly)
    with Predictor(original, events=tmp_path / "e.db") as predictor, ThreadPoolExecutor(1) as pool:
        before = predictor.score(ASKED)
        adding = pool.submit(predictor.add_entities, "item", retagged)
        assert begun.wait(60)
        during = predictor.score(ASKED)
        go_on.set()
        adding.result()
        np.testing.assert_array_equal(during, before)
        assert np.abs(before - expected).max() > 1e-4
        assert_close(predictor.score(ASKED), expected)


def test_a_follower_queues_its_own_events_and_the_next_score_sees_them(
    original, store, expected, monkeypatch
):
    sizes, add = [], LiveState.add
    monkeypatch.setattr(
        LiveState, "add", lambda self, own: sizes.append(sum(map(len, own))) or add(self, own)
    )
    with Predictor(original, events=store) as one, Predictor(original, events=store) as other:
        follow(one)
        for start in range(0, 50, 10):
            one.add_events(NAMED[start : start + 10])
        assert sizes == [10]  # The first addition copies the graph.
        before = one.score(ASKED)
        assert sizes == [10, 40]
        np.testing.assert_array_equal(one.score(ASKED), before)
        other.add_events(NAMED[50:])
        monkeypatch.setattr(follower, "_SHORT_PATIENCE", 60)
        assert np.abs(before - expected[:40]).max() > 1e-5
        assert_close(one.score(ASKED), expected)


def test_queued_events_outlast_a_state_that_has_no_room(original, tmp_path, expected, monkeypatch):
    def full(*arguments):
        monkeypatch.undo()
        raise NoRoomError

    with Predictor(original, events=tmp_path / "e.db") as predictor:
        follow(predictor)
        predictor.add_events(NAMED[:30])
        predictor.add_events(NAMED[30:])
        monkeypatch.setattr(LiveState, "add", full)
        assert_close(predictor.score(ASKED), expected)
        assert LiveState.add is not full


def test_a_merge_goes_to_the_cache_and_a_withdrawal_outdates_it(run, store, expected, monkeypatch):
    monkeypatch.setenv("GMTCTR_CACHE", str(cache := run.parent / "cache"))
    wrong = LATER.assign(event_id=[f"x{k}" for k in range(60)], click=1, user=ASKED["user"].iloc[0])
    files = sorted(run.rglob("*"))
    with Predictor(run, events=store) as predictor:
        predictor.add_events(pd.concat([NAMED.assign(click=0), wrong]))
        with monkeypatch.context() as patch:
            patch.setattr(merging.Compactor, "is_due", lambda self, head: True)
            patch.setattr("gmtctr.io.chunks.CHUNK", 2000)  # long arrays are built in their files
            follow(predictor)
        assert len([path for path in (cache / "merged").iterdir() if path.is_dir()]) == 1
        predictor.add_events(NAMED)
        assert np.abs(predictor.score(ASKED) - expected[:40]).max() > 1e-4
        with closing(open_store(store, None, None)) as opened:
            with pytest.raises(InputError, match="has no event 'typo', so none was withdrawn"):
                withdraw(opened, [("e0", {}), ("typo", {})])
            named = [(key, {}) for key in wrong["event_id"]]
            assert [withdraw(opened, named) for _ in "12"] == [(60, 0), (0, 60)]
        follow(predictor)
        assert_close(predictor.score(ASKED), expected)
        assert predictor.add_events(wrong) == Added(dropped=60)
    assert sorted(run.rglob("*")) == files


def test_each_run_reads_what_it_can_of_a_store(original, tmp_path, caplog):
    store, items = tmp_path / "events.db", planted_items()[:1].assign(item="new")
    priced = ROWS.assign(price=[f"{k},5" for k in range(len(ROWS))])  # with a decimal comma
    other, _ = train_on(priced, tmp_path, "model=lr", "trainer.max_steps=1", context=["price"])
    gmtctr.update(original, items, kind="item", events=store)
    gmtctr.update(other, NAMED[:2].assign(price=[1.234, "1,5"]), events=store)
    gmtctr.update(original, NAMED[2:], events=store)
    with closing(sqlite3.connect(store)) as sql, sql:
        (given,) = sql.execute("SELECT given FROM gmtctr_changes WHERE key = 'e0'").fetchone()
        assert json.loads(given)["price"] == 1.234
        mend = "UPDATE gmtctr_changes SET given = json_set(given, '$.click', 'x') WHERE key = 'e9'"
        sql.execute(mend)
    with Predictor(other, events=store) as predictor:
        assert_current(predictor, END + 60)
    assert "leaves out stored rows of 'item'" in caplog.text
    blank = LATER[:2].assign(surface=None, watched=None)
    expected = scores_after(original, blank, LATER[2:9], LATER[10:])
    assert_close(gmtctr.predict(original, ASKED, events=store)["score"], expected)
    assert "leaves out stored events that it cannot read" in caplog.text

    renamed = ROWS.rename(columns={"item": "video"})
    stranger, _ = train_on(renamed, tmp_path / "b", "model=popularity", item="video")
    with pytest.raises(InputError, match="another log: its item column is 'item'"):
        Predictor(stranger, events=store)


@pytest.mark.parametrize("fate", ["deleted", "replaced"])
@pytest.mark.parametrize("kept_in", ["journal", "store"])
def test_a_file_that_goes_is_noticed_and_not_made_again(run, kept_in, fate, expected, monkeypatch):
    monkeypatch.setattr(follower, "_PROBE", 0)
    events = run.parent / "events.db" if kept_in == "store" else None
    file = events or run / "journal" / "journal.sqlite"
    with Predictor(run, events=events) as predictor:
        predictor.add_events(LATER)
        away = file.rename(file.with_name("away"))
        if fate == "replaced":
            shutil.copy(away, file)
        with pytest.raises(StoreError, match=f"{fate}.* while it was open"):
            predictor.add_events(NAMED)
        assert_close(predictor.score(ASKED), expected)
        assert "while it was open" in status_of(predictor).error
        assert file.exists() == (fate == "replaced")
        away.replace(file)
        follow(predictor)
        assert status_of(predictor).error is None


def test_a_run_that_is_gone_keeps_no_journal_and_a_repointed_link_changes_none(run, original):
    link, other = run.with_name("current"), shutil.copytree(original, run.with_name("other"))
    link.symlink_to(run)
    with Predictor(link) as predictor, Predictor(other) as orphan:
        link.unlink()
        link.symlink_to(other)
        predictor.add_events(LATER[:1])
        assert (run / "journal").exists()
        assert not (other / "journal").exists()
        shutil.rmtree(other)
        with pytest.raises(StoreError, match="Cannot write"):
            orphan.add_events(LATER[:1])
        follow(orphan)
        assert status_of(orphan).error
        assert not other.exists()


@pytest.mark.parametrize("fate", ["killed", "frozen"])
def test_scoring_outlasts_postgres_and_writing_resumes(
    original, postgres, fate, expected, monkeypatch
):
    monkeypatch.setattr("gmtctr.live.store.postgres.ANSWER_SECONDS", 1)
    monkeypatch.setattr("gmtctr.live.store.postgres.CONNECT_SECONDS", 2)

    def fails(predictor, before):
        np.testing.assert_array_equal(predictor.score(ASKED), before)
        with pytest.raises(StoreError, match=r"127\.0\.0\.1.*cannot be used") as caught:
            predictor.add_events(NAMED[30:])
        assert postgres.password not in str(caught.value)
        while not status_of(predictor).error:
            time.sleep(0.01)

    with Predictor(original, events=postgres.new_database()) as predictor:
        predictor.add_events(NAMED[:30])
        follow(predictor)
        before = predictor.score(ASKED)
        if fate == "frozen":
            with postgres.frozen():
                fails(predictor, before)
        else:
            postgres.kill()
            try:
                fails(predictor, before)
            finally:
                postgres.start()
        assert predictor.add_events(NAMED) == Added(added=30, repeated=30)
        assert_close(predictor.score(ASKED), expected)


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("postgresql://me:s3cret@127.0.0.1:{port}/db", "in PGPASSWORD"),
        ("postgresql://me:s3cret/@x@127.0.0.1:{port}/db", "in PGPASSWORD"),
        ("postgresql://127.0.0.1:{port}/db?password=s3cret", "in PGPASSWORD"),
        ("mysql://me@127.0.0.1:{port}/s3cret", "an SQLite file, or postgresql://"),
        ("typo.db", "There is no event store at"),
    ],
)
def test_a_wrong_address_is_refused_without_its_password(
    original, address, message, tmp_path, capsys, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("gmtctr.live.store.postgres.Postgres", pytest.fail)
    events = f"events={address.format(port=5432)}"
    assert main(["predict", f"run={original}", "input=a.csv", "output=b.csv", events]) == 1
    said = capsys.readouterr().err
    assert message in said
    assert "s3cret" not in said
    assert not list(tmp_path.iterdir())


def test_a_connection_string_with_a_password_names_no_file(original, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError) as refusal:
        gmtctr.Predictor(original, events="host=127.0.0.1 password=s3cret")
    assert "s3cret" not in str(refusal.value)
    assert not list(tmp_path.iterdir())


def test_an_event_far_ahead_of_the_clock_is_refused_or_shifts_nothing(run, expected):
    hour, now = 3600, int(time.time())
    ahead = LATER[:1].assign(user="far", item="away", time=now + 20 * hour)
    with Predictor(run, skew="2d") as lenient:
        lenient.add_events(pd.concat([LATER, ahead]))
        assert np.abs(lenient.score(ASKED) - expected[:40]).max() > 1e-4
    with Predictor(run) as predictor:
        assert_close(predictor.score(ASKED), expected)
        with pytest.raises(InputError, match="more than 15h ahead of this machine's clock"):
            predictor.add_events(ahead)
        assert predictor.add_events(ahead.assign(time=now + 14 * hour)).added == 1
    with pytest.raises(InputError, match="skew: 'soon' is not a duration"):
        Predictor(run, skew="soon")


@pytest.mark.parametrize("start", [0, 4_000_000_000], ids=["relative", "in the future"])
def test_a_log_that_is_not_on_the_clock_takes_later_events(start, tmp_path):
    rows = ROWS.assign(time=ROWS["time"] - ROWS["time"].min() + start)
    run, _ = train_on(rows, tmp_path, "model=popularity")
    week_later = LATER[:1].assign(time=rows["time"].max() + 7 * 86_400)
    with pytest.raises(InputError, match="more than 1d after the newest event"):
        gmtctr.update(run, week_later, skew="1d")
    assert gmtctr.update(run, week_later).added == 1
