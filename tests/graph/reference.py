"""The visible graph, greedy sampling and the masks in NetworkX and SciPy, from a world's tables.

It shares with the product only the hash that gives each candidate its random number, and the
encoders' scaling of numeric features.
"""

from collections import Counter
from functools import cache
from math import inf, log

import networkx as nx
import numba
import numpy as np
import pyarrow as pa
from scipy.spatial import distance

from gmtctr.graph.hashing import hash_ids, mix, uniform
from tests.graph.worlds import ANONYMOUS, RELATIONS


@cache
def stable_hash(node):
    return int(hash_ids(node[0], pa.array([node[1]]))[0])


class Reference:
    def __init__(self, world, non_clicks=True):
        self.files, self.timed = world.files, world.settings["time"] is not None
        self.rows = rows = self.files["log"]
        if not self.timed:  # a seeded order, after which come the held-out rows
            order = np.random.default_rng(0).permutation(len(rows))
            self.rows = rows.assign(time=np.where(rows.part == "train", order, len(rows)))
            rows = self.rows[rows.part == "train"]

        self.births = {}
        stated = self.files["items"][self.files["items"].created != ""] if self.timed else None
        for kind, ids, times in [
            ("user", rows.user, rows.time),
            ("item", rows.item, rows.time),
            *([("item", stated.item, stated.created)] if self.timed else []),
        ]:
            for raw, time in zip(ids, times, strict=True):
                self.births[kind, raw] = min(time, self.births.get((kind, raw), inf))

        self.edges = [
            (("user", r.user), ("item", r.item), "click" if r.label else "non_click", r.time)
            for r in rows.itertuples()
            if r.label or non_clicks
        ]
        self.edges += dict.fromkeys(self._other_edges())
        self.edges = [e for e in self.edges if not {e[0][1], e[1][1]} & {*ANONYMOUS}]

    def _other_edges(self):
        for name, types in (
            ("friends", ("user", "user")),
            ("messages", ("user", "user")),
            ("follows", ("user", "account")),
            ("publishes", ("account", "item")),
        ):
            for a, b, *time in self.files[name].itertuples(index=False):
                a, b = sorted([a, b]) if types[0] == types[1] else (a, b)
                yield (types[0], a), (types[1], b), name, time[0] if time and self.timed else None
        for name in RELATIONS[4:]:
            kind, column = name.split(".")
            table = self.files[f"{kind}s"]
            for raw, cell in zip(table[kind], table[column], strict=True):
                yield from (((kind, raw), (column, v), name, None) for v in cell.split("|"))

    def birth(self, node):
        return self.births.get(node, inf) if node[0] in ("user", "item") else -inf

    def visible(self, horizon, roots):
        """The edges strictly before `horizon`, with `roots` counted as born."""
        graph = nx.MultiGraph()
        graph.add_nodes_from(roots)
        for a, b, relation, time in self.edges:
            if time is None:
                time = max(-inf if end in roots else self.birth(end) for end in (a, b))
            if time < horizon:
                graph.add_edge(a, b, relation=relation, time=time)
        return graph

    def features(self, dataset):
        """For each node type its groups; and for each node its value on each (group, axis)."""
        groups = {"user": {"region", "age"}, "item": {"tags", "age", "user"}, "account": {"tags"}}
        values = {}
        for kind, names in groups.items():
            entities = dataset.entities[kind]
            scaled = dict(zip(entities.ids.to_pylist(), entities.values.numbers, strict=True))
            for row in self.files[f"{kind}s"].to_dict("records"):
                own = {(g, v): 1.0 for g in names - {"age"} for v in row[g].split("|") if v}
                own |= {("age", k): float(x) for k, x in enumerate(scaled[row[kind]])}
                values[kind, row[kind]] = own
        return groups, values


def greedy(graph, root, budgets, seed, max_hops=inf):
    """GHNSampling: the hop at which each node is taken."""
    taken, hop = {root: 0}, 0
    while hop < max_hops:
        hop, before = hop + 1, len(taken)
        votes = Counter(t for node in taken for t in graph[node] if t not in taken)
        for kind, budget in budgets.items():
            room = budget - sum(node[0] == kind and node != root for node in taken)
            keys = {
                t: -log(_uniform(seed, hop, stable_hash(t))) / f
                for t, f in votes.items()
                if t[0] == kind
            }
            taken |= dict.fromkeys(sorted(keys, key=keys.get)[:room], hop)
        if len(taken) == before:
            break
    return taken


def sides(graph, roots, samples):
    """0 for the user's side and 1 for the item's."""
    own = [({*samples[s]} - {*samples[1 - s], *roots}) | {roots[s]} for s in (0, 1)]
    side = {node: s for s in (0, 1) for node in own[s]}
    for node in {*samples[0], *samples[1]} - {*side}:
        side[node] = int(len(own[1] & {*graph[node]}) > len(own[0] & {*graph[node]}))
    return side


def relations_between(graph, a, b):
    """What may name the link: the latest log row (several, if tied), else the first relation."""
    edges = list(graph[a][b].values())
    if logged := [edge for edge in edges if edge["relation"] not in RELATIONS]:
        latest = max(edge["time"] for edge in logged)
        return {edge["relation"] for edge in logged if edge["time"] == latest}
    return {min((edge["relation"] for edge in edges), key=RELATIONS.index)}


def cosines(nodes, groups, values, wanted=None):
    result = np.eye(len(nodes))
    for i, a in enumerate(nodes):
        for j, b in enumerate(nodes[:i]):
            shared = groups.get(a[0], set()) & groups.get(b[0], set())
            shared = shared if wanted is None else shared & {*wanted}
            x, y = values.get(a, {}), values.get(b, {})
            axes = sorted(axis for axis in x | y if axis[0] in shared)
            x, y = ([vector.get(axis, 0.0) for axis in axes] for vector in (x, y))
            if any(x) and any(y):
                result[i, j] = result[j, i] = max(1 - distance.cosine(x, y), 0)
    return result


def nearest(nodes, cosine, k):
    result = np.eye(len(nodes))
    for i, line in enumerate(cosine.round(9)):
        others = [j for j in np.flatnonzero(line) if j != i]
        result[i, sorted(others, key=lambda j: (-line[j], stable_hash(nodes[j])))[:k]] = 1
    return result


def masks(graph, nodes, side, similarity, n):
    """Induced, similarity, cross and complete, padded to n × n."""
    size, of = len(nodes), np.array([side[node] for node in nodes])
    induced = nx.to_scipy_sparse_array(graph, nodes).toarray() + np.eye(size) > 0
    result = np.tile(np.eye(n), (4, 1, 1))
    result[:, :size, :size] = induced, similarity, of[:, None] != of, np.ones((size, size))
    return result


@numba.njit
def _uniform(seed, hop, node):
    return uniform(mix(seed, hop), node)
