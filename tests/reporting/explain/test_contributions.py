from itertools import permutations

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file
from scipy.special import expit

import gmtctr
from gmtctr.cli import main
from gmtctr.data.dataset import TEST
from gmtctr.data.row_columns import title_column
from gmtctr.inference.scorer import Scorer
from gmtctr.reporting.explain.candidates import ExplainedRows
from gmtctr.reporting.explain.mixing import Mixer
from gmtctr.reporting.explain.parts import Parts
from gmtctr.reporting.explain.shapley import WALKS, ShapleySplitter
from gmtctr.runs.folder import Run
from tests.logs import planted, planted_items, train_on
from tests.reporting.conftest import HOSTILE

SMALL = ["model.width=8", "model.hidden=[8]", "graph.neighbours=2", "trainer.max_steps=5"]
TITLE = f"{HOSTILE}\x1b[2J "


@pytest.fixture(scope="module")
def shop():
    """Pages of three items, with titles, a slot, and a second target that needs a click."""
    rows = planted(900)
    page = np.arange(len(rows)) // 3
    first = rows.iloc[3 * page].reset_index()
    bought = rows["click"] * (rows["price"] < 0.8)
    rows = rows.assign(user=first["user"], time=first["time"], page=page, bought=bought)
    return rows.assign(title=TITLE + rows["item"], slot=np.arange(len(rows)) % 3)


@pytest.fixture(scope="module")
def run_of(shop, tmp_path_factory):
    folder, runs = tmp_path_factory.mktemp("shop"), {}
    planted_items().to_csv(folder / "items.csv", index=False)
    data = {"items": folder / "items.csv", "context": ["surface", "price"], "keep": ["title"]}
    data |= {"page": "page", "position": "slot", "outcomes": ["watched"]}
    data |= {"targets": [{"name": "bought", "given": "click"}]}
    options = {
        "gmt": [*SMALL, "model.scoring_draws=2"],
        "gmt_page": SMALL,
        "din": ["trainer.max_steps=5"],
        "autoint": ["trainer.max_steps=5", "features.page=true"],
        "lightgbm": ["model.trees=30", "model.min_rows_in_leaf=10"],
    }
    options["lightgbm_page"] = options["lightgbm"]

    def run(name):
        if name not in runs:
            runs[name] = train_on(shop, folder / name, f"model={name}", *options[name], **data)[0]
        return runs[name]

    return run


@pytest.mark.parametrize("name", ["gmt", "gmt_page", "din", "autoint", "lightgbm_page"])
def test_the_baseline_and_the_parts_add_up_to_each_score_that_predict_gives(
    run_of, shop, tmp_path, name
):
    rows = shop.iloc[[894, 897, 895, 896, 898]]  # two pages, mixed
    rows = rows.assign(time=rows["time"] + 10**6 * (rows["page"] == 299))  # one is long after
    found = gmtctr.explain(run_of(name), rows, rows=2, out=tmp_path / "why")
    given = gmtctr.predict(run_of(name), rows)
    for k, row in enumerate(found["rows"]):
        baseline, parts = row["contributions"].values()
        assert baseline == pytest.approx(found["rows"][0]["contributions"]["baseline"], abs=1e-6)
        for target, column in (("click", "score"), ("bought", "score_bought")):
            effects = [part["effect"][target] for part in parts]
            assert np.count_nonzero(effects) > 3
            assert row["scores"][target] == pytest.approx(given[column].iloc[k], abs=1e-6)
            assert baseline[target] + sum(effects) == pytest.approx(row["scores"][target], abs=1e-6)
        for part in (p for p in parts if p["counters"] and name != "gmt_page"):
            total = sum(counter["effect"]["click"] for counter in part["counters"])
            assert total == pytest.approx(part["effect"]["click"], abs=1e-6)
        assert any(part["name"] == "stale" for part in parts) == (k == 1 and name != "autoint")
        columns = {part["name"]: part["value"] for part in parts if part["kind"] == "column"}
        assert {*columns} == {"user", "item", "tags", "length", "surface", "price"}
        assert columns["tags"] == planted_items().set_index("item")["tags"][columns["item"]]
    assert "Baseline" in (tmp_path / "why" / "explanation.html").read_text("utf-8")


def _opened(run):
    scorer = Scorer(run)
    scorer.close()
    model, loader = scorer.model_on(scorer.trained)
    log = loader.dataset.log
    return model, loader, ExplainedRows(log, log.rows_of(TEST), loader.reads.page)


def test_a_linear_model_gets_the_shapley_values_that_its_weights_give(tmp_path):
    options = "model=lr", "trainer.max_steps=60", "trainer.learning_rate=0.03"
    run, _ = train_on(planted(900), tmp_path, *options, context=["surface", "price"])
    model, loader, test = _opened(run)
    fields, weights = loader.inputs.fields, load_file(run / "weights.safetensors")
    table = weights["linear.weights.table"][:, 0].numpy()
    starts = np.cumsum([0, *(field.size for field in fields)])

    def terms(rows):
        values = loader.scoring(test.table, rows).fields
        return np.c_[table[values.categories.numpy() + starts[:3]], values.numbers * table[-1]]

    def score(own):
        logit = (
            own.sum(1) + weights["linear.bias"].item() + float(weights.get("target_head.base", 0))
        )
        return expit(model.calibration.slope[0] * logit + model.calibration.shift[0])

    references = terms(ShapleySplitter(model, loader, Parts(loader, False)).references(WALKS))
    own, exact = terms(test.rows[:1])[0], np.zeros(4)
    for order in permutations(range(4)):
        mixed = references.copy()
        for k in order:
            before, mixed[:, k] = score(mixed), own[k]
            exact[k] += (score(mixed) - before).mean() / 24

    baseline, parts = gmtctr.explain(run, rows=1)["rows"][0]["contributions"].values()
    effects = {part["name"]: part["effect"]["click"] for part in parts}
    assert baseline["click"] == pytest.approx(score(references).mean(), abs=1e-6)
    assert abs(exact).max() > 0.1
    assert [effects[field.name] for field in fields] == pytest.approx(exact, abs=0.004)


@pytest.mark.parametrize("name", ["gmt", "din"])
def test_a_mixed_row_scores_as_the_row_with_that_context(run_of, shop, name):
    model, loader, test = _opened(run_of(name))
    parts, rows = Parts(loader, False), test.rows[[0, -1]]
    batch = loader.scoring(test.table, rows)
    (price,) = (part.inputs[0] for part in parts.all if part.name == "price")
    source = torch.zeros(1, parts.size, dtype=torch.long)
    source[0, price] = 1
    mixed = model.probabilities(Mixer(batch, loader.inputs, parts)(source))
    unchanged = model.probabilities(batch)[:1]
    batch.fields.numbers[0, 0] = batch.fields.numbers[1, 0]
    np.testing.assert_allclose(mixed, model.probabilities(batch)[:1], atol=1e-6)
    assert abs(mixed - unchanged).max() > 1e-5


def test_trees_credit_each_column_in_proportion_to_lightgbms_contributions(run_of):
    model, loader, test = _opened(run_of("lightgbm"))
    matrix = np.c_[model.trees.matrix(loader.scoring(test.table, test.rows[:1])), 0]
    (own,) = model.boosters[0].predict(matrix, pred_contrib=True)
    tags = 1 + next(field.size for field in loader.inputs.fields if field.name == "tags")
    expected = {"user": 0, "item": 0, "surface": own[0], "tags": own[1:tags].sum()}
    expected |= {"length": own[tags], "price": own[tags + 1]}
    (row,) = gmtctr.explain(run_of("lightgbm"), rows=1)["rows"]
    baseline, parts = row["contributions"].values()
    factor = (row["score"] - baseline["click"]) / own[:-2].sum()
    found = {p["name"]: p["effect"]["click"] / factor for p in parts if p["kind"] == "column"}
    assert found == pytest.approx(expected, abs=1e-6)
    assert expected["surface"]


@pytest.mark.parametrize("name", ["gmt", "lightgbm"])
def test_counters_have_plain_labels_and_the_values_that_the_log_gives(run_of, shop, name):
    last = shop.iloc[-1]
    earlier = shop[shop["time"] < last["time"]]
    seen, rate = earlier[earlier["item"] == last["item"]], shop["click"][:720].mean()
    parts = gmtctr.explain(run_of(name), shop[-1:])["rows"][0]["contributions"]["parts"]
    values = {c["label"]: c["value"] for part in parts for c in part["counters"]}
    assert values["Times this item was shown so far"] == str(len(seen))
    assert values["Items shown to this user so far"] == str((earlier["user"] == last["user"]).sum())
    smoothed = (seen["click"].sum() + 2 * rate) / (len(seen) + 2)
    assert values["Click rate of this item so far"] == f"{100 * smoothed:.3g}%"
    minutes = (last["time"] - seen["time"].max()) // 60
    assert values["Time since this item's last impression"] == f"{minutes} minutes"
    assert last["user"] not in {*seen["user"]}
    assert values["Click rate when this user was shown this item before"] == "no impressions"
    windows = [label for label in values if label.startswith("Times this item was shown in")]
    assert len(windows) == 4
    for label in windows:
        span = pd.Timedelta(label.partition("last ")[2]).total_seconds()
        ages = last["time"] - seen["time"]
        assert (ages < 0.95 * span).sum() <= int(values[label]) <= (ages < 1.05 * span).sum()
    assert all(len({c["label"] for c in p["counters"]}) == len(p["counters"]) for p in parts)
    assert not [label for label in values if ", for this" in label]  # as unknown blocks are worded


def test_a_block_of_ones_own_is_labelled_by_its_names(package, tmp_path):
    options = "model=lightgbm", "model.trees=3", "features.blocks=[streak]"
    run, _ = train_on(planted(400), tmp_path, *options)
    parts = gmtctr.explain(run, rows=1)["rows"][0]["contributions"]["parts"]
    (own,) = (part for part in parts if part["label"] == "The user's history: streak")
    assert all(c["label"].startswith("Streak: ") and c["value"] for c in own["counters"])


def test_titles_stand_beside_ids_and_stay_text(run_of, tmp_path, capsys):
    assert main(["explain", f"run={run_of('gmt')}", "rows=1", f"out={tmp_path / 'why'}"]) == 0
    item = Run.open(run_of("gmt")).predictions()["item"][0].as_py()
    printed, page = (
        capsys.readouterr().out,
        (tmp_path / "why" / "explanation.html").read_text("utf-8"),
    )
    assert f"item {item} ({HOSTILE}\\x1b[2J {item})" in printed
    assert f"{item} · &lt;script&gt;" in page
    assert "<script" not in page
    assert "\x1b" not in page
    assert "[2J" not in page
    assert "joined to" not in page
    assert "The item&#39;s tags" in page


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        (["name", "Movie Title:token_seq"], "Movie Title:token_seq"),
        (["user_name", "productName"], "productName"),
        (["user_name", "title_length"], None),
    ],
)
def test_only_a_column_that_names_the_item_is_a_title(run_of, columns, expected):
    data = Run.open(run_of("lightgbm")).dataset().settings
    assert title_column(data.model_copy(update={"item": "product_id"}), columns) == expected


@pytest.mark.parametrize(
    ("name", "options"),
    [("gmt", SMALL), ("lightgbm", ["model.trees=9", "model.min_rows_in_leaf=9"])],
)
def test_a_text_or_a_vector_is_one_part_and_a_title_comes_from_the_item_table(
    tmp_path, name, options
):
    items, rows = planted_items()[["item"]], planted(400)
    words = np.where(items.index % 2, "winter sale", "football final")
    items = items.assign(blurb="read on", title=words + (" " + items["item"]))
    items["picture"] = [str([k % 2 - 0.5, k / 20, 0.25]) for k in items.index]
    items.to_csv(tmp_path / "items.csv", index=False)
    data = {"items": tmp_path / "items.csv", "text": ["blurb", "title"], "vectors": ["picture"]}
    run, _ = train_on(rows, tmp_path, f"model={name}", *options, **data)
    (row,) = gmtctr.explain(run, rows[-1:].assign(item="i20"))["rows"]  # never shown before
    baseline, parts = row["contributions"].values()
    total = baseline["click"] + sum(part["effect"]["click"] for part in parts)
    assert total == pytest.approx(row["score"], abs=1e-6)
    columns = {part["name"]: part for part in parts if part["kind"] == "column"}
    assert {*columns} == {"user", "item", "blurb", "title", "picture"}
    assert row["title"] == columns["title"]["value"] == "football final i20"
    assert columns["title"]["effect"]["click"] or columns["picture"]["effect"]["click"]
    assert not [c for part in parts for c in part["counters"] if ", for this" in c["label"]]
    if name == "gmt":
        near = [n for n in row["nodes"] if "similar in content to the item" in n["label"]]
        assert near
        assert all(node["title"].endswith(f" {node['id']}") for node in near)


def test_an_explanation_calls_the_label_by_its_name(tmp_path):
    rows = planted(600).rename(columns={"click": "bought", "price": "click_price"})
    run = train_on(rows, tmp_path, *SMALL, label="bought", context=["click_price"])[0]
    (row,) = gmtctr.explain(run, rows=1)["rows"]
    parts = row["contributions"]["parts"]
    lines = [*parts, *row["nodes"], *(own for part in parts for own in part["counters"])]
    labels = {line["label"] for line in lines}
    assert {"Context: click price", "“bought” rate of this item so far"} <= labels
    assert not [label for label in labels if "click" in label.replace("click price", "").lower()]
