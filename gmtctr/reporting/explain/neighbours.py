"""A graph model's neighbourhood: its masks, its attention, and what each neighbour is worth."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import networkx as nx
import numpy as np
import torch
from torch import Tensor

from gmtctr.batches.batch import Batch, Neighbourhoods
from gmtctr.batches.loader import Loader, in_batches
from gmtctr.data.dataset import Impressions
from gmtctr.data.schema import ITEM, USER
from gmtctr.graph.export.formats import neighbourhood_to_networkx
from gmtctr.graph.sampling.sampler import Sampler
from gmtctr.reporting.explain.values import Decoder, rounded
from gmtctr.runs.fitted import FittedNetwork

_BATCH = 64  # attention takes memory by the square of a neighbourhood's size


def without(found: Neighbourhoods, nodes: Tensor) -> Neighbourhoods:
    """Each row less one node, which is given by its place in the row and is no root."""
    kept = torch.ones(len(found.row), dtype=torch.bool)
    kept[found.offsets[:-1] + nodes] = False
    by_type = torch.empty_like(kept)
    by_type[found.place] = kept
    parts = by_type.split([len(typed.index) for typed in found.types])
    n = found.links.shape[-1]
    others = torch.arange(n - 1) + (torch.arange(n - 1) >= nodes[:, None])
    row, i, j = torch.arange(len(nodes))[:, None, None], others[:, :, None], others[:, None, :]
    return replace(
        found,
        offsets=found.offsets - torch.arange(len(found.offsets)),
        row=found.row[kept],
        side=found.side[kept],
        types=tuple(
            replace(typed, index=typed.index[own], features=typed.features[own])
            for typed, own in zip(found.types, parts, strict=True)
        ),
        place=(by_type.cumsum(0) - 1)[found.place[kept]],
        masks=found.masks[row, :, i, j].movedim(-1, 1).contiguous(),
        links=found.links[row, i, j],
    )


class NeighbourExplainer:
    """It reads a row's first draw."""

    def __init__(self, model: FittedNetwork, loader: Loader) -> None:
        assert loader.view
        self._model, self._loader, self._graph = model, loader, loader.view.graph
        self._sample = Sampler(self._graph, loader.view.recipe)
        self._decode, data = Decoder(loader.dataset), loader.dataset.settings
        self._columns = {name: table.key for name, table in data.tables.items()} | data.roots

    def average(self, table: Impressions, rows: np.ndarray) -> dict[str, Any]:
        """For each kind of neighbour: how many a row has, and their share of attention."""
        kinds: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        for part in in_batches(rows, _BATCH):
            attention = self._attention(self._loader.scoring(table, part))
            shares = {mask: weights[:, :2].mean(1).tolist() for mask, weights in attention.items()}
            for row, sample in enumerate(self._samples(table, part)):
                for i, kind in enumerate(self._kinds(sample)):
                    kinds[kind]["count"] += 1 / len(rows)
                    for mask, share in shares.items():
                        kinds[kind][mask] += share[row][i] / len(rows)
        lines: list[dict[str, Any]] = [
            {"kind": kind, "count": round(own.pop("count"), 5), "attention": _rounded(own)}
            for kind, own in kinds.items()
        ]
        return {"kinds": lines[:2] + sorted(lines[2:], key=lambda line: -line["count"])}

    def row(self, table: Impressions, row: int, given: Mapping[str, str]) -> dict[str, Any]:
        """Nodes come as the user, the user's side, the item, and the item's side."""
        batch = self._loader.scoring(table, np.array([row]))
        found, (sample,) = batch.neighbourhoods, self._samples(table, np.array([row]))
        assert found is not None
        kinds, values = self._kinds(sample), self._values(found)
        changes = [None, None, *self._removals(table, row, len(sample))]
        nodes = []
        for i, (_, node) in enumerate(sample.nodes(data=True)):
            name = self._name(node["type"])
            raw = given.get(name, node["raw_id"]) if i < 2 else node["raw_id"]
            nodes.append(
                {"type": name, "id": raw, "side": node["side"], "root": i < 2, "kind": kinds[i]}
                | {"values": values[i], "change_without": changes[i]}
            )
        order = sorted(
            range(len(nodes)), key=lambda i: (nodes[i]["side"] == ITEM, i > 1, nodes[i]["kind"])
        )
        names, square = list(sample), np.ix_(order, order)
        place = {names[i]: at for at, i in enumerate(order)}
        fields = self._loader.inputs.fields
        context = zip(fields, self._decode(fields, batch.fields, 0), strict=True)
        return {
            "values": {field.name: given.get(field.name, text) for field, text in context},
            "nodes": [nodes[i] for i in order],
            "edges": [[place[a], place[b], name] for a, b, name in sample.edges(data="relation")],
            "masks": {
                mask: rounded(entries.numpy()[square])
                for mask, entries in zip(self._loader.reads.masks, found.masks[0], strict=True)
            },
            "attention": {
                mask: rounded(weights[0].numpy()[square])
                for mask, weights in self._attention(batch).items()
            },
        }

    def _name(self, node_type: str) -> str:
        return self._columns.get(node_type) or node_type

    def _samples(self, table: Impressions, rows: np.ndarray) -> Iterator[nx.Graph]:
        """What the loader draws for these rows, in raw IDs and with nodes in the same order."""
        found = self._sample(self._loader.roots(table, rows))
        for row in range(len(rows)):
            yield neighbourhood_to_networkx(self._graph, self._loader.dataset, found, row)

    def _kinds(self, sample: nx.Graph) -> list[str]:
        """Each node's type, and its edges to the roots."""
        user, item, *others = sample
        kinds = ["the user", "the item"]
        for node in others:
            ties = [
                _tie(sample.edges[node, root]["relation"], role)
                for role, root in ((USER, user), (ITEM, item))
                if sample.has_edge(node, root)
            ]
            own = sample.nodes[node]
            relation = " and ".join(ties) or f"further out on the {own['side']}'s side"
            kinds.append(f"{self._name(own['type'])} {relation}")
        return kinds

    def _values(self, found: Neighbourhoods) -> list[dict[str, str]]:
        by_type = []
        for fields, typed in zip(self._loader.inputs.node_fields, found.types, strict=True):
            for index in typed.index.tolist():
                pairs = zip(fields, self._decode(fields, typed.values, index), strict=True)
                by_type.append({field.name: text for field, text in pairs if not field.is_id})
        return [by_type[place] for place in found.place.tolist()]

    @torch.no_grad()
    def _attention(self, batch: Batch) -> dict[str, Tensor]:
        """(rows, n, n) for each mask, averaged over layers and over its heads."""
        masks = self._loader.reads.masks
        layers = self._model.network(batch, explain=True).attention
        if not layers or not masks:
            return {}
        heads = torch.stack(list(layers.values())).mean(0)
        by_mask = heads.unflatten(1, (len(masks), -1)).mean(2)
        return dict(zip(masks, by_mask.unbind(1), strict=True))

    @torch.no_grad()
    def _removals(self, table: Impressions, row: int, size: int) -> list[float]:
        """How the score changes without each node but the roots. Nothing is drawn in its place."""
        whole = self._model.probabilities(self._loader.scoring(table, np.array([row])))[:, 0]
        changes = []
        for nodes in in_batches(np.arange(2, size), _BATCH):
            batch = self._loader.scoring(table, np.full(len(nodes), row))
            assert batch.neighbourhoods
            fewer = without(batch.neighbourhoods, torch.from_numpy(nodes))
            scores = self._model.probabilities(replace(batch, neighbourhoods=fewer))[:, 0]
            changes += (scores - whole).round(7).tolist()
        return changes


def _tie(relation: str, root: str) -> str:
    if verb := {"click": "clicked", "non_click": "did not click"}.get(relation):
        return f"that the user {verb}" if root == USER else f"that {verb} the item"
    return f"joined to the {root} by {relation}"


def _rounded(shares: Mapping[str, float]) -> dict[str, float]:
    return dict(zip(shares, rounded(list(shares.values())), strict=True))
