import json

import numpy as np
import pandas as pd
import pytest
import torch

import gmtctr
from gmtctr import extending as ext
from gmtctr.cli import main
from gmtctr.graph.sampling.neighbourhood import join
from gmtctr.graph.sampling.sampler import Sampler
from gmtctr.models.registry import _ARCHITECTURES
from gmtctr.reporting.explain.drawing import explanation_page, salience
from gmtctr.runs.folder import Run
from tests.logs import planted, planted_items, train_on
from tests.reporting.conftest import HOSTILE


@pytest.mark.parametrize("name", ["gmt", "interhat-2", "autoint"])
def test_an_explanation_has_the_runs_scores_and_is_written_as_returned(trained, tmp_path, name):
    found = gmtctr.explain(trained / name, out=tmp_path / "why", rows=3)
    stored = pd.read_parquet(trained / name / "predictions.parquet")[:3]
    assert [row["given"]["user"] for row in found["rows"]] == list(stored["user"])
    assert [row["score"] for row in found["rows"]] == pytest.approx(list(stored["score"]), abs=1e-5)
    assert json.loads((tmp_path / "why" / "explanation.json").read_bytes()) == found
    assert "salience, not cause" in (tmp_path / "why" / "explanation.html").read_text("utf-8")


def test_fields_are_given_in_the_users_own_names_and_values(trained, logged):
    rows = logged[:2].assign(user=["007", "newcomer"], item="i5", **{HOSTILE: "tv"})
    values = gmtctr.explain(trained / "interhat-2", rows)["rows"][0]["values"]
    item = planted_items().set_index("item").loc["i5"]
    expected = {"user": "007", "item": "i5", HOSTILE: "tv", "tags": item["tags"], "length": "7.5"}
    assert values == expected


@pytest.mark.parametrize(
    ("name", "key", "shape"),
    [
        ("interhat-2", "by_order", (2, 5)),
        ("interhat-2", "orders", (2,)),
        ("autoint", "by_layer", (2, 5, 5)),
    ],
)
def test_the_average_is_the_mean_of_the_rows(trained, logged, name, key, shape):
    found = gmtctr.explain(trained / name, logged[:7], rows=7)
    weights = np.array([row[key] for row in found["rows"]])
    assert weights.shape == (7, *shape)
    np.testing.assert_allclose(weights.sum(-1), 1, atol=1e-4)
    np.testing.assert_allclose(weights.mean(0), found["average"][key], atol=1e-4)


def test_an_order_with_little_weight_still_counts():
    assert salience({"orders": [0.75, 0.25], "by_order": [[1, 0], [0, 1]]}) == [0.5, 0.5]


def test_edges_masks_and_attention_agree_with_each_other_and_the_log(trained, logged):
    found = gmtctr.explain(trained / "gmt", logged[950:951])
    (row,), earlier = found["rows"], logged[:950]
    nodes, masks = row["nodes"], {name: np.array(m) for name, m in row["masks"].items()}
    assert [n["id"] for n in nodes if n["root"]] == list(logged.loc[950, ["user", "item"]])
    latest, linked = earlier.groupby(["user", "item"])["click"].last(), np.eye(len(nodes))
    from_log = 0
    for a, b, relation in row["edges"]:
        linked[a, b] = linked[b, a] = 1
        ends = {nodes[k]["type"]: nodes[k]["id"] for k in (a, b)}
        if relation.endswith("click"):
            assert latest[ends["user"], ends["item"]] == (relation == "click")
            from_log += 1
    assert from_log
    np.testing.assert_array_equal(masks["induced"], linked)
    side = np.array([node["side"] for node in nodes])
    np.testing.assert_array_equal(masks["cross"], side != side[:, None])
    for node in (node for node in nodes if node["type"] == "item"):
        assert node["values"]["tags"] == planted_items().set_index("item")["tags"][node["id"]]

    roots = [node["root"] for node in nodes]
    assert list(row["attention"]) == ["induced", "similarity", "cross", "complete"]
    for name, weights in row["attention"].items():
        weights = np.array(weights)
        assert not weights[masks[name] == 0].any()
        for line in found["average"]["kinds"]:
            own = [node["kind"] == line["kind"] for node in nodes]
            share = weights[roots][:, own].sum() / 2
            assert line["attention"][name] == pytest.approx(share, abs=1e-4)


def test_a_removal_scores_as_if_the_node_had_never_been_drawn(tmp_path, monkeypatch):
    rows = planted(400)
    options = "model=gmt_paper", "graph=default", "model.width=8", "graph.neighbours=4"
    run, _ = train_on(rows, tmp_path, *options, "trainer.max_steps=20")
    (row,) = gmtctr.explain(run, rows[390:391])["rows"]
    ids, draw = Run.open(run).dataset().entities, Sampler.draw
    # A node that both roots drew picks its side by the others, so sides are held fixed.
    monkeypatch.setattr("gmtctr.graph.sampling.sampler.join", _with_sides(row, ids))

    neighbours = [node for node in row["nodes"] if not node["root"]]
    assert len(neighbours) >= 4
    for node in neighbours:

        def draw_without(self, roots, node=node):
            samples, gone = draw(self, roots), _number(node, ids)
            drawn = samples.node[0] == gone
            samples.node[0][drawn] = roots.node[0, drawn.nonzero()[0]]
            return samples

        monkeypatch.setattr(Sampler, "draw", draw_without)
        change = gmtctr.predict(run, rows[390:391])["score"].item() - row["score"]
        assert abs(change) > 1e-6
        assert node["change_without"] == pytest.approx(change, abs=3e-7)


def _number(node, entities):
    first = len(entities["user"]) if node["type"] == "item" else 0
    return first + entities[node["type"]].ids.to_pylist().index(node["id"])


def _with_sides(row, entities):
    sides = {_number(node, entities): node["side"] == "item" for node in row["nodes"]}

    def joined(*arguments):
        join(*arguments)
        found = arguments[-1]
        found.side[0, : found.size[0]] = [sides[k] for k in found.node[0, : found.size[0]]]

    return joined


def test_a_row_of_strangers_has_a_page_too(trained, logged, tmp_path):
    rows = logged[:1].assign(user="", item="never shown")
    (row,) = gmtctr.explain(trained / "gmt", rows, out=tmp_path / "why")["rows"]
    assert [node["id"] for node in row["nodes"]] == ["", "never shown"]
    assert "never shown" in (tmp_path / "why" / "explanation.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("run={runs}", "It is a sweep"),
        ("rows=101", "from 0 to 100"),
        ("rows=all", "give a number"),
        ("input=empty.csv", "no rows"),
        ("input={runs}/../items.csv", "no column 'user'"),
        ("out={runs}", "never overwritten"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(
    trained, logged, tmp_path, monkeypatch, capsys, change, message
):
    monkeypatch.chdir(tmp_path)
    logged[:0].to_csv("empty.csv", index=False)
    assert main(["explain", f"run={trained}/autoint", "out=why", change.format(runs=trained)]) == 1
    assert message in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["empty.csv"]


@pytest.mark.parametrize(("model", "masks"), [("graphsage", []), ("transformer", ["complete"])])
def test_other_graph_models_show_what_their_neighbours_are_worth(tmp_path, model, masks):
    rows = planted(400)
    run, _ = train_on(rows, tmp_path, f"model={model}", "trainer.max_steps=2")
    (row,) = gmtctr.explain(run, rows[399:], out=tmp_path / "why")["rows"]
    assert list(row["attention"]) == masks
    assert any(node["change_without"] for node in row["nodes"])
    assert "moves the score most" in (tmp_path / "why" / "explanation.html").read_text("utf-8")


def test_a_model_that_asks_for_root_masks_is_explained_with_them(tmp_path, monkeypatch):
    class Settings(ext.NetworkSettings):
        def reads(self):
            return ext.Reads(neighbourhood=True, masks=("induced",), root_masks=True)

    class Degrees(ext.Network):
        def __init__(self, settings, inputs):
            super().__init__(settings, inputs)
            self.output = torch.nn.Linear(2, 1)

        def forward(self, batch, explain=False):
            return ext.Output(self.output(batch.neighbourhoods.masks[:, 0].mean(2)).squeeze(1))

    ext.register("degrees", Settings)(Degrees)
    monkeypatch.setitem(_ARCHITECTURES, "degrees", _ARCHITECTURES.pop("degrees"))
    (config := tmp_path / "degrees.yaml").write_text("architecture: degrees")
    run, _ = train_on(planted(400), tmp_path, f"model={config}", "trainer.max_steps=2")
    (row,) = gmtctr.explain(run, rows=1, out=tmp_path / "why")["rows"]
    assert row["score"] == pytest.approx(pd.read_parquet(run / "predictions.parquet")["score"][0])
    assert any(node["change_without"] for node in row["nodes"])


@pytest.mark.parametrize(
    ("shares", "lead"),
    [([0.3, 0.36, 0.34], "spread almost evenly"), ([0.1, 0.8, 0.1], "<b>b</b> (80%).")],
)
def test_the_page_singles_out_only_a_field_that_stands_out(trained, shares, lead):
    found = gmtctr.explain(trained / "interhat-2", rows=0)
    found["average"] |= {"fields": ["a", "b", "c"], "orders": [1], "by_order": [shares]}
    assert lead in explanation_page(found)
