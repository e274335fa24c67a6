import re
import runpy
import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch

import gmtctr
from gmtctr.errors import InputError
from gmtctr.graph.export.files import write_graphml
from tests.graph.reference import Reference
from tests.graph.worlds import END, RELATIONS, START, World, drawn_world, random_world
from tests.logs import planted

WORLD = random_world(0)
TRUTH = Reference(WORLD)
EDGES = [edge for edge in TRUTH.edges if edge[0] != edge[1]]  # exports leave out loops


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return WORLD.write(tmp_path_factory.mktemp("world"))


@pytest.fixture(scope="module")
def exported(data, tmp_path_factory):
    out, recipe = tmp_path_factory.mktemp("exports") / "graph", {"relations": list(RELATIONS)}
    return gmtctr.build_graph(data=data, graph=recipe, out=out, export=["pyg", "graphml"]), out


def name(node):
    return ":".join(node)


def expected_edges():
    """Each edge's ends, relation, and time of appearing: None for one that never does."""
    found = Counter()
    for a, b, relation, time in EDGES:
        time = max(TRUTH.birth(a), TRUTH.birth(b)) if time is None else time
        found[frozenset(map(name, (a, b))), relation, time if START <= time < END else None] += 1
    return found


def edges_of(graph):
    return Counter(
        (frozenset((a, b)), edge["relation"], edge.get("time"))
        for a, b, edge in graph.edges(data=True)
    )


def test_summary_counts(exported):
    types, relations = exported[0].summary()
    columns = relations[["from", "relation", "to", "edges"]].to_numpy()
    assert {tuple(row[:3]): row[3] for row in columns} == Counter(
        (a[0], relation, b[0]) for a, b, relation, _ in EDGES
    )
    degree = pd.Series(Counter(end for edge in EDGES for end in edge[:2]))
    sizes = {"user": 24, "item": 30, "account": 5, "tags": len(degree["tags"]), "region": 3}
    assert dict(zip(types["type"], types["nodes"], strict=True)) == sizes
    for row in types.to_dict("records"):
        assert row["max"] == degree[row["type"]].max()
        assert row["mean degree"] == pytest.approx(
            degree[row["type"]].sum() / row["nodes"], abs=0.051
        )


def test_networkx_and_graphml_hold_every_edge(exported):
    explorer, out = exported
    whole, read = explorer.to_networkx(), nx.read_graphml(out / "graph.graphml")
    assert edges_of(whole) == edges_of(read) == expected_edges()
    assert dict(read.nodes(data=True)) == dict(whole.nodes(data=True))
    assert whole.nodes["tags:p"] == {"type": "tags", "raw_id": "p"}


def test_pyg_is_valid_and_holds_every_edge_in_both_directions(exported):
    data = exported[0].to_pyg(held_out=True)
    assert data.validate()
    found, both = Counter(), Counter()
    for kind in data.edge_types:
        for *ends, time in zip(
            *data[kind].edge_index.tolist(), data[kind].time.tolist(), strict=True
        ):
            names = (name((t, data[t].raw_id[k])) for t, k in zip(kind[::2], ends, strict=True))
            relation = kind[1].removeprefix("rev_")
            found[frozenset(names), relation, time if START <= time < END else None] += 1
    for (ends, relation, time), count in expected_edges().items():
        both[ends, relation.replace(".", "_"), time] = 2 * count
    assert found == both
    for raw, birth in zip(data["item"].raw_id, data["item"].time.tolist(), strict=True):
        assert min(birth, END) == min(TRUTH.birth(("item", raw)), END)


def test_pyg_round_trip(exported, tmp_path):
    data, read = exported[0].to_pyg(), gmtctr.load_pyg(exported[1])
    assert read.validate()
    assert read.metadata() == data.metadata()
    for kind, store in data.to_dict().items():
        for key, value in store.items():
            same = read[kind][key]
            assert torch.equal(same, value) if torch.is_tensor(value) else same == value
    with pytest.raises(InputError, match="holds no PyG export"):
        gmtctr.load_pyg(tmp_path)


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """Its items' column `type`, which is also a method of a module, decides the clicks."""
    log = planted(1500)
    log["click"] = (log["item"].str[1:].astype(int) % 3 == 0) ^ (log.index % 10 == 0)
    items = pd.DataFrame({"item": [f"i{k}" for k in range(20)]})
    items["type"] = [f"kind {k % 3}" for k in range(20)]
    follows = pd.DataFrame({"a": ["u3", "u5", "u6"], "b": ["u1", "u6", "u5"], "w": [1, 2, 3]})
    table = {"path": follows, "between": ["a", "b"], "types": ["user", "user"], "weight": "w"}
    data = {"path": log, "user": "user", "item": "item", "time": "time", "label": "click"}
    data |= {"items": items, "relations": {"is.a fan": table | {"directed": True}}}
    out, recipe = tmp_path_factory.mktemp("shop") / "g", {"relations": ["is.a fan", "item.type"]}
    return log, gmtctr.build_graph(data=data, graph=recipe, out=out, export=["pyg"]), out


def test_pyg_has_features_directions_weights_labels_and_no_held_out_edge(shop):
    log, data = shop[0], shop[1].to_pyg()
    users, items = (np.array(data[kind].raw_id) for kind in ("user", "item"))
    fans = data["user", "is_a_fan", "user"]
    found = zip(*users[fans.edge_index], fans.edge_attr[:, 0].tolist(), strict=True)
    assert {*found} == {("u3", "u1", 1), ("u5", "u6", 2), ("u6", "u5", 3)}
    assert torch.equal(data["rev_is_a_fan"].edge_index, fans.edge_index.flip(0))
    kinds = {(int(raw[1:]) % 3, *x) for raw, x in zip(items, data["item"].x.tolist(), strict=True)}
    assert len(kinds) == len({kind[1:] for kind in kinds}) == 3

    rows = data["click"]
    assert users[rows.edge_label_index[0]].tolist() == log["user"].tolist()
    assert items[rows.edge_label_index[1]].tolist() == log["item"].tolist()
    assert rows.edge_label.tolist() == log["click"].tolist()
    parts = rows.train_mask + 2 * rows.val_mask + 3 * rows.test_mask
    assert parts.tolist() == [1] * 1200 + [2] * 150 + [3] * 150
    clicks = log["click"][:1200].sum()
    assert (rows.num_edges, data["non_click"].num_edges) == (clicks, 1200 - clicks)
    seen = (rows.time[:, None] <= rows.edge_label_time[:1200]).sum(0)  # only the earlier clicks
    assert seen.tolist() == (log["click"].cumsum() - log["click"])[:1200].tolist()


def test_the_example_learns_from_an_export(shop, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["train_pyg.py", str(shop[2])])
    runpy.run_path(str(Path(__file__).parents[3] / "examples" / "train_pyg.py"))
    model, constant = map(float, re.findall(r"\d\.\d+", capsys.readouterr().out))
    assert model < 0.7 * constant


def test_a_graph_is_shown_as_its_summary(shop):
    assert len(repr(shop[1]).splitlines()) == 10
    assert "<td>is.a fan</td>" in shop[1]._repr_html_()


def test_graphml_keeps_awkward_ids_apart(tmp_path):
    written = {raw: raw for raw in ("<b>", "a&b", 'say "hi"', "点击", "007")}
    written |= {"a\x01b": r"a\x01b", r"a\x01b": r"a\\x01b", "a\x1b\tb": r"a\x1b\tb"}
    world = drawn_world({raw: ["i", "i"] for raw in written})
    whole = gmtctr.build_graph(data=world.write(tmp_path)).to_networkx()
    assert all(whole.nodes[f"user:{raw}"]["raw_id"] == raw for raw in written)

    write_graphml(whole, path := tmp_path / "graph.graphml")
    read = nx.read_graphml(path)
    assert {read.nodes[user]["raw_id"] for user in read["item:i"]} == {*written.values()}
    ids = [edge.get("id") for edge in ElementTree.parse(path).findall(".//{*}edge")]
    assert len({*ids}) == whole.number_of_edges()


def test_a_relation_may_be_called_click(tmp_path):
    world = drawn_world({"u": "ab"})
    table = {"path": "other.csv", "between": ["user", "item"]}
    files = world.files | {"other": pd.DataFrame({"user": ["x"], "item": ["a"]})}
    world = World(files, world.settings | {"relations": {"click": table}})
    data = gmtctr.build_graph(data=world.write(tmp_path)).to_pyg(held_out=True)
    counts = {kind[1]: data[kind].num_edges for kind in data.edge_types if kind[0] == "user"}
    assert counts == {"log_click": 2, "non_click": 3, "click": 1}


@pytest.mark.parametrize("time", [START + 30, None])
def test_a_neighbourhood_is_the_visible_graph_on_its_nodes(exported, time):
    row = WORLD.files["log"].query("user != 'guest' and item != ''").iloc[40]
    roots = [("user", row.user), ("item", row["item"])]
    sample = exported[0].neighbourhood(row.user, row["item"], time)
    visible = nx.Graph(nx.relabel_nodes(TRUTH.visible(time or END, roots), name)).subgraph(sample)
    assert len(sample) > 10
    assert {*map(frozenset, sample.edges)} == {frozenset(e) for e in visible.edges if e[0] != e[1]}
    for kind, raw in roots:
        assert sample.nodes[f"{kind}:{raw}"] == {
            "type": kind,
            "raw_id": raw,
            "side": kind,
            "hop": 0,
        }


def test_a_neighbourhood_of_strangers_is_two_bare_nodes(exported):
    sample = exported[0].neighbourhood("never", "seen")
    assert (list(sample), list(sample.edges)) == (["user:", "item:"], [])


def test_the_default_recipe_takes_every_table_and_three_grouping_columns(tmp_path):
    items = [f"i{k}" for k in range(40)]
    world = drawn_world({"u": items, "v": items[:3]})
    columns = {"title": 40, "flag": 2, "shelf": 3, "genre": 5, "author": 12}
    table = {column: [f"v{k % values}" for k in range(40)] for column, values in columns.items()}
    table |= {"item": items, "tags": [f"t{k % 3}|t{k % 2}" for k in range(40)]}
    friends = {"path": "friends.csv", "between": ["a", "b"], "types": ["user", "user"]}
    files = {"items": pd.DataFrame(table), "friends": pd.DataFrame({"a": ["u"], "b": ["v"]})}
    settings = {"items": "items.csv", "relations": {"friends": friends}}
    world = World(world.files | files, world.settings | settings)
    assert world.build(tmp_path).graph.relations == (
        "friends",
        "item.tags",
        "item.author",
        "item.genre",
    )


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        ({"relations": ["item.tag"]}, r"graph\.relations: no 'item\.tag'.*item\.tags"),
        ({"budgets": {"tag": 3}}, r"graph\.budgets: .* no node type 'tag'.*tags"),
        ({"budgets": {"user": -1}}, r"graph\.budgets\.user"),
        ({"neighbours": 5000}, "limited to 1,000"),
        ({"sampler": "random"}, r"graph\.sampler.*greedy"),
        ({"max_hop": 2}, "no setting 'max_hop'.*max_hops"),
        ({"similarity": {"groups": ["tag"]}}, r"graph\.similarity\.groups: no 'tag'"),
        ({"metapaths": [["user", "tags"]]}, "follow the graph's relations"),
        ({"metapaths": [["tags", "item"]]}, "must start at user or item"),
        ({"metapaths": [["user", "film"]]}, "no node type 'film'"),
    ],
    ids=str,
)
def test_a_faulty_recipe_is_named_and_writes_nothing(data, tmp_path, recipe, message):
    with pytest.raises(InputError, match=message):
        gmtctr.build_graph(data=data, graph=recipe, out=tmp_path / "graph")
    assert not any(tmp_path.iterdir())


def test_a_log_with_no_item_has_no_graph(tmp_path):
    data = drawn_world({"u": "ab"}).write(tmp_path) | {"item": None}
    with pytest.raises(InputError, match="no user or no item column"):
        gmtctr.build_graph(data=data)
