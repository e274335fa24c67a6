"""Text columns: the default n-grams, and text models."""

import re
import sys
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import gmtctr
from gmtctr import InputError
from gmtctr.cli import main
from gmtctr.data.codecs.texts import MAX_TEXT
from gmtctr.data.content import text_model
from gmtctr.data.content.columns import Texts
from gmtctr.data.content.ngrams import count_ngrams
from gmtctr.data.content.reduction import Reduction
from gmtctr.data.content.text_model import TextModel
from tests.data.samples import ten_rows
from tests.logs import planted, train_on

MINI = "sentence-transformers/all-MiniLM-L6-v2"


def titled(*titles):
    return {"i.csv": pd.DataFrame({"item": list("xyzw"), "title": titles, "shelf": "a"})}


def plain_ngrams(text):
    found = Counter()
    for word in re.findall(r"[^\W_]+", text.lower()):
        found["word", word] += 1
        for n in range(1, 5):
            runs = (f" {word} "[k : k + n] for k in range(len(word) + 3 - n))
            found.update(run for run in runs if n > 2 or min(run) >= "\u0e00")
    return found


def test_the_counts_are_those_of_a_plain_loop():
    texts = ["A cat, a hat; THE cat!", "", "the chat", "東京の天気", "東京 tower 2", "?", "a"]
    counts, plain = count_ngrams(texts), list(map(plain_ngrams, texts))
    expected = [[sum(a[key] * b[key] for key in a) for b in plain] for a in plain]
    assert (counts @ counts.T).toarray().tolist() == expected
    assert (count_ngrams(["ＣＡＴ"]) != count_ngrams(["cat"])).nnz == 0


def test_the_buckets_that_stored_runs_depend_on_do_not_move():
    assert count_ngrams(["ab 東"]).indices.tolist() == [
        164845,
        418158,
        642626,
        813825,
        1986929,
        2026688,
        3265016,
    ]


@pytest.mark.parametrize(
    ("known", "new"),
    [
        (["football cup final", "football league win", "stock market falls"], "Footballers' cups"),
        (["足球世界杯决赛", "足球联赛开幕", "股票市场下跌"], "今晚的足球比赛"),
        (["サッカーの決勝戦", "サッカー代表が勝利", "株式市場が下落"], "高校サッカー開幕"),
    ],
)
def test_a_new_text_lies_near_those_on_its_subject(known, new):
    column = Texts(pa.array([*known, new, "", "ъъъ"], pa.large_string()))
    vectors = Reduction.fit(column, np.arange(6) < 3, 8)(column)
    assert vectors[3] @ (vectors[0] + vectors[1]) > 0 > vectors[3] @ vectors[2]
    assert not vectors[4:].any()


def test_text_is_kept_and_only_that_of_training_rows_is_fitted_on(load):
    def prepared(last):
        files = titled("red shoe", "red hat", "", last)
        table = {"path": "i.csv", "features": ["shelf"]}
        return load(files=files, items=table, text=["title"]).entities["item"]

    one, other = prepared("Blue hat"), prepared("red red red")
    assert one.encoders.fitted[-1].equals(other.encoders.fitted[-1])
    assert [one.text(node)["title"] for node in range(5)] == [
        "",
        "Blue hat",
        "red shoe",
        "red hat",
        "",
    ]


def test_bad_text_and_bad_settings(load, tmp_path):
    with pytest.raises(InputError, match=r"line 3: column 'title' .* more than 50,000 characters"):
        load(files=titled("a", "b" * (MAX_TEXT + 1), "", ""), items="i.csv", text=["title"])
    with pytest.raises(InputError, match=r"data.text: 'review' is not a context"):
        load(ten_rows(review="good"), text=["review"])
    with pytest.raises(InputError, match=r"needs data.text"):
        load(text_model=MINI)
    with pytest.raises(InputError, match=r"has no modules.json"):
        load(ten_rows(q="a"), context=["q"], text=["q"], text_model=str(tmp_path))
    with pytest.raises(InputError, match=r"there is no folder .*gone"):
        load(ten_rows(q="a"), context=["q"], text=["q"], text_model=str(tmp_path / "gone"))
    with pytest.raises(InputError, match=r"data.text_model=no/such/folder cannot be loaded"):
        load(ten_rows(q="a"), context=["q"], text=["q"], text_model="no/such/folder")


@pytest.fixture
def fake(monkeypatch, tmp_path):
    """A model's folder, and a library that counts letters and notes what it is given."""
    given = []

    class Model:
        def __init__(self, name, revision, device, trust_remote_code):
            assert (device, trust_remote_code) == ("cpu", False)

        def encode(self, texts, **options):
            given.extend(texts)
            return np.array([[text.count(letter) for letter in "aeiou0123"] for text in texts])

    monkeypatch.setitem(
        sys.modules, "sentence_transformers", SimpleNamespace(SentenceTransformer=Model)
    )
    (folder := tmp_path / "model").mkdir()
    (folder / "modules.json").write_text(str(tmp_path))
    return folder, given


def test_each_text_is_embedded_once_for_each_revision(fake):
    folder, given = fake
    model = TextModel.find("model", str(folder.parent))
    list(model.embed(["aa", "e"]))
    assert next(model.embed(["e", "oo", "aa"]))[:, 0].tolist() == [0, 0, 2]
    assert given == ["aa", "e", "oo"]

    (folder / "weights").write_text("new")
    list(TextModel.find(str(folder), None).embed(["aa"]))
    assert given[3:] == ["aa"]
    text_model._loaded.cache_clear()
    with pytest.raises(InputError, match="no longer holds the text model"):
        list(model.embed(["u"]))


def test_text_is_embedded_where_the_cache_cannot_be_written(fake, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("GMTCTR_CACHE", str(tmp_path / "file" / "cache"))
    assert next(TextModel.find(str(fake[0]), None).embed(["aa", "e"]))[:, 0].tolist() == [2, 0]


def test_the_hubs_later_commits_change_no_job(tmp_path, monkeypatch):
    hub = pytest.importorskip("huggingface_hub")
    monkeypatch.setattr(hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(hub, "hf_hub_download", lambda *given, revision: f"{revision}/modules.json")
    (held := tmp_path / "models--a--b" / "snapshots" / "held").mkdir(parents=True)
    (held / "modules.json").touch()
    (refs := tmp_path / "models--a--b" / "refs").mkdir()
    (refs / "main").write_text("held")
    found = [TextModel.find(name, None) for name in ("a/b", "a/b@pinned")]
    assert found == [TextModel("a/b", "held"), TextModel("a/b", "pinned")]


def test_known_items_are_scored_without_the_model(fake, tmp_path, monkeypatch):
    folder, given = fake
    items = pd.DataFrame({"item": [f"i{k}" for k in range(20)]})
    items["title"] = [f"{'ae'[k % 2] * 3} {k}" for k in range(20)]
    data = {"items": items, "text": ["title"], "text_model": str(folder)}
    run, _ = train_on(planted(400), tmp_path, "model=lr", "trainer.max_steps=20", **data)
    assert sorted(given) == sorted(items.title)
    assert TextModel.find(str(folder), None).revision in (run / "data/dataset.json").read_text()
    rows = pd.DataFrame({"user": "u1", "item": ["i2", "i3", "new", "never"]})
    with gmtctr.Predictor(run) as predictor:
        predictor.add_entities("item", pd.DataFrame({"item": ["new"], "title": ["aaa 30"]}))
        scores = predictor.score(rows)
    assert len(set(scores)) == 4

    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    text_model._loaded.cache_clear()
    assert main(["cache", "clear=embeddings"]) == 0
    with gmtctr.Predictor(run) as predictor:
        np.testing.assert_array_equal(predictor.score(rows), scores)
        with pytest.raises(InputError, match="needs the 'text' extra"):
            predictor.add_entities("item", items[:1])


def test_a_models_folder_may_move_but_not_change(fake, tmp_path):
    folder, _ = fake
    items = pd.DataFrame({"item": [f"i{k}" for k in range(22)]})
    items["title"] = [f"{'ae'[k % 2] * 3} {k} a title" for k in range(22)]
    items.to_csv(tmp_path / "items.csv", index=False)
    planted(400).to_csv(tmp_path / "log.csv", index=False)
    config, quick = tmp_path / "conf/my.yaml", ["model=lr", "trainer.max_steps=2"]
    gmtctr.init(root=tmp_path, path="log.csv", items="items.csv", text_model="model", out=config)
    gmtctr.train(*quick, f"data={config}", out=tmp_path / "run")

    moved = folder.rename(tmp_path / "moved")
    text_model._loaded.cache_clear()
    with gmtctr.Predictor(tmp_path / "run") as predictor:
        with pytest.raises(InputError, match="or a symbolic link to it"):
            predictor.add_entities("item", items[:1].assign(title="new"))
        folder.symlink_to(moved)
        predictor.add_entities("item", items[:1].assign(title="new"))
    again = [*quick, f"data={config}", f"init_from={tmp_path / 'run'}"]
    gmtctr.train(*again, f"data.text_model={moved}", out=tmp_path / "same")
    (moved / "weights").write_text("tuned")
    with pytest.raises(InputError, match="another revision"):
        gmtctr.train(*again, out=tmp_path / "other")


def test_minilm_knows_what_words_mean():
    try:
        model = TextModel.find(MINI, None)
        dog, puppy, tax = next(model.embed(["a dog barks", "the puppy howled", "income tax rises"]))
    except InputError as error:
        pytest.skip(str(error))
    assert re.fullmatch("[0-9a-f]{40}", model.revision)
    assert dog @ puppy > dog @ tax + 0.3
