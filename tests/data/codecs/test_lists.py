"""A list means the same whichever tool wrote it."""

import json
import random

import numpy as np
import pandas as pd
import pytest

from gmtctr.data.codecs.brackets import parse_list
from gmtctr.data.codecs.categories import ListCodec
from gmtctr.data.codecs.fields import fit_field
from gmtctr.data.codecs.ids import read_training_ids
from gmtctr.data.schema import DataSettings
from gmtctr.errors import InputError
from tests.data.samples import edges

DATA = DataSettings(path="", label="click")
PIECES = ["a", "sci fi", "é", "7", ",", "'", '"', "\\", "]", "{", ")", " ", "\t"]


def postgres(values):
    """As in the manual's "Array Input and Output Syntax"."""

    def one(value):
        escaped = value.replace("\\", "\\\\").replace('"', '\\"')
        return f'"{escaped}"' if set(value) & set('{},"\\ \t') else value

    return "{" + ",".join(map(one, values)) + "}"


WRITERS = {
    "Python": str,
    "tuple": lambda values: str(tuple(values)),
    "JSON": json.dumps,
    "NumPy": lambda values: str(np.array(values)),
    "NumPy's repr": lambda values: repr(np.array(values, object)),
    "NumPy's scalars": lambda values: str(list(np.array(values))),
    "PostgreSQL": postgres,
}


def decoded(table):
    return fit_field(table, "x", DATA).decode(table, "x").to_pylist()


@pytest.mark.parametrize("tool", WRITERS)
def test_lists_read_back_the_same(read, tool):
    draw = random.Random(tool)
    lists = [
        [
            "x" + "".join(draw.choices(PIECES, k=3)).strip()
            for _ in range(draw.choice([0, 1, 2, 12]))
        ]
        for _ in range(200)
    ]
    table = read(pd.DataFrame({"id": 1, "x": map(WRITERS[tool], lists)}))
    assert decoded(table) == lists


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("[sci fi, children's]", ["sci fi", "children's"]),  # Spark
        ("[sci fi]", ["sci fi"]),
        ("['90s, '80s]", ["'90s", "'80s"]),
        ("[rock (live), :)]", ["rock (live)", ":)"]),
        ("WrappedArray(a, b)", ["a", "b"]),
        ('c("a", "b")', ["a", "b"]),
        ("[ 1 22\n  3]", ["1", "22", "3"]),
        ("[1. 2.]", ["1", "2"]),
        ("[1 2, 3]", ["1 2", "3"]),
        ("[np.int64(1), None, nan]", ["1"]),
        ("['a' None 'b']", ["a", "b"]),
        ('{a,NULL,"NULL"}', ["a", "NULL"]),
        ("{'a', 'b'}", ["a", "b"]),
        ("set()", []),
        ('[{"id": 1, "name": "a"}]', ['{"id":1,"name":"a"}']),
        ("[{'id': 1, 'name': '}'}, {'id': 2}]", ["{'id': 1, 'name': '}'}", "{'id': 2}"]),
        ('{"a": 1}', None),
        ("[a]|[b]", None),
        ("(not set)", None),
        ("[REC] 2", None),
    ],
)
def test_particular_spellings(text, values):
    assert parse_list(text) == values


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["['a']", "NULL", "", "nan"], "list"),
        (["[7]", "[8]"], "list"),
        (["[REC]", "[deleted]"], "categorical"),
        (["[a, b]", "Alien", "Brazil"], "categorical"),
        (["(0, 10]", "(10, 20]"], "categorical"),
        (["[1,5)", "[5,30)", "[30,60]"], "categorical"),
        (["(52.5, 13.4)", "(48.9, 2.4)"], "categorical"),
    ],
)
def test_only_columns_of_lists_are_guessed_to_be_lists(column, cells, kind):
    assert fit_field(column(*cells), "x", DATA).kind == kind


def test_a_list_that_was_cut_short_is_refused(column, read):
    for text in (str(np.arange(2000)), "['a', 'b', 'c"):
        with pytest.raises(InputError, match=r"row 2: .* cut short.* Parquet"):
            decoded(column("['a']", text))
    whole = read(pd.DataFrame({"x": [["a", "b", "c"]]}), name="a.parquet")
    assert decoded(whole) == [["a", "b", "c"]]


def test_a_codec_from_typed_lists_reads_printed_ones_and_an_earlier_one_does_not(column):
    codec = fit_field(column(["a", "b"]), "x", DATA)
    assert codec.decode(column("['a', 'b']", "a|b"), "x").to_pylist() == [["a", "b"]] * 2
    assert ListCodec().decode(column("[a, b]"), "x").to_pylist() == [["[a, b]"]]


def test_a_message_shows_a_list_as_a_list(column):
    with pytest.raises(InputError, match=r"has \['a', 'b'\], a list where one ID"):
        read_training_ids(column(["a", "b"]), "x", ())


def test_a_typed_header_gives_each_column_its_kind(load):
    rows = "".join(f"{item}\tnews sport\t{k}.5\t{k}\n" for k, item in enumerate("xyzw"))
    items = f"item:token\tclass:token_seq\tshelf:token\tstock:float\n{rows}"
    dataset = load(files={"a.item": items}, items="a.item")
    kinds = {field.name: field.kind for field in dataset.entities["item"].encoders.fields[1:]}
    assert kinds == {
        "class:token_seq": "list",
        "shelf:token": "categorical",
        "stock:float": "numeric",
    }
    assert edges(dataset, "item.class:token_seq")[:2] == [("w", "news"), ("w", "sport")]
