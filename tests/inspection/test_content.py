"""What `init` and the audit make of text and vectors."""

import numpy as np
import pandas as pd
import pytest

from gmtctr.errors import InputError
from gmtctr.inspection.content import holds_text
from gmtctr.io.settings import FileSettings
from tests.data.samples import as_typed
from tests.logs import planted

RANDOM = np.random.default_rng(0)
WORDS = ["".join(RANDOM.choice(list("abcdefgh"), 5)) for _ in range(300)]


def phrases(count, words, gap=" "):
    random = np.random.default_rng(count)
    return [gap.join(random.choice(WORDS, words)) for _ in range(count)]


def reviewed():
    rows = planted()
    return rows.assign(review=np.where(rows.click, phrases(len(rows), 8), ""))


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("name", phrases(50, 4), True),
        ("headline", phrases(50, 2) * 5, True),
        ("about", phrases(50, 9) * 5, True),
        ("name", [chr(0x4E00 + k) + "的天气预报" for k in range(50)], True),
        ("director", phrases(50, 2), False),
        ("shelf", phrases(50, 3) * 5, False),
        ("cast", ["|".join(phrases(k, 2)) for k in range(3, 50)], False),
        ("page", [f"https://example.com/{path}" for path in phrases(50, 4)], False),
    ],
)
def test_what_counts_as_text(reader, name, cells, expected):
    table = reader.read([pd.DataFrame({name: cells})], FileSettings(path=""), [])
    assert holds_text(table, name) == expected


def test_init_reads_an_items_content_and_asks_about_the_logs_text(init, said):
    random, rows = np.random.default_rng(0), reviewed()
    rows["session"] = list(map(str, random.normal(size=(len(rows), 4)).round(3).tolist()))
    rows["state"] = list(
        map(str, (random.random((len(rows), 3)) + rows[["click"]].to_numpy()).tolist())
    )
    items = pd.DataFrame({"item": [f"i{k}" for k in range(40)], "title": phrases(40, 5)})
    items["embedding"] = list(random.normal(size=(40, 16)).astype("f4"))
    data = init(rows, {"items.parquet": items}, items="items.parquet")
    assert set(data.items.features) == {"title", "embedding"}
    assert (data.text, data.vectors) == (("title",), ("session", "embedding"))
    assert data.context == ("surface", "price", "session")
    assert {"review", "state"}.isdisjoint(data.outcomes)
    assert "Is the text in 'review' known before the click" in said()
    assert "Left out state: it alone predicts 'click'" in said()


def test_the_audit_refuses_a_review_in_the_context(load):
    rows = reviewed().assign(query=phrases(1500, 2))
    with pytest.raises(InputError, match=r"'review' alone predicts 'click'.*known=\[review\]"):
        load(rows, context=["review", "query"], text=["review", "query"], vector_width=4)


def catalogue():
    """Vectors in the forms that training does not recognise, a title, and plain categories."""
    matrix = np.random.default_rng(0).normal(size=(40, 8)).round(4)
    items = pd.DataFrame({"item": [f"i{k}" for k in range(40)], "title": phrases(40, 5)})
    items["piped"] = ["|".join(map(str, line)) for line in matrix]
    items["spaced:float_seq"] = [" ".join(map(str, line)) for line in matrix]
    items["embedding"] = list((40 * matrix).astype("i1"))
    items["tags"] = list((20 * abs(matrix)).astype(int))
    return items.assign(shelf=phrases(4, 2) * 10)


def test_init_names_the_vectors_that_training_would_not_recognise(init):
    rows = planted()
    session = [",".join(map(str, line)) for line in RANDOM.random((len(rows), 8))]
    rows = rows.assign(session=session, comment_vector=session)
    data = init(rows, {"items.parquet": catalogue()}, items="items.parquet")
    assert set(data.vectors) == {"session", "piped", "spaced:float_seq", "embedding"}
    assert "comment_vector" not in (*data.context, *data.outcomes)


def test_content_that_is_read_as_categories_is_pointed_out_until_it_is_named(load):
    def notes(**named):
        rows, files = planted().assign(query=phrases(1500, 3)), {"i.parquet": catalogue()}
        found = load(rows, files=files, items="i.parquet", context=["query", "surface"], **named)
        return {
            note.split("'")[1]: note
            for note in found.notes
            if "data.text" in note or "data.vectors" in note
        }

    found = notes()
    assert set(found) == {"query", "title", "piped", "spaced:float_seq", "embedding"}
    remedies = [found["title"].split(" add ")[1], found["piped"].split(" add ")[2]]
    remedies += [found["spaced:float_seq"].split(" add ")[2], found["embedding"].split(" add ")[1]]
    data = as_typed(" ".join(own.removesuffix(". If not,").removesuffix(".") for own in remedies))
    assert set(notes(**data.model_dump(include={"text", "vectors", "lists", "categorical"}))) == {
        "query"
    }
