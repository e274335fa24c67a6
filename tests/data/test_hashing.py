import numpy as np
import pandas as pd
import pytest

from gmtctr.data.fields import UNKNOWN
from gmtctr.data.new_rows import impressions_of
from gmtctr.errors import InputError
from tests.data.samples import logged, ten_rows, vocabulary

# The first 16 digits of `printf a | md5sum`, and so on: 0cc175b9c0f1b6a8, 92eb5ffee6ae2fec,
# 4a8a08f09d37b737, 8277e0910d750195, e1671797c52e15f7, 8fa14cdd754f91cc.
BUCKET_OF_4 = {"a": "#0", "b": "#0", "c": "#3", "d": "#1", "e": "#3", "f": "#0"}


def decoded(encoders, name, codes):
    return [[None, *vocabulary(encoders, name)][code] for code in codes]


def test_values_share_buckets_in_training_and_in_scoring(load, read):
    dataset = load(ten_rows(page=[*"abcabc", "", "", *"de"]), context=["page"], hash={"Page": 4})
    expected = [*(BUCKET_OF_4[value] for value in "abcabc"), "", "", None, "#3"]
    assert decoded(dataset.context, "page", dataset.log.context.categories[:, 0]) == expected
    rows = impressions_of(read("user,item,page\na,x,f\na,x,d\na,x,e\n"), dataset)
    assert decoded(dataset.context, "page", rows.context.categories[:, 0]) == ["#0", None, "#3"]


def test_hashed_ids_share_an_embedding_but_stay_nodes_of_their_own(load):
    dataset = load(hash={"user": 4})
    users = dataset.entities["user"]
    assert logged(dataset, "user") == list("ababababcd")
    assert users.values.categories[:, 0].tolist() == [UNKNOWN, 1, 1, UNKNOWN, UNKNOWN]


def test_lists_are_hashed_by_value_and_numbers_as_categories(load):
    rows = ten_rows(tags=["a|c", "b"] * 5, price=np.arange(10) + 0.5)
    dataset = load(rows, context=["tags", "price"], hash={"tags": 4, "price": 2})
    assert [(f.kind, f.size) for f in dataset.context.fields] == [("categorical", 3), ("list", 3)]
    codes = dataset.log.context.lists[0].codes
    assert decoded(dataset.context, "tags", codes[:3]) == ["#0", "#3", "#0"]


def test_a_hashed_feature_still_groups_by_its_own_values(load):
    items = pd.DataFrame({"item": list("xyzw"), "brand": list("abfa")})
    dataset = load(files={"items.csv": items}, items="items.csv", hash={"brand": 4})
    assert vocabulary(dataset.entities["item"].encoders, "brand") == ["#0"]
    assert dataset.entities["brand"].ids.to_pylist() == ["", "a", "b", "f"]


def test_what_cannot_be_hashed_is_refused(load):
    with pytest.raises(InputError, match=r"data\.hash: 'usr' .* Did you mean 'user'"):
        load(hash={"usr": 4})
    with pytest.raises(InputError, match="only categories can be hashed"):
        load(ten_rows(x=1), context=["x"], numeric=["x"], hash={"x": 4})
