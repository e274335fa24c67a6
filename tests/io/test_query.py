import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gmtctr
from gmtctr.config.compose import compose_job
from gmtctr.config.overrides import parse_overrides
from gmtctr.data.dataset import Dataset
from gmtctr.errors import InputError
from gmtctr.experiments.prepare import prepare
from gmtctr.io import query as module
from gmtctr.io.query import read_queried
from gmtctr.io.settings import FileSettings
from tests.data.samples import START, edges, logged, ten_rows, write

EXPLODE = """SELECT request, user, time, item, (item = clicked)::INT AS click, slot
    FROM log, unnest(string_split(shown, ' ')) WITH ORDINALITY AS t(item, slot);"""


@pytest.fixture
def ask(reader, tmp_path):
    def run(query, content="a,b\n1,x\n2,y\n", wanted=(), name="log.csv"):
        write(tmp_path / name, content)
        settings = FileSettings(path="", query=query)
        return read_queried(reader, [[tmp_path / name]], settings, wanted)[0]

    return run


def requests(count, first=0):
    k = np.arange(first, first + count)
    clicked = np.array(["x", "y", "z"])[k % 3]
    return pd.DataFrame(
        {"request": k, "user": k % 4, "time": START + k, "shown": "x y z", "clicked": clicked}
    )


def test_a_list_of_impressions_becomes_a_row_for_each(load):
    dataset = load(requests(10), query=EXPLODE, page="request")
    assert logged(dataset, "item") == list("xyz") * 10
    assert dataset.log.label.tolist() == np.eye(3)[np.arange(10) % 3].ravel().tolist()
    assert dataset.notes[0].endswith("log.csv: data.query made 30 rows of 10.")


def test_it_runs_on_the_files_of_each_part(load):
    files = {"v.csv": requests(1, 6), "t.csv": requests(2, 7)}
    split = {"valid": "v.csv", "test": "t.csv"}
    dataset = load(requests(4), files, query=EXPLODE, split=split)
    assert dataset.log.part.tolist() == [0] * 12 + [1] * 3 + [2] * 6


def test_side_tables_take_queries(load):
    files = {"i.csv": "item,tag\nx,a\nx,b\ny,a\n", "f.csv": "user,friends\na,b c\n"}
    items = {"path": "i.csv", "query": "SELECT item, list(tag) AS tags FROM log GROUP BY item"}
    query = "SELECT user, unnest(string_split(friends, ' ')) AS friend FROM log"
    friends = {"path": "f.csv", "query": query, "between": ["user", "friend"]}
    dataset = load(ten_rows(), files, items=items, relations={"friends": friends})
    assert edges(dataset, "item.tags") == [("x", "a"), ("x", "b"), ("y", "a")]
    assert edges(dataset, "friends") == [("a", "b"), ("a", "c")]


def test_values_keep_their_spelling_and_types(ask):
    query = """SELECT id, sum(n::BIGINT) AS total, INTERVAL 2 MINUTE AS wait, NULL AS nothing,
        'DELETE' AS word FROM log GROUP BY id"""
    table = ask(query, "id,n\n007,9007199254740992\n007,1\n")
    assert [table.text(column)[0].as_py() for column in table.columns] == [
        *("007", "9007199254740993", "120", "", "DELETE")
    ]


def test_the_order_of_rows_and_chance_are_reproducible(ask):
    rows = pd.DataFrame({"a": np.random.default_rng(0).integers(10**5, size=250_000)})
    query = "SELECT a, list(n)[1] AS n, random() AS r FROM (SELECT a, row_number() OVER () AS n "
    query += "FROM log) GROUP BY a"
    first, second = (ask(query, rows, name="log.parquet").to_arrow() for _ in range(2))
    assert first.equals(second)
    assert ask("FROM log", rows, name="log.parquet").given("a").to_pylist() == rows.a.tolist()


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("SELECT 1; SELECT 2", "one SELECT, not 2 statements"),
        ("-- nothing", "one SELECT, not 0 statements"),
        ("COPY log TO '{folder}/new.csv'", "one SELECT, not COPY"),
        ("ATTACH '{folder}/new.db'", "one SELECT, not ATTACH"),
        ("SET threads = 2", "one SELECT, not SET"),
        ("WITH d AS (DELETE FROM log RETURNING *) FROM d", "one SELECT, which changes nothing"),
        ("WITH d AS (COPY log TO '{folder}/new.csv') FROM d", "which changes nothing"),
        ("PIVOT log ON b USING count(*)", "PIVOT with no list of values"),
        ("FROM '{folder}/other.csv'", "only the table log"),
        ("FROM log WHERE a IN (FROM read_csv('{folder}/other.csv'))", "from read_csv.*only the"),
        ("FROM query('FROM log')", "cannot select from query"),
        ("FROM source", "only the table log"),
        ("SELEC a", 'syntax error at or near "SELEC"'),
        ("SELECT c FROM log", '"c" not found.* log has a VARCHAR, b VARCHAR'),
        ("SELECT b::INT FROM log", "Could not convert string 'x'"),
        ("SELECT a, b AS A FROM log", "two columns named 'a'"),
        ("SELECT b FROM log", r"the result of data.query on \S*log.csv has no column 'a'"),
        ("SELECT 1 AS a FROM range(10000000000)", "more than 1,000,000 rows"),
    ],
)
def test_a_faulty_query_is_refused_with_its_cause(ask, tmp_path, query, cause):
    write(tmp_path / "other.csv", "a\n1\n")
    with pytest.raises(InputError, match=cause):
        ask(query.format(folder=tmp_path), wanted=["a"])
    assert sorted(file.name for file in tmp_path.iterdir()) == ["log.csv", "other.csv"]


def test_the_database_itself_opens_no_file(ask, tmp_path, monkeypatch):
    monkeypatch.setattr(module, "_check", lambda *_: None)
    for query in ("FROM read_text('{}/log.csv')", "COPY log TO '{}/new.csv'"):
        with pytest.raises(InputError, match="names another file"):
            ask(query.format(tmp_path))


def test_a_bad_value_is_placed_in_the_result(load):
    with pytest.raises(InputError, match=r"result of data.query on \S*log.csv, row 1: column 'cl"):
        load(query="SELECT * REPLACE ('maybe' AS click) FROM log")


def test_a_sweep_does_not_split_a_query_at_its_commas():
    assert parse_overrides([f"data.query={EXPLODE}"], multirun=True) == {"data.query": [EXPLODE]}


def test_a_run_scores_the_columns_of_the_result_and_never_runs_the_query(tmp_path, monkeypatch):
    rows = requests(60)
    rows.to_csv(tmp_path / "log.tsv", sep="\t", header=False, index=False)
    data = {"path": str(tmp_path / "log.tsv"), "columns": list(rows), "separator": "tab"}
    data |= {"query": EXPLODE, "user": "user", "item": "item", "time": "time", "label": "click"}
    gmtctr.train(data=data, model="lr", trainer={"max_epochs": 1}, out=tmp_path / "run")
    (tmp_path / "log.tsv").unlink()
    monkeypatch.setattr(module, "_closed_database", None)
    write(tmp_path / "new.csv", "user,item\n1,x\n2,y\n")
    assert len(gmtctr.predict(tmp_path / "run", tmp_path / "new.csv")) == 2


def test_the_documented_example(tmp_path):
    text = (Path(__file__).parents[2] / "docs" / "data.md").read_text(encoding="utf-8")
    write(tmp_path / "my.yaml", re.findall(r"```yaml\n(path: requests.*?)```", text, re.DOTALL)[0])
    rows = requests(10).rename(columns={"time": "shown_at"})
    write(tmp_path / "requests.csv", rows.assign(clicked=["y", ""] * 5))
    log = Dataset.load(prepare(compose_job({"data": str(tmp_path / "my.yaml")}).data)).log
    assert log.label.tolist() == [0, 1, 0, 0, 0, 0] * 5
    assert log.position.tolist() == [0, 1, 2] * 10
