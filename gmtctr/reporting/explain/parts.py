"""The inputs of a model, numbered, and grouped into the parts that a score is split into."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from torch import Tensor

from gmtctr.batches.batch import Batch
from gmtctr.batches.loader import Loader
from gmtctr.data.fields import NUMERIC_BOUND, Field
from gmtctr.features.node_features import NODE_FEATURES, NodeFeatures
from gmtctr.reporting.explain.counters import Counter, counters_of, in_units
from gmtctr.reporting.explain.values import Decoder, field_columns
from gmtctr.reporting.explain.wording import column_label, node_block_label, row_block_label


@dataclass(frozen=True)
class ScorePart:
    """A line of an explanation: a column, a feature block, or something that has no fields."""

    kind: str  # "column", "block", "node_block" or "other"
    owner: str
    name: str
    label: str
    inputs: list[int] = field(default_factory=list, compare=False)


class Parts:
    """An input is a field, a counter, a node block, the neighbours, the clicks or the page.

    The attributes give the number of the input behind each piece of a batch, or None.
    """

    def __init__(self, loader: Loader, reads_page: bool) -> None:
        inputs, reads, self._decode = loader.inputs, loader.reads, Decoder(loader.dataset)
        self._inputs, self._parts = inputs, dict[ScorePart, ScorePart]()
        self._dataset, self.size = loader.dataset, 0
        self.counter_of: dict[int, Counter] = {}

        counters = iter(counters_of(loader))
        self.root_fields = [list(map(self._column, of_type)) for of_type in inputs.node_fields[:2]]
        self.item_fields = list(map(self._column, inputs.item_fields))
        self.fields = [
            self._counter(next(counters)) if f.owner == "history" else self._column(f)
            for f in inputs.fields
        ]
        self.counters = list(map(self._counter, counters))
        self.clicks = self.neighbours = self.page = None
        self.node_blocks: list[tuple[int, int]] = []  # each one's input, and its number of columns
        if reads.sequence:
            self.clicks = self.add(ScorePart("other", "user", "clicks", "The user's latest clicks"))
        if reads.neighbourhood and loader.view:
            label = "Which neighbours the user and the item have"
            self.neighbours = self.add(ScorePart("other", "neighbours", "neighbours", label))
            for name in dict.fromkeys([*NODE_FEATURES, *reads.node_features]):
                wanted = [name] if name in reads.node_features else []
                if width := len(NodeFeatures(loader.dataset, loader.view.graph, wanted).names):
                    part = ScorePart("node_block", "neighbours", name, node_block_label(name))
                    self.node_blocks.append((self.add(part), width))
        if reads_page:
            self.page = self.add(ScorePart("other", "page", "page", "The other items on the page"))

    @property
    def all(self) -> list[ScorePart]:
        return list(self._parts)

    def add(self, part: ScorePart) -> int:
        """Give `part` one more input, and return the number of that input."""
        self._parts.setdefault(part, part).inputs.append(self.size)
        self.size += 1
        return self.size - 1

    def totals(self, effects: np.ndarray) -> np.ndarray:
        """(..., inputs, targets) -> (..., parts, targets)"""
        return np.stack([effects[..., part.inputs, :].sum(-2) for part in self._parts], axis=-2)

    def values(self, batch: Batch, given: Mapping[str, str]) -> dict[int, str]:
        """By input, what the batch's first row has, as text. `given` has the row's own spelling."""
        inputs = self._inputs
        held = [(inputs.fields, self.fields, batch.fields, 0)]
        if batch.sequences:
            held.append((inputs.item_fields, self.item_fields, batch.sequences.items, 0))
        if batch.neighbourhoods:
            roots = zip(
                inputs.node_fields, self.root_fields, batch.neighbourhoods.types, strict=False
            )
            held += [
                (f, numbers_of, nodes.values, int(nodes.roots[0])) for f, numbers_of, nodes in roots
            ]
        texts, scaled = {}, {}
        for fields, numbers, values, row in held:
            decoded, columns = self._decode(fields, values, row), field_columns(fields, values)
            for f, number, text, column in zip(fields, numbers, decoded, columns, strict=True):
                if f.owner == "history":  # the loader has bounded it with tanh
                    bounded = np.clip(float(column[row]) / NUMERIC_BOUND, -1 + 1e-7, 1 - 1e-7)
                    scaled[number] = 2 * float(np.arctanh(bounded))
                else:
                    texts[number] = (
                        given.get(f.name, text) if f.is_id or f.owner == "context" else text
                    )
        if batch.counters is not None:
            scaled |= dict(zip(self.counters, batch.counters[0].tolist(), strict=True))
        if batch.sequences and self.clicks is not None:
            texts[self.clicks] = _several(batch.sequences.steps[0] >= 0, "click")
        if batch.neighbourhoods and self.neighbours is not None:
            texts[self.neighbours] = _several((batch.neighbourhoods.row == 0)[2:], "neighbour")
        counters = [self.counter_of[number] for number in scaled]
        return texts | dict(zip(scaled, in_units(counters, [*scaled.values()]), strict=True))

    def _column(self, column: Field) -> int:
        return self.add(ScorePart("column", column.owner, column.name, column_label(column)))

    def _counter(self, counter: Counter) -> int:
        label = row_block_label(self._dataset, counter.block, counter.role)
        number = self.add(ScorePart("block", counter.role, counter.block, label))
        self.counter_of[number] = counter
        return number


def _several(present: Tensor, noun: str) -> str:
    count = int(present.sum())
    return f"{count} {noun}{'s' * (count != 1)}"
