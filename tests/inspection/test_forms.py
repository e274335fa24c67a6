"""Files in the forms that real exports have."""

import json

import numpy as np
import pandas as pd
import pytest

from gmtctr.data.dataset import Dataset
from gmtctr.experiments.prepare import prepare
from tests.data.samples import edges
from tests.logs import planted

ROWS = planted(900)[["user", "item", "time", "click"]]
CLICKS = ROWS[ROWS.click == 1].assign(time=lambda rows: rows.time + 20, event="carts")
LINES = pd.concat([ROWS.assign(event="clicks"), CLICKS]).drop(columns="click")


def loaded(data):
    return Dataset.load(prepare(data))


@pytest.mark.parametrize("logged_in", [0, 0.2])
def test_the_user_is_the_id_that_is_filled_before_a_login(init, logged_in):
    login = ROWS.user.where(ROWS.user.str[1:].astype(int) < 60 * logged_in)
    log = ROWS.rename(columns={"user": "anonymous_id"}).assign(user_id=login)
    assert init(log).user == "anonymous_id"


def test_a_time_is_known_by_its_values_and_a_date_of_the_item_is_not_taken_for_it(init):
    log = ROWS.rename(columns={"time": "x"}).assign(y=1_500_000_000 + ROWS.item.str[1:].astype(int))
    assert init(log).time == "x"
    assert init(log.drop(columns="x"), out="none.yaml").time is None


def test_a_column_of_parts_is_used_only_if_it_follows_the_time(init):
    parts = np.repeat(["train", "valid", "test"], [700, 100, 100])
    assert init(ROWS.assign(part=parts)).split.column == "part"
    drawn = init(ROWS.assign(part=np.random.default_rng(0).permutation(parts)), out="b.yaml")
    assert (drawn.split.column, drawn.context) == (None, ())


def test_a_version_is_valid_from_when_it_was_written(init):
    about = pd.Timestamp("2023-11-14") + pd.to_timedelta(np.arange(40) // 20, "D")
    items = pd.DataFrame({"item": [f"i{k % 20}" for k in range(40)], "date": about})
    items = items.assign(loaded=about + pd.Timedelta("26h"), rate=np.linspace(0, 1, 40))
    assert init(ROWS, {"i.csv": items}, items="i.csv").items.valid_from == "loaded"


@pytest.mark.parametrize("given", [{}, {"event": None}])
def test_a_value_beside_a_constant_kind_of_event_is_the_label(init, given):
    log = ROWS.drop(columns="click").assign(EVENT_TYPE="RATING", EVENT_VALUE=ROWS.index % 7 + 1.0)
    data = init(log, **given)
    assert (data.label, data.event) == ("EVENT_VALUE", None)


def test_a_column_with_one_value_for_each_item_is_its_feature(init):
    data = init(ROWS.assign(shelf=ROWS.item.str[-1] + "s", device=["a", "b"] * 450))
    assert (data.context, data.items.features) == (("device",), ("shelf",))
    assert ("i13", "3s") in edges(loaded(data), "item.shelf")


def test_lines_with_no_kind_of_event_are_left_out(init):
    data = init(LINES.assign(event=LINES.event.mask(LINES.index % 10 == 0)))
    assert len(loaded(data).log) == 810


@pytest.mark.parametrize("given", [{}, {"item": "steps.item", "event": "steps.event"}])
def test_a_session_with_a_list_of_events(init, given):
    sessions = (
        {"user": user, "steps": own.drop(columns="user").to_dict("records")}
        for user, own in LINES.groupby("user")
    )
    text = "\n".join(map(json.dumps, sessions))
    data = init(None, {"s.jsonl": text}, path="s.jsonl", **given)
    assert (data.item, data.impression, data.positive) == ("steps.item", ("clicks",), ("carts",))
    assert len(loaded(data).log) == 900


def test_a_line_for_each_user_with_their_items(init):
    liked = CLICKS.groupby("user").item.unique()
    text = "".join(f"{user} {' '.join(items)}\n" for user, items in liked.items())
    log = loaded(init(None, {"train.txt": text}, path="train.txt", label=None)).log
    assert log.label.sum() == liked.map(len).sum()


def test_relations_from_a_file_with_spaces_and_from_a_query_on_the_log(load):
    log = ROWS.assign(owned=ROWS.user.str.replace("u", "i") + " i0")
    unnested = "SELECT user, unnest(string_split(owned, ' ')) AS item FROM log"
    relations = {
        "owns": {"path": "log.csv", "query": unnested, "between": ["user", "item"]},
        "kin": {"path": "kin.txt", "columns": ["item", "how", "to"], "between": ["item", "to"]},
    }
    dataset = load(log, {"kin.txt": "i1 3 a\ni2 3 b\n"}, relations=relations)
    assert ("u7", "i7") in edges(dataset, "owns")
    assert edges(dataset, "kin") == [("i1", "a"), ("i2", "b")]


def test_hives_name_for_null_is_an_empty_value(load):
    campaign = ["spring", "", "__HIVE_DEFAULT_PARTITION__"] * 300
    codes = load(ROWS.assign(campaign=campaign), context=["campaign"]).log.context.categories
    assert codes[0] != codes[1] == codes[2]


@pytest.mark.parametrize(("mark", "header"), [(",", True), ("\t", False), (" ", False)])
def test_triples_are_known_by_their_values(init, mark, header):
    row = np.arange(60)
    graph = pd.DataFrame({"a": row % 20, "b": row % 3, "c": 100 + row % 17})
    text = graph.to_csv(sep=mark, header=header, index=False)
    data = init(ROWS.assign(item=ROWS.item.str[1:]), {"kg.txt": text}, tables=["kg.txt"])
    assert sum(len(relation.source) for relation in loaded(data).relations) == 60
