import numpy as np
import pandas as pd
import pytest

import gmtctr
from gmtctr.data.dataset import NOBODY
from gmtctr.data.times import SECOND
from gmtctr.errors import InputError
from gmtctr.inspection.audit import audited
from gmtctr.inspection.leaks import strengths
from gmtctr.metrics import auc
from gmtctr.runs.folder import Run
from tests.audit_logs import LEAKS, honest, world
from tests.data.samples import COLUMNS, START
from tests.late_logs import EVENTS, as_events, coin_visits
from tests.logs import hidden_groups, planted, random_labels

# For a leak that is no column: the setting that mends it.
MENDED_BY = {"late_label": "window", "click_lines": "event", "unnamed_time": "time"}
MENDED_BY |= {"partly_late_label": "window", "late_label_of_brand": "window"}
MENDED_BY |= {"one_click_in_request": "window", "click_lines_of_lost_views": "event"}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", LEAKS)
def test_a_planted_leak_is_mended_or_refused_under_any_names(tmp_path, reader, kind, seed):
    shape = np.random.default_rng([seed, *kind.encode()])
    users, items = shape.integers(100, 1200, 2)
    rows, level, burst = shape.integers(5000, 9000), shape.uniform(-2, -0.5), shape.integers(3, 8)
    leaky = world(shape.integers(1000), rows, users, items, level, burst)
    LEAKS[kind](leaky)
    data, names = leaky.written(tmp_path)
    try:
        dataset = audited(reader, data)[0]
    except InputError as error:
        assert f"'data.known=[{names.get('leak', 'pairs')}]'" in str(error)  # noqa: PT017
        return
    if kind in MENDED_BY:
        assert getattr(dataset.settings, MENDED_BY[kind])
        return
    read = {field.name for field in (*dataset.fields, *dataset.outcomes.fields)}
    assert names["leak"] not in read
    assert names["device"] in read
    assert sum(names["leak"] in note for note in dataset.notes) == 1


@pytest.mark.parametrize("seed", range(20))
def test_an_honest_log_is_left_as_it_is(tmp_path, reader, seed):
    data = honest(seed, most=8000).written(tmp_path)[0]
    assert audited(reader, data)[0].settings == data


def test_columns_that_follow_the_click_are_refused_and_strong_honest_ones_are_not(load):
    random, rows = np.random.default_rng(0), planted(3000)
    click, noise = rows.click.to_numpy(), random.random(len(rows))
    leaks = {
        "watched": rows.watched,
        "noisy": (1.6 * click + random.normal(size=len(rows))).round(3),
        "dwell": np.where(click, noise, np.nan),
        "landing": np.where(click, [f"page{k}" for k in range(len(rows))], ""),
        "rare": click * (noise < 0.04),
        "actions": np.where(click, "open|scroll", ""),
    }
    fair = {"request": [f"r{k}" for k in range(len(rows))], "top": noise < 0.3 + 0.3 * click}
    chance = np.where(rows.item.str[1:].astype(int) % 2, 0.1, 0.7 + 0.25 * (rows.surface == "app"))
    fair["match"] = (chance + random.normal(0, 0.01, len(rows))).round(3)
    rows, context = rows.assign(**leaks, **fair), [*leaks, *fair, "surface", "price"]
    with pytest.raises(InputError, match=r"In data\.context") as refusal:
        load(rows, context=context)
    known = str(refusal.value).partition("data.known=[")[2].rstrip("]'.").split(",")
    assert set(known) == set(leaks)
    measured = {s.field.name: s.auc for s in strengths(load(rows, context=context, known=known))}
    assert measured["top"] == pytest.approx(auc(click[:2400], fair["top"][:2400]), abs=0.005)
    assert measured["match"] > 0.88


def test_an_outcome_may_be_context_too_once_it_is_known(load):
    settings = {"context": ["watched"], "outcomes": ["watched"]}
    with pytest.raises(InputError, match=r"data\.known"):
        load(planted(), **settings)
    assert load(planted(), **settings, known=["watched"]).context.fields[0].name == "watched"


def test_real_kuairand(real_data, load):
    rows = pd.read_csv(next(real_data("kuairand").glob("log_standard*.csv")), nrows=30_000)
    named = {"user": "user_id", "item": "video_id", "time": "time_ms", "label": "is_click"}
    with pytest.raises(InputError, match=r"known=\[long_view,play_time_ms\]"):
        load(rows, **named, context=["tab", "duration_ms", "play_time_ms", "long_view"])


@pytest.mark.parametrize("between", [["user", "item"], ["item", "user"]])
def test_a_relation_made_by_clicks_needs_its_exact_times(load, between):
    rows = planted(3000).assign(user=np.arange(3000) // 3)
    likes = rows[rows.click == 1].assign(early=lambda liked: liked.time - 1)

    def with_times(time):
        relation = {"path": "likes.csv", "between": between, "time": time}
        return load(rows, {"likes.csv": likes}, relations={"likes": relation})

    for time in (None, "early"):
        with pytest.raises(InputError, match=r"data\.relations\.likes\.time"):
            with_times(time)
    assert with_times("time").relations[0].name == "likes"


def test_following_an_author_after_a_click_is_refused(load):
    rows = planted(3000).assign(user=np.arange(3000) // 3)
    items = pd.DataFrame({"item": [f"i{k}" for k in range(20)], "author": list("abcdefghij") * 2})
    follows = rows.merge(items)

    def following(pairs):
        relations = {"follows": {"path": "f.csv", "between": ["user", "author"]}}
        return load(rows, {"i.csv": items, "f.csv": pairs}, items="i.csv", relations=relations)

    with pytest.raises(InputError, match="relation 'follows'"):
        following(follows[follows.click == 1][::4])
    assert following(follows[::4]).settings.relations


def bursts(visits=600):
    """A coin decides each purchase, an hour after a burst of three views."""
    random = np.random.default_rng(0)
    visit, start = np.arange(visits).repeat(3), START + 4000 * np.arange(visits)
    buy = (random.random(visits) < 0.3)[visit]
    rows = {"user": visit % 97, "item": visit % 89, "time": start[visit] + [0, 20, 40] * visits}
    at = pd.arrays.IntegerArray(start[visit] + 3600, ~buy)
    return pd.DataFrame(rows | {"click": buy.astype(int), "at": at})


def test_a_label_that_a_burst_shares_waits_for_the_end_of_the_burst(load):
    assert load(bursts()).settings.window == "1m"
    assert load(bursts(), label_time="at").settings.window is None  # few arrive too late
    assert load(bursts(), known=["click"]).settings.window is None


def test_a_label_that_is_slow_to_arrive_gets_a_window(load):
    rows = bursts().assign(slow=lambda own: own["at"] + 60_000, buy=lambda own: own.click)
    dataset = load(rows, label_time="slow")
    assert dataset.settings.window == "1d"
    assert not any("count as its negatives" in note for note in dataset.notes)
    data = load(rows, label_time="at", targets=[{"name": "buy", "label_time": "slow"}]).settings
    assert [target.window for target in data.all_targets] == ["1h", "1d"]
    with pytest.raises(InputError, match=r"data\.window=1d"):
        load(rows.assign(slow=rows.slow + 300_000), label_time="slow")


def test_a_user_with_most_rows_is_anonymous_unless_it_is_known(load):
    rows = planted(600)
    rows.loc[rows.price > 0.5, "user"] = "NA"
    dataset = load(rows, anonymous=["guest"])
    assert (dataset.log.user == NOBODY).sum() == (rows.price > 0.5).sum()
    assert dataset.settings.anonymous == ("guest", "NA")
    assert load(rows, known=["user"]).settings.anonymous == ()
    assert load(rows.replace({"item": {"i0": "NA"}})).settings.anonymous == ()


def test_a_placeholder_that_is_also_an_item_s_id_labels_no_view(load):
    lines = as_events(coin_visits(300))
    lines = lines.replace({"item": {lines["item"][0]: "0"}})
    lines.loc[lines.user < "u3", "user"] = "0"
    dataset = load(lines, **EVENTS, window="2h")
    assert (dataset.settings.drop, dataset.settings.anonymous) == ({"user": ("0",)}, ())


def test_bursts_are_found_among_repeats_that_tell_nothing(load):
    rows = bursts(400)
    later = [rows[::3].assign(time=rows.time + 7200 * k, click=0) for k in (1, 2, 3, 4)]
    for k, part in enumerate(later):
        part["click"] = np.random.default_rng(k + 1).random(len(part)) < 0.3
    assert load(pd.concat([rows, *later]).astype({"click": int})).settings.window == "1m"


def test_copies_of_a_row_are_not_split_at_random_unasked(load):
    rows, unsplit = bursts()[["user", "item", "click"]], {"time": None, "split": {}}
    with pytest.raises(InputError, match=r"copies of training rows.*known=\[click\]"):
        load(rows, **unsplit)
    assert len(load(rows, **unsplit, known=["click"]).log) == len(rows)
    assert len(load(planted().drop(columns="time"), **unsplit).log) == 1500


def test_a_label_that_a_user_keeps_for_ever_is_refused(load):
    rows = planted(3000)
    with pytest.raises(InputError, match=r"data\.label_time=COLUMN"):
        load(rows.assign(click=rows.user.str[1:].astype(int) % 3 == 0))


@pytest.mark.parametrize("log", [hidden_groups(100), random_labels(3000, page=3), planted(3000)])
def test_repeats_that_follow_a_taste_or_chance_change_nothing(load, log):
    assert load(log).settings.window is None


def test_an_outcome_of_a_later_target_is_left_out(load):
    rows = bursts().rename(columns={"click": "buy"})
    rows["click"] = rows.buy | np.random.default_rng(1).integers(2, size=len(rows))
    rows["paid"], rows["seconds"] = rows.buy * 5, rows.click * (rows.index % 90 + 1)
    target = {"name": "buy", "label_time": "at", "window": "1d"}
    dataset = load(rows, targets=[target], outcomes=["paid", "seconds"], known=["click"])
    assert dataset.settings.outcomes == ("seconds",)


def test_second_lines_become_the_labels_of_their_impressions(load):
    rows = planted(600).assign(user=np.arange(600))
    clicks = rows[rows.click == 1].assign(time=lambda own: own.time + 7)
    log = load(pd.concat([rows.assign(click=0), clicks])).log
    assert log.label.tolist() == rows.click.tolist()
    assert set((log.label_time - log.time)[log.label == 1]) == {7 * SECOND}


def test_rows_of_one_request_do_not_read_each_others_labels(tmp_path):
    rows = random_labels(3000, page=10)
    rows["time"] = 1000 * rows.time + 2 * (rows.index % 10)

    def figure(name, **settings):
        data = {"path": rows, **COLUMNS, **settings}
        found = gmtctr.train("model=lightgbm", "model.trees=20", data=data, out=tmp_path / name)
        return found["test"]["auc"]

    assert figure("default") < 0.7
    assert figure("at once", known=["click"]) > 0.9


def test_a_decision_is_stored_and_handed_on(tmp_path):
    data = {"path": bursts(), **COLUMNS}
    gmtctr.train("model=lr", "trainer.max_steps=2", data=data, out=tmp_path / "run")
    assert any("only 1m later" in note for note in Run.open(tmp_path / "run").dataset().notes)
    gmtctr.train(refit=tmp_path / "run", out=tmp_path / "again")
    assert Run.open(tmp_path / "again").config["data"]["window"] == "1m"
