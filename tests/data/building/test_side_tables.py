import pytest

from gmtctr.data.times import EARLIEST, LATEST
from gmtctr.errors import InputError
from tests.data.samples import day, edges, remarks, ten_rows, vocabulary

ITEMS = """item,shop_id,tags,price,added
x,s1,a|b,1.5,2023-12-31
y,s1,b,2.5,2024-01-09
y,s1,b,2.5,2024-01-09
z,s2,,,
unshown,s3,c,9.5,
,s3,c,9.5,
"""
TABLE = {"path": "items.csv", "created": "added"}


def births(dataset, name):
    return dict(
        zip(dataset.entities[name].ids.to_pylist(), dataset.entities[name].birth, strict=True)
    )


def test_an_entity_table(load):
    dataset = load(files={"items.csv": ITEMS}, items=TABLE)
    items = dataset.entities["item"]
    assert items.ids.to_pylist() == ["", "unshown", "w", "x", "y", "z"]
    assert [(field.name, field.kind) for field in items.encoders.fields] == [
        ("item", "categorical"),
        ("shop_id", "categorical"),
        ("tags", "list"),
        ("price", "numeric"),
    ]
    assert items.values.categories[:, 1].tolist() == [0, 0, 0, 1, 1, 2]
    assert vocabulary(items.encoders, "tags") == ["b", "a"]
    assert vocabulary(items.encoders, "price") == [1.5, 2.5]
    assert edges(dataset, "item.tags") == [("unshown", "c"), ("x", "a"), ("x", "b"), ("y", "b")]
    assert remarks(dataset) == [
        "left out 1 rows that have no ID.",
        "left out 1 rows that repeat an earlier row.",
        "1 of 4 items are not in data.items and have no features.",
        "Read as numbers: price. Name any that are codes in data.categorical.",
    ]


def test_birth_is_the_first_row_or_an_earlier_creation(load):
    dataset = load(files={"items.csv": ITEMS}, items=TABLE)
    shown = {"x": day(-1), "y": day(2), "z": day(7), "w": day(9)}
    assert births(dataset, "item") == {"": LATEST, "unshown": LATEST} | shown
    assert births(dataset, "tags")["c"] == EARLIEST


def test_relations_and_further_types(load):
    files = {
        "shops.csv": "shop,opened,size\ns1,2024-01-02,big\n",
        "follows.csv": "User,shop,at\na,s1,2024-01-03\nb,s2,2024-01-20\nb,,2024-01-04\n",
        "friends.csv": "one,other\na,b\nb,a\nb,new\n",
    }
    friends = {"path": "friends.csv", "between": ["one", "other"]}
    relations = {
        "follows": {"path": "follows.csv", "between": ["user", "shop"], "time": "at"},
        "friends": friends | {"types": ["user", "user"]},
        "untyped": friends,
    }
    shops = {"path": "shops.csv", "key": "shop", "created": "opened"}
    dataset = load(files=files, entities={"shop": shops}, relations=relations)
    assert edges(dataset, "follows") == [("a", "s1"), ("b", "s2")]
    assert dataset.relations[1].time.tolist() == [day(2), day(19)]
    assert edges(dataset, "friends") == [("a", "b"), ("b", "new")]
    assert births(dataset, "shop") == {"": LATEST, "s1": day(1), "s2": EARLIEST}
    assert births(dataset, "user")["new"] == LATEST
    assert vocabulary(dataset.entities["shop"].encoders, "shop") == ["s1"]
    lacking, apart = remarks(dataset)
    assert lacking == "left out 1 rows that lack an ID."
    assert apart.startswith("data.relations.untyped (one to other) meets no user or item")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("item,CLICK\nx,1\n", r"t\.csv: column 'CLICK' may give away the label.*items\.features"),
        ("item,Watch Time\nx,1\n", "may give away the outcome 'watch_time'"),
        (
            "item,g\nx,a\nx,b\n",
            r"t\.csv, line 3: ID 'x' has another 'g' than at .*line 2.*valid_from",
        ),
        ("item,g\nX,a\n", "No item of the log, such as 'w'.*IDs such as 'X'"),
        ("item,g\n", r"t\.csv has no rows"),
        ("id,g\nx,a\n", r"t\.csv has no column 'item'"),
    ],
)
def test_bad_entity_tables(load, table, message):
    with pytest.raises(InputError, match=message):
        load(ten_rows(watch_time=1), {"t.csv": table}, items="t.csv", outcomes="watch_time")


def test_listing_features_leaves_a_namesake_of_the_label_out(load):
    users = {"path": "t.csv", "features": ["g"]}
    dataset = load(files={"t.csv": "user,Click,g\na,1,h\n"}, users=users)
    assert [field.name for field in dataset.fields] == ["user", "g", "item"]


def test_timed_edges_need_a_timed_log(load):
    relation = {"path": "r.csv", "between": ["user", "shop"], "time": "at"}
    with pytest.raises(InputError, match=r"data\.relations\.r has times"):
        load(files={"r.csv": "user,shop,at\na,s,1\n"}, relations={"r": relation}, time=None)
