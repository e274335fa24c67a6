"""What is in a list, and that every way of asking gives the same one."""

import shutil
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest

import gmtctr
from gmtctr.cli import main
from gmtctr.errors import InputError
from gmtctr.inference.recommending import files
from gmtctr.inference.recommending.recommender import Recommender
from gmtctr.inference.scorer import Scorer
from gmtctr.live.state import LiveState
from tests.logs import planted, train_on
from tests.recommending.shop import START, catalogue, numbers, purchases
from tests.serving.clients import app_client

LOG, END = purchases(), START + 60 * 1600


def bought(user, before=END):
    return set(LOG["item"][(LOG["user"] == user) & (LOG["time"] < before)])


def test_a_list_is_of_the_users_genre_and_new_to_them(predictor):
    lists = {k: predictor.recommend(f"u{k}") for k in range(8)}
    assert np.mean([np.array(numbers(own)) % 4 == k % 4 for k, own in lists.items()]) > 0.9
    assert not any(bought(f"u{k}") & set(own["item"]) for k, own in lists.items())
    assert all(own["utility"].is_monotonic_decreasing for own in lists.values())


def test_its_scores_are_those_of_rank(predictor):
    picks = predictor.recommend("u1").set_index("item")["score"]
    ranked = predictor.rank("u1", picks.index).set_index("item")["score"]
    np.testing.assert_allclose(ranked[picks.index], picks, rtol=1e-4)


def test_seen_lets_the_users_own_items_in(predictor):
    assert bought("u1") <= set(predictor.recommend("u1", 160, seen=True)["item"])


@pytest.mark.parametrize("user", [None, "stranger"])
def test_a_new_or_anonymous_user_gets_a_full_list_of_popular_items(predictor, user):
    found = numbers(predictor.recommend(user, 8))
    assert len(found) == 8
    assert np.median(found) < 16


def test_exclusions_and_filters_leave_the_list_full(predictor):
    first = predictor.recommend("u1")["item"]
    others = predictor.recommend("u1", exclude=first)["item"]
    assert len(others) == 10
    assert not set(others) & set(first)
    jazz = numbers(predictor.recommend("u1", 30, where={"Genre": ["jazz", "opera"]}))
    assert [number % 4 for number in jazz] == [0] * 30


def test_a_filter_that_leaves_few_items_gives_a_short_list(predictor):
    found = predictor.recommend("u1", where={"genre": "jazz", "margin": [1]})
    assert sorted(numbers(found)) == [0, 28, 56, 84, 112, 140]
    assert predictor.recommend("u1", where={"genre": "opera"}).empty


def test_a_filter_takes_a_range(predictor):
    found = predictor.recommend(None, 160, where={"margin": {"min": 2, "max": 3.5}})
    assert sorted(numbers(found)) == [k for k in range(160) if k % 7 in (1, 2)]


def test_a_file_of_lists_has_no_forgotten_user_and_warns_of_options_that_match_nothing(
    shop, tmp_path, capsys
):
    run = shutil.copytree(shop / "sweep" / "lr_seed-0", tmp_path / "run")
    gmtctr.update(run, pd.DataFrame({"user": ["u2"], "item": "i3", "time": END}))
    assert main(["events", "forget", f"run={run}", "user=u1"]) == 0
    command = ["recommend", f"run={run}", "top=1", f"output={tmp_path / 'picks.csv'}"]
    assert main([*command, "exclude=sold.csv"]) == 0
    assert set(pd.read_csv(tmp_path / "picks.csv")["user"]) == set(LOG["user"]) - {"u1"}
    assert main([*command, "where={genre: [jaz]}"]) == 0
    said = capsys.readouterr().err
    assert "exclude names no known item" in said
    assert "no item has the genre" in said


def test_value_multiplies_the_utility(predictor):
    plain, weighed = (predictor.recommend("u1", 60, value=v) for v in (None, "margin"))
    both = plain.merge(weighed, on="item").merge(catalogue(), on="item")
    np.testing.assert_allclose(both["utility_y"], both["utility_x"] * both["margin"])


def test_a_reason_names_the_users_earlier_items_by_title(predictor):
    found = predictor.recommend("u1", explain=True)
    titles = {f"Record {item[1:]}" for item in bought("u1")}
    assert set(found["source"]) <= {"clicks", "relations", "vectors", "popular", "content"}
    assert set() < set(found["because"].sum()) <= titles


def test_similar_items_are_of_the_same_genre(predictor):
    found = numbers(predictor.similar("i2"))
    assert [number % 4 for number in found] == [2] * 10
    assert 2 not in found
    assert predictor.similar("nothing").empty


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"top": 501}, "from 1 to 500"),
        ({"exclude": range(10_001)}, "the limit is 10,000"),
        ({"where": {"gnere": "jazz"}}, "no 'gnere'.*genre"),
        ({"where": {"genre": [None]}}, "an empty value"),
        ({"where": {"margin": {"under": 3}}}, "or a range"),
        ({"context": {"tme": 1}}, "Did you mean 'time'"),
        ({"where": ["jazz"]}, "must map columns"),
        ({"value": "genre"}, "'genre' does not hold numbers"),
        ({"weights": {"likes": 1}}, "likes"),
    ],
)
def test_bad_options_are_refused(predictor, options, message):
    with pytest.raises(InputError, match=message):
        predictor.recommend("u1", **options)


def test_a_run_with_no_user_is_refused(tmp_path):
    run = train_on(planted(300), tmp_path, "model=lr", "trainer.max_steps=1", user=None)[0]
    with pytest.raises(InputError, match=r"needs a run with data\.user and data\.item"):
        gmtctr.recommend(run)


@pytest.mark.parametrize("model", ["gmt", "lr"])
def test_the_file_python_and_http_give_the_same_lists(model, shop, tmp_path):
    run, output = shop / "sweep" / f"{model}_seed-0", tmp_path / "picks.csv"
    (tmp_path / "asked.csv").write_text(f"user;time\nu1;{END}\n;{END}\nu2;{START + 30_000}\n")
    options = ["top=4", "exclude=[i5,i9]", "where={genre: [folk, punk]}"]
    command = ["recommend", f"run={run}", f"input={tmp_path / 'asked.csv'}", f"output={output}"]
    assert main([*command, *options]) == 0
    picks = pd.read_csv(output)
    assert list(picks) == ["user", "time", "item", "rank", "score", "utility"]
    assert picks["rank"].tolist() == [1, 2, 3, 4] * 3
    wishes = {"top": 4, "exclude": ["i5", "i9"], "where": {"genre": ["folk", "punk"]}}
    with gmtctr.Predictor(run) as predictor, app_client(run) as client:
        for k, user in enumerate(["u1", None, "u2"]):
            own = picks[4 * k : 4 * k + 4]
            asked = {"user": user, "context": {"time": int(own["time"].iloc[0])}, **wishes}
            found, answer = predictor.recommend(**asked), client.post("/v1/recommend", json=asked)
            assert own["item"].tolist() == found["item"].tolist() == answer.json()["items"]
            np.testing.assert_allclose(
                [found["score"], answer.json()["scores"]], [own["score"]] * 2
            )
        similar = client.post("/v1/similar", json={"item": "i2"}).json()["items"]
        assert similar == predictor.similar("i2")["item"].tolist()
        assert client.post("/v1/recommend", json={"user": "u1", "top": 501}).status_code == 422


def test_processes_give_every_user_the_list_that_one_process_does(shop, monkeypatch):
    monkeypatch.setattr(files, "_PER_PROCESS", 50)
    monkeypatch.setattr(files, "_PART", 30)
    run = shop / "sweep" / "lr_seed-0"
    alone = gmtctr.recommend(run, top=2)
    assert sorted(alone["user"]) == sorted([*set(LOG["user"])] * 2)
    pd.testing.assert_frame_equal(gmtctr.recommend(run, top=2, processes=2), alone)


def test_a_request_sees_nothing_from_its_time_on(run):
    asked = {"top": 20, "context": {"time": (time := START + 60 * 1500)}}
    asked["where"] = {"item": LOG["item"][:1500]}  # A cut log also offers the unshown items.
    with gmtctr.Predictor(run) as whole, gmtctr.Predictor(run, until=time) as cut:
        for user in LOG["user"][1500:1505]:
            found = whole.recommend(user, **asked)
            pd.testing.assert_frame_equal(found, cut.recommend(user, **asked))
            assert not found.equals(whole.recommend(user, 20, where=asked["where"]))


def test_posted_events_and_items_count_at_once(run):
    with gmtctr.Predictor(run) as predictor:
        assert "fresh" not in set(predictor.recommend("u1", 160)["item"])
        item = {"item": "fresh", "title": "New", "genre": "folk", "margin": 99}
        predictor.add_entities("item", pd.DataFrame([item]))
        assert predictor.recommend("u1", where={"margin": 99})["item"].tolist() == ["fresh"]
        predictor.add_events(pd.DataFrame({"user": "new", "item": ["i3", "i7"], "time": END}))
        found = numbers(predictor.recommend("new", 5))
    assert [number % 4 for number in found] == [3] * 5
    assert not {3, 7} & set(found)


def test_lists_after_events_are_those_of_a_rebuilt_graph(run, tmp_path):
    events = purchases(60, 1).assign(time=lambda rows: rows["time"] + END - START)
    events.loc[::7, "user"], events.loc[::5, "item"] = "new", "fresh"
    with gmtctr.Predictor(run) as predictor:
        predictor.recommend("u1")
        predictor.add_events(events)
        live = {user: predictor.recommend(user, 20) for user in ("new", *events["user"][1:6])}
    scorer = Scorer(shutil.copytree(run, tmp_path / "copy"))
    recommender, state = Recommender(scorer), LiveState(scorer.snapshot(), 0, scorer.skew)
    assert not len(state.added_rows()[0])
    scorer.follower.state = lambda: nullcontext(state)
    for user, expected in live.items():
        found = recommender.recommend(user, None, recommender.wishes(20))
        assert found["item"] == expected["item"].tolist()
        np.testing.assert_allclose(found["utility"], expected["utility"], rtol=1e-3)
    scorer.close()
