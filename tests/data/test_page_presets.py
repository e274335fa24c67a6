"""The presets with pages, on made-up files in their publishers' forms."""

import gzip
import json

import numpy as np
import pandas as pd
import pytest

from gmtctr.config.compose import compose_job
from gmtctr.data.dataset import TEST, Dataset
from gmtctr.data.times import SECOND
from gmtctr.errors import InputError
from gmtctr.experiments.prepare import prepare
from tests.data.samples import DAY, START, edges, logged, write
from tests.data.test_presets import kinds, lines, preset

# Ten pages: the user, the items in their slots, and those that were clicked. No table has item 9.
PAGES = [(f"u{k % 3}", [1 + k % 2, 9, 3], [[3], [2, 9], []][k % 2 + (k == 5)]) for k in range(10)]
HOURS = [START + 7200 * k for k in range(10)]
ROWS = sorted(
    (time, user, str(item), item in clicked)
    for time, (user, shown, clicked) in zip(HOURS, PAGES, strict=True)
    for item in shown
)


def check_pages(dataset):
    log, users, items = dataset.log, logged(dataset, "user"), logged(dataset, "item")
    assert sorted(zip(log.time // SECOND, users, items, log.label, strict=True)) == ROWS
    assert len(set(zip(log.page, log.time, strict=True))) == len(set(log.page)) == 10
    assert np.bincount(log.part).tolist() == [24, 3, 3]


def zipped(records):
    return gzip.compress("".join(json.dumps(record) + "\n" for record in records).encode())


def ranklens_repository():
    pages = [
        {"id": 7, "liked": liked, "shown": shown, "user": user}
        | {"ts": pd.Timestamp(time, unit="s").isoformat()}
        for time, (user, shown, liked) in zip(HOURS, PAGES, strict=True)
    ]
    films = [
        {"id": k, "budget": 0, "runtime": 90, "releaseDate": f"199{k}-10-30", "tags": ["a b", "c"]}
        | {"tmdbPopularity": k + 0.5, "tmdbVoteAverage": 7.5, "tmdbVoteCount": 3}
        | {"genres": [{"id": 5, "name": "war"}, {"id": 6, "name": f"g{k}"}], "title": "T"}
        | {"overview": f"Film {k}."}
        | {"topActors": [{"name": "Al"}, {"name": "Bo"}], "director": {"id": 2, "name": "Di"}}
        | {"writer": {"id": 3, "name": "Wu"} if k == 1 else None}
        for k in (1, 2, 3)
    ]
    return {"ranking.jsonl.gz": zipped(pages), "metadata.jsonl.gz": zipped(films)}


def ranklens_events():
    events = []
    for k in (1, 2, 3):
        fields = {"title": "T", "popularity": k + 0.5, "vote_avg": 7.5, "vote_cnt": 3.0}
        fields |= {"budget": 9e7, "runtime": 90.0, "genres": ["war", f"g{k}"], "tags": ["a b", "c"]}
        fields |= {
            "release_date": pd.Timestamp(f"199{k}-10-30").timestamp(),
            "actors": ["Al", "Bo"],
        }
        fields |= {"description": f"Film {k}."}
        fields |= {"director": "Di"} | ({"writer": "Wu"} if k == 1 else {})
        fields = [{"name": name, "value": value} for name, value in fields.items()]
        events.append({"event": "item", "id": f"i{k}", "item": str(k), "fields": fields})
    for time, (user, shown, liked) in zip(HOURS, PAGES, strict=True):
        shared = {"user": user, "session": user, "fields": [], "timestamp": str(time * 1000)}
        items = [{"id": str(item), "relevancy": 0.0} for item in shown]
        events.append({"event": "ranking", "id": f"r{time}", "items": items, **shared})
        click = shared | {"event": "interaction", "type": "click", "ranking": f"r{time}"}
        events += [click | {"id": f"c{time}{item}", "item": str(item)} for item in liked * 2]
    return {"events.jsonl.gz": zipped(events)}


@pytest.mark.parametrize("files", [ranklens_repository, ranklens_events])
def test_ranklens(tmp_path, files):
    dataset = preset("ranklens", tmp_path, files())
    check_pages(dataset)
    slots = set(zip(dataset.log.position.tolist(), logged(dataset, "item"), strict=True))
    assert [item for _, item in sorted(slots)] == ["1", "2", "9", "3"]
    assert set(edges(dataset, "item.genres")[:2]) == {("1", "war"), ("1", "g1")}
    assert edges(dataset, "item.year") == [("1", "1991"), ("2", "1992"), ("3", "1993")]
    assert edges(dataset, "item.writer") == [("1", "Wu")]
    assert edges(dataset, "item.actors")[:2] == [("1", "Al"), ("1", "Bo")]
    assert kinds(dataset)["list"] == ["genres", "tags", "actors"]
    items = preset("ranklens", tmp_path, text=["title", "description"]).entities["item"]
    assert items.text(2) == {"title": "T", "description": "Film 2."}


def test_real_ranklens(real_data):
    log = preset("ranklens", real_data("ranklens")).log
    test = log.rows_of(TEST)
    rates = pd.Series(log.label[test]).groupby(log.page[test]).mean()
    assert rates.between(0, 1, inclusive="neither").sum() == 875


def mind_files(first=0, last=10, folder="."):
    rows = []
    for time, (user, shown, clicked) in list(zip(HOURS, PAGES, strict=True))[first:last]:
        at = pd.Timestamp(time, unit="s")
        at = f"1/1/2024 {at.hour % 12 or 12}:00:00 {at:%p}"
        entries = " ".join(f"{item}-{int(item in clicked)}" for item in shown)
        rows.append((len(rows) + 1, user, at, "N7 N8" * (user == "u0"), entries))
    found = json.dumps([{"Label": "A", "WikidataId": "Q1"}, {"Label": "B", "WikidataId": "Q2"}])
    news = [
        (1, "sports", "golf", '"Fore" she said', "", "https://example.com/1", found, "[]"),
        (2, "news", "world", '"Unclosed', "An abstract", "https://example.com/2", "[]", found),
        (3, "news", "world", 'A 27" screen', "", "https://example.com/3", "", ""),
    ]
    return {f"{folder}/behaviors.tsv": lines(rows, "\t"), f"{folder}/news.tsv": lines(news, "\t")}


def test_mind(tmp_path):
    dataset = preset("mind", tmp_path, mind_files())
    check_pages(dataset)
    assert edges(dataset, "item.category") == [("1", "sports"), ("2", "news"), ("3", "news")]
    assert edges(dataset, "item.entities") == [("1", "Q1"), ("1", "Q2")]
    assert edges(dataset, "history.clicks") == [("u0", "N7"), ("u0", "N8")]
    assert (dataset.relations[0].time - START * SECOND).tolist() == [-2, -1]


def test_archives_of_mind_that_number_their_pages_alike(tmp_path):
    for name, text in (mind_files(0, 6, "train") | mind_files(6, 10, "dev")).items():
        write(tmp_path / name, text)
    paths = {"data.path": "*/behaviors.tsv", "data.items": "*/news.tsv"}
    job = compose_job({"data": "mind", "data.root": str(tmp_path), **paths})
    check_pages(dataset := Dataset.load(prepare(job.data)))
    assert edges(dataset, "history.clicks") == [("u0", "N7"), ("u0", "N8")]


@pytest.mark.parametrize("articles", [False, True])
def test_ebnerd(tmp_path, articles):
    log = pd.DataFrame(PAGES, columns=["user_id", "article_ids_inview", "article_ids_clicked"])
    log = log.assign(impression_id=np.arange(10, dtype="u4"), device_type=np.int8(2), read_time=3.0)
    log = log.assign(impression_time=pd.to_datetime(HOURS, unit="s"), is_sso_user=False)
    log = log.assign(is_subscriber=True, article_id=pd.array([None, 3] * 5, "Int32"))
    files = {"train/behaviors.parquet": log[:5], "validation/behaviors.parquet": log[5:]}
    files |= {"test/behaviors.parquet": log.drop(columns="article_ids_clicked")}
    read = pd.to_datetime([START - DAY, START + 5], unit="s").tolist()  # the second is page 0's
    history = {"user_id": ["u0"], "article_id_fixed": [[7, 3]], "impression_time_fixed": [read]}
    files |= {f"{part}/history.parquet": pd.DataFrame(history) for part in ("train", "validation")}
    if articles:
        table = pd.DataFrame({"article_id": [1, 2, 3], "subcategory": [[414, 432], [], [414]]})
        table = table.assign(category_str="krimi", topics=[["Sport"]] * 3, premium=False)
        table = table.assign(article_type="article_default", sentiment_label="Neutral")
        published = pd.Timestamp(START - DAY, unit="s")
        files["articles.parquet"] = table.assign(published_time=published, total_pageviews=9.0)
    dataset = preset("ebnerd", tmp_path, files)
    check_pages(dataset)
    assert edges(dataset, "history.clicks") == [("u0", "7")]
    assert "total_pageviews" not in [field.name for field in dataset.fields]
    if articles:
        assert edges(dataset, "item.subcategory") == [("1", "414"), ("1", "432"), ("3", "414")]


def test_settings_for_a_file_that_is_present_yield_to_the_command_line(tmp_path):
    config = "path: a.csv\nlabel: y\nif_present:\n  b.csv: {path: b.csv, label: z}\n"
    write(tmp_path / "my.yaml", config)
    chosen = {"data": str(tmp_path / "my.yaml")}
    assert compose_job(chosen).data.path == "a.csv"
    write(tmp_path / "b.csv", "")
    data = compose_job(chosen | {"data.label": "w"}).data
    assert (data.path, data.label) == ("b.csv", "w")
    write(tmp_path / "my.yaml", "path: a.csv\nif_present: b.csv\n")
    with pytest.raises(InputError, match="if_present must map"):
        compose_job(chosen)
