"""A row's score is the same alone, among any other rows, and in every form and type."""

import json
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from random import Random

import numpy as np
import pandas as pd
import pytest

import gmtctr

START, ROWS = datetime(2024, 3, 1), 24
TOKYO = timezone(timedelta(hours=9))


def with_comma(number):
    return str(number).replace(".", ",")


def seconds(time):
    return int(time.replace(tzinfo=UTC).timestamp())


# For each column, the ways to write a value: as text, as what JSON also has, and as anything else.
WHOLE = [str, "{}.0".format, " {} ".format], [int, float], [np.int32, np.float32, Decimal]
FORMS = {
    "user": WHOLE,
    "item": WHOLE,
    "slot": WHOLE,
    "price": ([str, with_comma, "{} €".format], [float], [np.float32, lambda p: Decimal(str(p))]),
    "tags": (
        [lambda tags: "|".join(map(str, tags)), lambda tags: " | ".join(f"{t}.0" for t in tags)],
        [list, lambda tags: [float(t) for t in tags], lambda tags: [str(t) for t in tags]],
        [np.array],
    ),
    "time": (
        [
            datetime.isoformat,
            "{:%d/%m/%Y %H:%M}".format,
            "{:%Y%m%d%H%M%S}".format,
            "{:%d %b %Y %H:%M}".format,
            lambda time: time.replace(tzinfo=UTC).astimezone(TOKYO).isoformat(),
            lambda time: f"{seconds(time)}000",
        ],
        [seconds, lambda time: seconds(time) * 1000.0, lambda time: seconds(time) * 10**9],
        [pd.Timestamp, lambda time: time.replace(tzinfo=UTC).astimezone(TOKYO)],
    ),
}
STRANGER = {"user": "guest", "item": "x", "slot": "top", "price": "2.5", "tags": "", "time": ""}


def drawn(random, count):
    return [
        {
            "user": random.randrange(8),
            "item": random.randrange(5),
            "slot": random.randrange(3),
            "price": random.randrange(1001, 3000, 2) / 1000,
            "tags": random.sample(range(4), random.randint(1, 3)),
            "time": START + timedelta(hours=random.randrange(20 * 24)),
        }
        for _ in range(count)
    ]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """The log has decimal commas and day-first dates. Items change daily, so a time counts."""
    folder, random = tmp_path_factory.mktemp("cells"), Random(0)
    log = pd.DataFrame(drawn(random, 400)).assign(click=[0, 1] * 200)
    log["tags"] = log["tags"].map(FORMS["tags"][0][0])
    log.to_csv(folder / "log.csv", sep=";", decimal=",", date_format="%d/%m/%Y %H:%M", index=False)
    days = pd.date_range(START, periods=20)
    items = [{"item": i, "day": day, "stock": random.random()} for i in range(5) for day in days]
    pd.DataFrame(items).to_parquet(folder / "items.parquet")
    data = {"root": str(folder), "path": "log.csv", "label": "click", "min_count": 1}
    data |= {"user": "user", "item": "item", "time": "time", "context": ["slot", "price", "tags"]}
    data["zone"] = "UTC"
    data["items"] = {"path": "items.parquet", "valid_from": "day"}
    gmtctr.train("model=lr", "trainer.max_steps=3", data=data, out=folder / "run")
    return folder / "run"


@pytest.fixture(scope="module")
def predictor(run):
    with gmtctr.Predictor(run) as opened:
        yield opened


def written(rows, random, kinds, by_cell=True):
    """The rows with a form drawn for each cell, or for each column, from the first `kinds`."""
    forms = {name: [form for kind in own[:kinds] for form in kind] for name, own in FORMS.items()}
    if not by_cell:
        forms = {name: [random.choice(own)] for name, own in forms.items()}
    return [{name: random.choice(forms[name])(row[name]) for name in row} for row in rows]


def test_each_column_counts_in_the_score(predictor):
    rows, others = (pd.DataFrame(drawn(Random(seed), ROWS)) for seed in (1, 2))
    for name in FORMS:
        changed = predictor.score(rows.assign(**{name: others[name]}))
        assert np.abs(changed - predictor.score(rows)).max() > 1e-5, name


@pytest.mark.parametrize("seed", range(4))
def test_a_score_depends_on_no_neighbour_and_no_type(run, predictor, tmp_path, seed):
    random = Random(seed)
    rows = drawn(random, ROWS)
    expected = predictor.score(pd.DataFrame(rows))

    def check(scores):
        np.testing.assert_allclose(scores[:ROWS], expected, 0, 1e-6)

    mixed = pd.DataFrame([*written(rows, random, 3), STRANGER], dtype=object)
    check(predictor.score(mixed))
    check([predictor.score(mixed[k : k + 1])[0] for k in range(ROWS)])
    check([
        predictor.rank(row.pop("user"), [row.pop("item"), "x"], row).set_index("item")["score"]
        .drop("x").iloc[0]
        for row in written(rows, random, 3)
    ])  # fmt: skip
    text = pd.DataFrame([*written(rows, random, 1), STRANGER])
    text.to_csv(tmp_path / "rows.csv", sep=random.choice(",;\t"), index=False)
    lines = map(json.dumps, [*written(rows, random, 2), STRANGER])
    (tmp_path / "rows.jsonl").write_text("\n".join(lines))
    (tmp_path / "parts").mkdir()
    for part in range(3):  # each file has types of its own
        typed = written(rows[part * ROWS // 3 :][: ROWS // 3], random, 3, by_cell=False)
        pd.DataFrame(typed).to_parquet(tmp_path / "parts" / f"{part}.parquet")
    for source in (tmp_path / "rows.csv", tmp_path / "rows.jsonl", mixed):
        check(gmtctr.predict(run, source)["score"])
    parts = sorted((tmp_path / "parts").iterdir())
    check(np.concatenate([gmtctr.predict(run, part)["score"] for part in parts]))


def test_a_usual_request_asks_duckdb_nothing(predictor, monkeypatch):
    monkeypatch.delattr("duckdb.DuckDBPyConnection.sql")
    for time in ("2024-03-04T12:00:00Z", "2024-03-04", 1709553600, 1709553600.25, START):
        context = {"slot": 1, "price": "1,5", "tags": [1, 2], "time": time}
        assert len(predictor.rank(3, [1, 2], context)) == 2
