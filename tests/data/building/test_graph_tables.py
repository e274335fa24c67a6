"""Triples, histories, and relations with directions and weights."""

import numpy as np
import pandas as pd
import pytest

from gmtctr.data.building.triples import OWN_KINDS
from gmtctr.errors import InputError
from tests.data.samples import DAY, START, day, edges, ten_rows

FOLLOWS = {"path": "f.csv", "between": ["a", "b"], "types": ["user", "user"]}


def with_triples(load, text, **settings):
    return load(files={"kg.csv": text}, triples={"path": "kg.csv", **settings})


def test_a_name_in_a_triple_is_an_item_or_else_an_entity(load):
    dataset = with_triples(load, "head,relation,tail\nx,by,a\na,by,y\ny,after,x\nb,in,a\nb,in,a\n")
    assert {r.name: edges(dataset, r.name) for r in dataset.relations} == {
        "triples.after.item-item": [("y", "x")],
        "triples.by.item-entity": [("x", "a"), ("y", "a")],
        "triples.in.entity-entity": [("b", "a")],
    }


def test_triples_may_name_users_too(load):
    dataset = with_triples(load, "Subject,Object\na,b\nclub,a\n", among=["user", "item"])
    assert edges(dataset, "triples.user-user") == [("a", "b")]
    assert edges(dataset, "triples.user-entity") == [("a", "club")]


def test_rare_kinds_of_triple_share_a_relation_and_lose_no_edge(load):
    rows = [("x", f"r{k}", f"e{k}.{n}") for k in range(200) for n in range(1 + (k >= 197))]
    dataset = with_triples(load, pd.DataFrame(rows, columns=["head", "relation", "tail"]))
    assert len(dataset.relations) == OWN_KINDS + 1
    assert len(edges(dataset, "triples.r199.item-entity")) == 2
    assert sum(len(relation.source) for relation in dataset.relations) == len(rows)


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ("head,relation,tail\nx,by,a\nx,by,\n", {}, "line 3.*needs both of its ends"),
        ("head,relation,tail\nX1,by,a\n", {}, "names no item of the log"),
        ("x,by,a\ny,by,a\n", {}, r"data.triples.columns=\[head,relation,tail\]"),
        ("head,tail\nx,e\n", {"time": "when"}, "no column 'when'"),
    ],
)
def test_bad_triples_are_refused(load, text, settings, message):
    with pytest.raises(InputError, match=message):
        with_triples(load, text, **settings)


def test_a_name_that_is_both_a_user_and_an_item_is_refused(load):
    log, triples = ten_rows(user=list("axaxaxaxcd")), {"path": "k.csv", "among": ["user", "item"]}
    with pytest.raises(InputError, match="both a user and an item"):
        load(log, {"k.csv": "head,tail\nx,e\n"}, triples=triples)


def test_a_direction_is_kept_and_a_repeated_edge_has_its_largest_weight(load):
    files = {"f.csv": "a,b,w\nb,a,1\na,b,2\nb,a,0.5\nc,a,0\n"}
    for directed, pairs, weights in ((True, ["ab", "ba"], [2, 1]), (False, ["ab"], [2])):
        dataset = load(
            files=files, relations={"f": FOLLOWS | {"directed": directed, "weight": "w"}}
        )
        assert edges(dataset, "f") == [tuple(pair) for pair in pairs]
        assert dataset.relations[0].weight.tolist() == weights
        assert dataset.relations[0].directed == directed


@pytest.mark.parametrize("weight", ["-1", "", "abc"])
def test_a_bad_weight_is_refused(load, weight):
    with pytest.raises(InputError, match=r"line 3.*weight must be a number from 0 up"):
        load(
            files={"f.csv": f"a,b,w\na,b,1\nb,c,{weight}\n"},
            relations={"f": FOLLOWS | {"weight": "w"}},
        )


def test_a_history_with_no_times_precedes_the_log_and_adds_no_row(load):
    dataset = load(files={"h.csv": "user,item\nd,old\nd,x\n"}, history="h.csv")
    assert edges(dataset, "history.clicks") == [("d", "old"), ("d", "x")]
    assert dataset.relations[0].time.tolist() == [day(0) - 1] * 2
    assert dataset.log.label.tolist() == [1, 0] * 5


def test_a_history_with_no_times_loses_the_clicks_of_the_log_unless_it_is_known(load):
    clicks = ten_rows().query("click == 1")[["user", "item"]]
    files = {"h.csv": clicks.to_csv(index=False) + "d,old\n"}
    assert edges(load(files=files, history="h.csv"), "history.clicks") == [("d", "old")]
    assert len(load(files=files, history="h.csv", known=["history.clicks"]).relations[0].source) > 1


@pytest.mark.parametrize("label", ["click", None])
@pytest.mark.parametrize("leak", [slice(0), slice(None, None, 25), slice(-60, None)])
def test_a_history_loses_a_few_clicks_of_the_log_but_not_the_habits_of_its_users(load, label, leak):
    random, k = np.random.default_rng(0), np.arange(9000)
    loved = random.random(len(k)) < (0.3 if leak == slice(0) else 0)
    rows = pd.DataFrame({"user": k % 300, "time": START + k})
    rows["item"] = np.where(loved, rows.user + k // 300 % 2, random.integers(9000, size=len(k)))
    rows["click"] = (random.random(len(k)) < np.where(loved, 0.8, 0.2)).astype(int)
    earlier, log = rows[:3000].query("click == 1"), rows[3000:]
    clicks = log.query("click == 1")
    files = {"h.csv": pd.concat([earlier, clicks[leak]])[["user", "item"]]}
    dataset = load(log if label else clicks, files, history="h.csv", label=label)
    own = set(edges(dataset, "history.clicks"))
    for part, stays in ((clicks[leak], False), (earlier, True)):
        pairs = set(zip(part.user.astype(str), part.item.astype(str), strict=True))
        assert len(pairs & own) >= 0.99 * len(pairs) if stays else not pairs & own


def test_a_timed_history_counts_a_click_of_the_log_once(load):
    # The first two are the clicks of days 0 and 2. The row of day 1 is no click.
    times = START + np.array([0, 2 * DAY + 7, DAY, -5])
    history = pd.DataFrame({"user": list("aaba"), "item": list("xyxx"), "clicked_at": times})
    dataset = load(files={"h.csv": history}, history="h.csv")
    assert edges(dataset, "history.clicks") == [("a", "x"), ("b", "x")]
    assert dataset.relations[0].time.tolist() == [day(0) - 5_000_000, day(1)]


def test_a_click_that_is_dated_by_its_day_is_known_when_the_day_ends(load):
    log = ten_rows(time=START + DAY * np.arange(10) + 50_000)
    history = "user,item,date\na,x,2024-01-01\nb,z,2024-01-02\n"
    dataset = load(log, {"h.csv": history}, history="h.csv")
    assert edges(dataset, "history.clicks") == [("b", "z")]
    assert dataset.relations[0].time.tolist() == [day(2) - 1]


def random_rows(count, seed, start=START):
    random = np.random.default_rng(seed)
    user, item = random.integers(300, size=count), random.integers(400, size=count)
    time = start + np.sort(random.integers(10 * DAY, size=count))
    click = (random.random(count) < 0.3).astype(int)
    return pd.DataFrame({"user": user, "item": item, "time": time, "click": click})


NOISE, EARLIER = random_rows(6000, 0), random_rows(3000, 1, START - 30 * DAY).drop(columns="click")
CLICKS = NOISE.query("click == 1").drop(columns="click")


def pairs_of(rows):
    return set(zip(rows.user.astype(str), rows.item.astype(str), strict=True))


@pytest.mark.parametrize("share", [0, 0.2, 0.6])
def test_an_untimed_history_loses_any_share_of_the_logs_clicks(load, share):
    leaked = CLICKS.sample(frac=share, random_state=0)
    files = {"h.csv": pd.concat([EARLIER, leaked])[["user", "item"]]}
    kept = set(edges(load(NOISE, files, history="h.csv"), "history.clicks"))
    assert kept == pairs_of(EARLIER) - (pairs_of(NOISE) if share else set())


@pytest.mark.parametrize("offset", [-2, -5 * 3600, 5 * 3600, np.arange(len(CLICKS)) % 7 - 2])
@pytest.mark.parametrize("label", ["click", None])
def test_a_timed_history_loses_the_logs_clicks_on_another_clock(load, offset, label):
    files = {"h.csv": pd.concat([EARLIER, CLICKS.assign(time=CLICKS.time + offset)[::2]])}
    dataset = load(NOISE if label else CLICKS, files, history="h.csv", label=label)
    assert set(edges(dataset, "history.clicks")) == pairs_of(EARLIER)


def test_a_timed_history_keeps_clicks_that_lead_to_the_logs_after_any_while(load):
    waits = np.random.default_rng(0).exponential(600, len(CLICKS)).astype(int) + 1
    files = {"h.csv": CLICKS.assign(time=CLICKS.time - waits)}
    dataset = load(CLICKS, files, history="h.csv", label=None)
    assert set(edges(dataset, "history.clicks")) == pairs_of(CLICKS)


@pytest.mark.parametrize("cell", ["x old", "x|old", "\"['x', 'old']\""])
def test_a_history_may_list_a_users_items_in_one_cell(load, cell):
    dataset = load(files={"h.csv": f"user,item\nd,{cell}\ne,y\n"}, history="h.csv")
    assert edges(dataset, "history.clicks") == [("d", "old"), ("d", "x"), ("e", "y")]


def test_only_the_positives_of_a_history_with_labels_count(load):
    dataset = load(files={"h.csv": "user,item,click\nd,old,1\nd,x,0\n"}, history="h.csv")
    assert edges(dataset, "history.clicks") == [("d", "old")]


def test_a_history_of_strangers_is_said_to_be_one(load):
    dataset = load(files={"h.csv": "user,item\nD,x\n"}, history="h.csv")
    assert any("names no user of the log" in note for note in dataset.notes)


@pytest.mark.parametrize("prefix", ["u", ""])
def test_triples_about_users_are_not_taken_for_triples_about_entities(load, prefix):
    log = NOISE.assign(user=prefix + NOISE.user.astype(str))
    genres = pd.DataFrame({"head": range(400), "relation": "genre", "tail": np.arange(400) % 9})
    clicked = log.query("click == 1").assign(relation="clicked")
    clicked = clicked.rename(columns={"user": "head", "item": "tail"})[genres.columns]
    assert load(log, {"kg.csv": genres}, triples="kg.csv").relations
    files = {"kg.csv": pd.concat([genres, clicked])}
    with pytest.raises(InputError, match=r"line 402.*seems to be a user.*among=\[user,item\]"):
        load(log, files, triples="kg.csv")
    assert len(load(log, files, triples="kg.csv", known=["triples"]).relations) > 1


def test_the_date_of_an_export_does_not_hide_the_triples(load):
    (relation,) = with_triples(load, "head,tail,exported_at\nx,e,2025-06-01\n").relations
    assert relation.time is None
