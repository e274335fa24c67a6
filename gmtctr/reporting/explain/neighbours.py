"""A graph model's neighbourhood: its masks, its attention, and what each neighbour is worth."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import networkx as nx
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gmtctr.batches.batch import Batch, Neighbourhoods
from gmtctr.batches.loader import Loader, in_batches
from gmtctr.data.dataset import Impressions
from gmtctr.data.schema import ITEM, USER
from gmtctr.graph.export.formats import neighbourhood_to_networkx
from gmtctr.graph.sampling.sampler import Sampler
from gmtctr.reporting.explain.candidates import ExplainedRows
from gmtctr.reporting.explain.mixing import Mixer
from gmtctr.reporting.explain.parts import Parts
from gmtctr.reporting.explain.titles import Titles
from gmtctr.reporting.explain.values import Decoder, rounded
from gmtctr.reporting.explain.wording import neighbour_label
from gmtctr.runs.fitted import FittedNetwork

_BATCH = 64  # attention takes memory by the square of a neighbourhood's size


def without(found: Neighbourhoods, nodes: Tensor) -> Neighbourhoods:
    """Each row less one node, which is given by its place in the row and is no root.

    A row loses none if the place is the width of the masks.
    """
    kept, n = torch.ones(len(found.row), dtype=torch.bool), found.links.shape[-1]
    loses = nodes < n
    kept[(found.offsets[:-1] + nodes)[loses]] = False
    by_type = torch.empty_like(kept)
    by_type[found.place] = kept
    parts = by_type.split([len(typed.index) for typed in found.types])
    masks, links = (functional.pad(square, (0, 1, 0, 1)) for square in (found.masks, found.links))
    others = torch.arange(n) + (torch.arange(n) >= nodes[:, None])
    row, i, j = torch.arange(len(nodes))[:, None, None], others[:, :, None], others[:, None, :]
    return replace(
        found,
        offsets=found.offsets - functional.pad(loses.cumsum(0), (1, 0)),
        row=found.row[kept],
        side=found.side[kept],
        types=tuple(
            replace(typed, index=typed.index[part], features=typed.features[part])
            for typed, part in zip(found.types, parts, strict=True)
        ),
        place=(by_type.cumsum(0) - 1)[found.place[kept]],
        masks=masks[row, :, i[:, : found.masks.shape[2]], j].movedim(-1, 1).contiguous(),
        links=links[row, i, j],
    )


class NeighbourExplainer:
    """Explains a graph model's attention and neighbours, in a row's first draw."""

    def __init__(self, model: FittedNetwork, loader: Loader, parts: Parts, titles: Titles) -> None:
        assert loader.view
        self._parts, self._titles = parts, titles
        self._model, self._loader, self._graph = model, loader, loader.view.graph
        self._sample = Sampler(self._graph, loader.view.recipe, loader.dataset)
        self._decode, data = Decoder(loader.dataset), loader.dataset.settings
        self._columns = {name: table.key for name, table in data.tables.items()} | data.roots

    def average(self, candidates: ExplainedRows, rows: np.ndarray) -> dict[str, Any]:
        """For each kind of neighbour: how many a row has, and their share of attention."""
        kinds: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        table, labels = candidates.table, {}
        for part in candidates.in_batches(rows, _BATCH):
            attention = self._attention(self._loader.scoring(table, part))
            shares = {mask: weights[:, :2].mean(1).tolist() for mask, weights in attention.items()}
            for row, sample in enumerate(self._samples(table, part)):
                for i, (kind, label) in enumerate(self._kinds(sample)):
                    labels[kind] = label
                    kinds[kind]["count"] += 1 / len(rows)
                    for mask, share in shares.items():
                        kinds[kind][mask] += share[row][i] / len(rows)
        lines: list[dict[str, Any]] = [
            {"kind": kind, "count": round(members.pop("count"), 5), "attention": _rounded(members)}
            | {"label": labels[kind]}
            for kind, members in kinds.items()
        ]
        return {"kinds": lines[:2] + sorted(lines[2:], key=lambda line: -line["count"])}

    def row(self, candidates: ExplainedRows, row: int, given: Mapping[str, str]) -> dict[str, Any]:
        """Nodes come as the user, the user's side, the item, and the item's side."""
        table, page = candidates.table, candidates.page_of(row)
        mixer = Mixer(self._loader.scoring(table, page), self._loader.inputs, self._parts)
        is_row = torch.from_numpy(page == row)
        batch = mixer.copies(is_row.nonzero()[0])
        found, (sample,) = batch.neighbourhoods, self._samples(table, np.array([row]))
        assert found is not None
        kinds, values = self._kinds(sample), self._values(found)
        changes = [None, None, *self._removals(mixer, is_row, len(sample))]
        nodes = []
        for i, (_, node) in enumerate(sample.nodes(data=True)):
            name = self._name(node["type"])
            raw = given.get(name, node["raw_id"]) if i < 2 else node["raw_id"]
            kind, label = kinds[i]
            nodes.append(
                {"type": name, "id": raw, "side": node["side"], "root": i < 2, "kind": kind}
                | {"values": values[i], "change_without": changes[i]}
                | {"label": label, "title": self._titles.of(node["type"], raw, table.as_of[row])}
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
                for mask, entries in zip(self._whole_masks, found.masks[0], strict=False)
            },
            "attention": {
                mask: rounded(weights[0].numpy()[square])
                for mask, weights in self._attention(batch).items()
            },
        }

    @property
    def _whole_masks(self) -> tuple[str, ...]:
        return () if self._loader.reads.root_masks else self._loader.reads.masks

    def _name(self, node_type: str) -> str:
        return self._columns.get(node_type) or node_type

    def _samples(self, table: Impressions, rows: np.ndarray) -> Iterator[nx.Graph]:
        """What the loader draws for these rows, in raw IDs and with nodes in the same order."""
        found = self._sample(self._loader.roots(table, rows))
        for row in range(len(rows)):
            yield neighbourhood_to_networkx(self._graph, self._loader.dataset, found, row)

    def _kinds(self, sample: nx.Graph) -> list[tuple[str, str]]:
        """Each node's type and its edges to the roots: in the graph's names, and in plain words."""
        user, item, *others = sample
        kinds = [("the user", "The user"), ("the item", "The item")]
        for node in others:
            ties = [
                (role, sample.edges[node, root]["relation"])
                for role, root in ((USER, user), (ITEM, item))
                if sample.has_edge(node, root)
            ]
            name, side = sample.nodes[node]["type"], sample.nodes[node]["side"]
            joined = " and ".join(_tie(relation, role) for role, relation in ties)
            relation = joined or f"further out on the {side}'s side"
            kind = f"{self._name(name)} {relation}"
            kinds.append((kind, neighbour_label(self._loader.dataset, name, side, ties)))
        return kinds

    def _values(self, found: Neighbourhoods) -> list[dict[str, str]]:
        by_type = []
        for fields, typed in zip(self._loader.inputs.node_fields, found.types, strict=True):
            for index in typed.index.tolist():
                pairs = zip(fields, self._decode(fields, typed.values, index), strict=True)
                by_type.append({f.name: t for f, t in pairs if not (f.is_id or f.kind == "vector")})
        return [by_type[place] for place in found.place.tolist()]

    @torch.no_grad()
    def _attention(self, batch: Batch) -> dict[str, Tensor]:
        """(rows, n, n) for each mask, averaged over layers and over its heads."""
        masks = self._whole_masks
        layers = self._model.network(batch, explain=True).attention
        if not layers or not masks:
            return {}
        heads = torch.stack(list(layers.values())).mean(0)
        by_mask = heads.unflatten(1, (len(masks), -1)).mean(2)
        return dict(zip(masks, by_mask.unbind(1), strict=True))

    @torch.no_grad()
    def _removals(self, mixer: Mixer, is_row: Tensor, size: int) -> list[float]:
        """How the score changes without each node but the roots. Nothing is drawn in its place.

        `mixer` holds the row's page, in which `own` marks the row.
        """

        def scores(nodes: Tensor | None) -> np.ndarray:
            copies = 1 if nodes is None else len(nodes)
            pages = len(is_row) * torch.arange(copies + 1) if self._loader.reads.page else None
            batch = mixer.copies(torch.arange(len(is_row)).repeat(copies), pages)
            if nodes is not None and (found := batch.neighbourhoods):
                gone = nodes[:, None].where(is_row, found.links.shape[-1]).flatten()
                batch = replace(batch, neighbourhoods=without(found, gone))
            return self._model.probabilities(batch)[is_row.repeat(copies).numpy(), 0]

        whole, changes = scores(None), []
        for nodes in in_batches(np.arange(2, size), max(_BATCH // len(is_row), 1)):
            changes += (scores(torch.from_numpy(nodes)) - whole).round(7).tolist()
        return changes


def _tie(relation: str, root: str) -> str:
    if verb := {"click": "clicked", "non_click": "did not click"}.get(relation):
        return f"that the user {verb}" if root == USER else f"that {verb} the item"
    return f"joined to the {root} by {relation}"


def _rounded(shares: Mapping[str, float]) -> dict[str, float]:
    return dict(zip(shares, rounded(list(shares.values())), strict=True))
