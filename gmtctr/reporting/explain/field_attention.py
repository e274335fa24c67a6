"""Attention over a row's fields: InterHAt's by order, and AutoInt's from field to field."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gmtctr.batches.loader import Loader
from gmtctr.models.base import Network
from gmtctr.reporting.explain.candidates import ExplainedRows
from gmtctr.reporting.explain.values import Decoder, rounded

_BATCH = 512


class FieldExplainer:
    ARCHITECTURES = ("interhat", "autoint")

    def __init__(self, network: Network, loader: Loader) -> None:
        self._network, self._loader = network, loader
        self._fields, self._decode = loader.inputs.fields, Decoder(loader.dataset)
        names = [field.name for field in self._fields]
        self._names = [
            f"{f.name} ({f.owner})" if names.count(f.name) > 1 else f.name for f in self._fields
        ]

    @torch.no_grad()
    def _weights(self, candidates: ExplainedRows, rows: np.ndarray) -> dict[str, Any]:
        totals: dict[str, Tensor] = {}
        pages = np.unique(np.concatenate([candidates.page_of(row) for row in rows]))
        for part in candidates.in_batches(pages, _BATCH):
            batch, wanted = self._loader.scoring(candidates.table, part), np.isin(part, rows)
            attention = self._network(batch, explain=True).attention
            totals = {
                key: totals.get(key, 0) + weights[wanted].sum(0)
                for key, weights in attention.items()
            }
        means = {key: total / len(rows) for key, total in totals.items()}
        if "orders" in means:
            return {"orders": rounded(means["orders"]), "by_order": rounded(means["fields"])}
        return {"by_layer": [rounded(heads.mean(0)) for heads in means.values()]}

    def average(self, candidates: ExplainedRows, rows: np.ndarray) -> dict[str, Any]:
        return {"fields": self._names, **self._weights(candidates, rows)}

    def row(self, candidates: ExplainedRows, row: int, given: Mapping[str, str]) -> dict[str, Any]:
        rows, page = np.array([row]), candidates.page_of(row)
        fields = self._loader.scoring(candidates.table, page).fields
        decoded = self._decode(self._fields, fields, int(np.argmax(page == row)))
        values = [
            given.get(field.name, text) if field.is_id or field.owner == "context" else text
            for field, text in zip(self._fields, decoded, strict=True)
        ]
        return {
            "values": dict(zip(self._names, values, strict=True)),
            **self._weights(candidates, rows),
        }
