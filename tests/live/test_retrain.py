import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gmtctr
from gmtctr import Added, InputError, Predictor
from gmtctr.cli import main
from gmtctr.retraining import retrain as retraining
from gmtctr.runs.folder import Run
from tests.logs import planted, planted_items

LOG = planted(2700).assign(event_id=lambda rows: [f"e{k}" for k in range(len(rows))])
FIRST, MONDAY, TUESDAY = LOG[:1500], LOG[1500:2100], LOG[2100:]
ITEMS = planted_items()
NEW_ITEMS = pd.DataFrame({"item": ["i3", "new"], "tags": ["t0", "t1|t9"], "length": [7.25, 1.5]})
FRIENDS = pd.DataFrame({"a": ["u1", "u2"], "b": ["u2", "u3"]})
NEW_FRIENDS = pd.DataFrame({"a": ["u3", "u4", "stranger"], "b": ["u2", "u5", "u1"]})
ASKED = planted(60, seed=2).drop(columns=["time", "click"])
MODEL = "model=lr", "features.history=true", "trainer.max_steps=60", "trainer.learning_rate=0.05"


def train(out, log=FIRST, items=ITEMS, friends=FRIENDS, *overrides):
    for name, rows in {"log": log, "items": items, "friends": friends}.items():
        rows.to_csv(f"{name}.csv", index=False)
    data = {"path": "log.csv", "user": "user", "item": "item", "time": "time", "label": "click"}
    data |= {"context": ["surface", "price"], "outcomes": ["watched"], "items": "items.csv"}
    friends = {"path": "friends.csv", "between": ["a", "b"], "types": ["user", "user"]}
    gmtctr.train(*MODEL, *overrides, data=data | {"relations": {"friends": friends}}, out=out)


def command(line):
    return main(line.split())


def scores(run, events="events.db"):
    return gmtctr.predict(run, ASKED, events=events)["score"].to_numpy()


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, 0, 1e-5)


@pytest.fixture(scope="module")
def week(tmp_path_factory):
    """A first run, a store with Monday's additions, and the run that was retrained on them."""
    folder = tmp_path_factory.mktemp("week")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        train("first")
        Path("current").symlink_to("first")
        spelt = MONDAY.assign(time=pd.to_datetime(MONDAY["time"], unit="s").astype(str))
        with Predictor("current", events="events.db") as predictor:
            predictor.add_events(spelt[:500].assign(click=0))
            predictor.add_events(spelt[:500])
            predictor.add_events(MONDAY[500:].drop(columns="event_id"))
            predictor.add_entities("item", NEW_ITEMS)
            assert predictor.add_entities("friends", NEW_FRIENDS) == Added(added=3)
        result = gmtctr.retrain(run="current", events="events.db", out="monday", promote="current")
    return folder, result


@pytest.fixture
def here(week, tmp_path, monkeypatch):
    """A copy of that. Its runs read the files of the original, unless given data.root."""
    monkeypatch.chdir(shutil.copytree(week[0], tmp_path / "week", symlinks=True))


def test_a_retrained_run_is_the_one_that_the_whole_files_give(week, here):
    result, monday = week[1], Run.open(Path("monday"))
    assert result.outcome == "promoted"
    assert Path("current").readlink() == Path("monday")
    # Of the 750 rows after the first run's validation, a quarter each validate and test.
    assert monday.metrics["rows"] == {"train": 1724, "valid": 188, "test": 188}

    items = pd.concat([ITEMS[ITEMS["item"] != "i3"], NEW_ITEMS])
    split = f"data.split.dates=[{LOG['time'][1724]},{LOG['time'][1912]}]"
    train("whole", LOG[:2100], items, pd.concat([FRIENDS, NEW_FRIENDS]), split)
    assert_close(scores("monday"), scores("whole", None))  # and so no event counts twice
    edges = [Run.open(Path(run)).dataset().relations[-1].source for run in ("monday", "whole")]
    assert len(edges[0]) == len(edges[1]) == 4

    test = LOG[1912:2100]
    old, new = (gmtctr.evaluate(run, test, events="events.db") for run in ("first", "monday"))
    assert list(result.table["auc"]) == pytest.approx([old["auc"], new["auc"]])
    by_hand = gmtctr.report(["first", "monday"], input=MONDAY, events="events.db")
    assert "Left out 412 rows" in by_hand.summary
    columns = ["logloss", "difference", "low", "high"]
    np.testing.assert_allclose(by_hand.table[columns], result.table[columns], 0, 1e-4)


def test_a_report_on_an_input_writes_a_page_and_warns_of_unequal_history(here):
    shutil.copytree("monday", "<b>")
    report = gmtctr.report(["first", "<b>"], input=TUESDAY)
    assert report.page == Path("comparison/report.html").resolve()
    page = report.page.read_text()
    assert "<th>&lt;b&gt;</th>" in page
    assert f"{report.table['auc'][1]:.4f}" in page
    assert "first lacks 600 rows of history" in report.page.with_suffix(".md").read_text()
    assert "lacks" not in gmtctr.report(["first", "<b>"], input=LOG[1500:]).summary


def test_the_old_run_keeps_its_context_and_the_files_may_grow_meanwhile(week, here, monkeypatch):
    def run_job(*arguments, run=retraining.run_job):
        metrics = run(*arguments)
        TUESDAY.assign(user="new").to_csv("log.csv", mode="a", header=False, index=False)
        return metrics

    monkeypatch.setattr(retraining, "run_job", run_job)
    settings = "data.context=[surface]", "data.root=."
    result = gmtctr.retrain(*settings, run="first", events="events.db", out="fewer")
    assert result.table["logloss"][0] == pytest.approx(week[1].table["logloss"][0])


def test_events_that_lack_a_target_or_an_id_or_share_a_page(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    log = LOG[:2100].drop(columns="event_id").assign(page=range(2100))
    log["buy"] = (log["watched"] > 50).astype("Int64").where(log["click"] == 1)
    log["bought"] = (log["time"] + 5).astype("Int64").where(log["buy"].fillna(0) == 1)
    log[:1500].to_csv("log.csv", index=False)
    data = {"path": "log.csv", "user": "user", "item": "item", "time": "time", "label": "click"}
    buy = {"name": "buy", "label_time": "bought", "given": "click"}
    gmtctr.train(*MODEL, data=data | {"targets": [buy], "page": "page"}, out="a")
    gmtctr.update("a", log[1500:1550].assign(page="shared"))
    gmtctr.update("a", log[1550:1600].drop(columns=["buy", "bought"]))
    gmtctr.update("a", log[1600:])
    gained = pd.concat([log[:1550], log[1600:2000], log[1999:2000]])  # one of them twice
    gained.to_csv("log.csv", index=False)
    gmtctr.retrain(run="a", out="b")
    held = Run.open(Path("b")).dataset()
    assert list(held.log.time // 10**6) == sorted([*log["time"], log["time"][1999]])
    expected = log["buy"].fillna(0).to_numpy(int)[:1700]
    expected[1550:1600] = -1
    assert list(held.log.targets[:1700, 0]) == list(expected)
    assert len(set(held.log.page[1500:1550])) == log["user"][1500:1550].nunique()
    assert "50 added events have no 'buy'" in caplog.text


@pytest.mark.parametrize(
    "line",
    [
        "retrain run=a out=b postgresql://me:hunter2@localhost/clicks",
        "events status postgres://me:hunter2@localhost/clicks",
        "update run=a input=b events=jdbc:postgresql://localhost/clicks?password=hunter2",
        "events status events=password=hunter2",
    ],
)
def test_no_message_repeats_a_misplaced_password(line, capsys):
    assert command(line) == 1
    said = capsys.readouterr().err
    assert "PGPASSWORD" in said
    assert "hunter2" not in said


def test_what_a_run_holds_can_be_replaced_and_withdrawn(here, monkeypatch, capsys):
    flipped = pd.concat([FIRST[:40], MONDAY[:40], MONDAY[450:480]])
    flipped = flipped.assign(click=1 - flipped["click"], watched=5)
    before = scores("monday")
    assert gmtctr.update("monday", FIRST[40:80], events="events.db") == Added(repeated=40)
    assert_close(scores("monday"), before)
    gmtctr.update("monday", flipped, events="events.db", correct=True)
    live = scores("monday")
    assert np.abs(live - before).max() > 1e-4
    with monkeypatch.context() as patch:
        patch.setattr("gmtctr.live.merging.MERGE_AFTER", 0)
        patch.setattr("gmtctr.live.merging.Compactor.is_due", lambda self, head: True)
        gmtctr.update("monday", flipped, events="events.db", correct=True)
    assert_close(scores("monday"), live)

    gone = pd.concat([FIRST[:10], MONDAY[:100]])
    gone.to_csv("gone.csv", index=False)
    assert command("events withdraw events=events.db input=gone.csv") == 0
    assert "110 withdrawn" in capsys.readouterr().out
    log = pd.concat([flipped, LOG[:2100]]).drop_duplicates("event_id").drop(gone.index)
    for run in ("first", "monday"):  # the history that is left, sent anew to an empty graph
        with Predictor(run, until=LOG["time"][0]) as empty:
            empty.add_entities("item", NEW_ITEMS)
            empty.add_entities("friends", NEW_FRIENDS)
            empty.add_events(log)
            assert_close(scores(run), empty.score(ASKED))

    gmtctr.retrain(run="monday", events="events.db", out="again", min_rows=0, metric="logloss")
    gmtctr.update("monday", TUESDAY, events="events.db")
    gmtctr.retrain(run="monday", events="events.db", out="tuesday")
    held = Run.open(Path("tuesday")).dataset().log
    assert (len(held), held.label.sum()) == (2590, log["click"].sum() + TUESDAY["click"].sum())


def test_pruning_and_files_that_gain_the_events_lose_and_double_nothing(here, capsys, caplog):
    gmtctr.update("current", TUESDAY, events="events.db")
    before = scores("current")
    assert command("events prune events=events.db run=first") == 1
    assert command("events prune events=events.db run=monday") == 0
    assert command("events status events=events.db run=monday") == 0
    assert " 600 " in capsys.readouterr().out
    assert command("events import events=copy.db run=monday source=events.db") == 0
    assert "the source was pruned" in capsys.readouterr().err
    assert_close(scores("current"), before)
    with pytest.raises(InputError, match="pruned for a later run"):
        gmtctr.retrain(run="first", events="events.db", out="lossy")

    pd.concat([LOG[:2000], TUESDAY[:300]]).to_csv("log.csv", index=False)
    again = "retrain run=current events=events.db promote=current start=weights data.root=."
    assert command(f"{again} out=tuesday") == 0
    tuesday = Run.open(Path("current"))
    assert np.array_equal(tuesday.dataset().log.time // 10**6, LOG["time"])
    assert "new" in tuesday.dataset().entities["item"].ids.to_pylist()
    assert "count twice" not in caplog.text
    assert command(f"{again} out=wednesday") == 4
    assert "Only 0 rows are later" in capsys.readouterr().out
    assert not Path("wednesday").exists()
    assert gmtctr.train("refit=tuesday", out="all")["rows"]["train"] == 2700


def test_a_clearly_worse_run_is_not_promoted(here):
    gmtctr.update("current", TUESDAY, events="events.db")
    line = "retrain run=current events=events.db out=bad promote=current trainer.learning_rate=1e-9"
    assert [command(line), command(line)] == [3, 3]
    assert Path("current").readlink() == Path("monday")


def test_retraining_twice_at_once_or_after_a_kill_is_safe(here, monkeypatch):
    gmtctr.update("current", TUESDAY, events="events.db")

    def again(_=None):
        return gmtctr.retrain(run="current", events="events.db", out="next", promote="current")

    def killed(*arguments):
        raise KeyboardInterrupt

    for step in ("gmtctr.experiments.job.write_run", "gmtctr.retraining.retrain.repoint"):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
            patch.setattr(step, killed)
            again()
        assert Path("current").readlink() == Path("monday")
        later = TUESDAY[-1:].assign(event_id=step, time=TUESDAY["time"].max() + 1)
        gmtctr.update("current", later, events="events.db")
    monkeypatch.setattr(retraining, "run_job", pytest.fail)
    with ThreadPoolExecutor(2) as pool:
        assert [result.outcome for result in pool.map(again, "12")] == ["promoted"] * 2
    Path("current").unlink()
    Path("current").symlink_to("monday")
    with pytest.raises(InputError, match="has been repointed since"):
        again()
    for settings, message in [
        ({"out": "first"}, "never overwritten"),
        ({"promote": "first"}, "not a symbolic"),
        ({"out": "."}, "never overwritten"),
        ({"out": "current", "promote": "current"}, "overlap"),
        ({"out": "current/x", "promote": "current"}, "overlap"),
        ({"out": "next", "seed": 1}, r"other settings \(seed=0, not 1"),
        ({"data": {"root": "elsewhere"}}, "If they have moved, add data.root="),
    ]:
        with pytest.raises(InputError, match=message):
            gmtctr.retrain(run="monday", events="events.db", **{"out": "x"} | settings)
    assert not [*Path().glob(".*")]


def test_a_journal_is_trained_on_imported_once_and_exported(here, capsys):
    plain = MONDAY.drop(columns="event_id")
    gmtctr.update("first", pd.concat([MONDAY[:300], plain[300:]]))
    for items in (NEW_ITEMS, NEW_ITEMS.assign(length=0), NEW_ITEMS):
        gmtctr.update("first", items, kind="item")
    gmtctr.retrain(run="first", out="second")
    for said in ("602 added, 4 replaced", "606 repeated"):
        assert command("events import events=new.db run=first") == 0
        assert said in capsys.readouterr().out
    for run in ("first", "second"):
        assert_close(scores(run, "new.db"), scores(run, None))

    assert command("events export events=new.db output=events.csv") == 0
    exported = pd.read_csv("events.csv")
    pd.testing.assert_frame_equal(exported[plain.columns], plain.reset_index(drop=True), False)
    assert gmtctr.update("first", "events.csv", events="new.db") == Added(repeated=600)

    with pytest.raises(InputError, match="trained on the events of another store"):
        Predictor("monday", events="new.db")


def test_a_store_moves_to_postgres_and_is_retrained_on_and_pruned_there(here, postgres, capsys):
    url, before = postgres.new_database(), scores("monday")
    assert command(f"events import events={url} run=monday source=events.db") == 0
    assert_close(scores("monday", url), before)
    gmtctr.update("monday", TUESDAY, events=url)
    gmtctr.retrain(run="monday", events=url, out="tuesday")
    assert len(Run.open(Path("tuesday")).dataset().log) == len(LOG)
    flipped = TUESDAY[:1].assign(click=1 - TUESDAY["click"])
    gmtctr.update("tuesday", flipped, events=url, correct=True)
    before = scores("tuesday", url)
    assert command(f"events prune events={url} run=tuesday") == 0
    capsys.readouterr()
    assert command(f"events status events={url}") == 0
    assert capsys.readouterr().out.splitlines()[3].split()[:3] == ["events", "1", "2"]
    assert_close(scores("tuesday", url), before)
    assert not any(
        postgres.password.encode() in f.read_bytes() for f in Path("tuesday").rglob("*.*")
    )


def test_a_purchase_is_credited_to_a_view_that_the_run_holds(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    views = LOG.assign(kind="view")
    buys = LOG[LOG["click"] == 1].assign(kind="buy", time=lambda rows: rows["time"] + 150)
    lines = pd.concat([views, buys]).sort_values("time")[["user", "item", "time", "kind"]]
    lines = lines.assign(event_id=np.arange(len(lines))).reset_index(drop=True)
    lines[:2200].to_csv("log.csv", index=False)
    data = {"path": "log.csv", "user": "user", "item": "item", "time": "time", "event": "kind"}
    gmtctr.train(
        *MODEL, data=data | {"impression": "view", "positive": "buy", "window": "10m"}, out="a"
    )
    gmtctr.update("a", lines[2100:3400], events="events.db")
    assert gmtctr.retrain(run="a", events="events.db", out="b").outcome in ("accepted", "worse")
    gmtctr.update("b", lines[3300:3420], events="events.db")
    gone = lines[3000:3400].query("kind == 'buy'")[::4]
    assert (
        command(f"events withdraw events=events.db event_id={','.join(map(str, gone.index))}") == 0
    )
    with Predictor("b", until=LOG["time"][0]) as empty:
        empty.add_events(lines[:3420].drop(gone.index))
        assert_close(scores("b"), empty.score(ASKED))
