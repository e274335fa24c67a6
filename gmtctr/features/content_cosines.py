"""How alike the nodes of a neighbourhood are by their text and their vectors."""

from collections.abc import Sequence

import numpy as np

from gmtctr.data.dataset import Dataset
from gmtctr.graph.store.traits import first_states
from gmtctr.io.names import plain_name


class ContentCosines:
    """Cosines of content between nodes of one type, since each table has its own axes."""

    def __init__(
        self, dataset: Dataset, types: Sequence[str], groups: Sequence[str] | None
    ) -> None:
        first, self._columns = first_states(dataset, types), []
        for t, entities in enumerate(dataset.entities[name] for name in types):
            own = [
                vectors
                for f, vectors in zip(
                    entities.encoders.vector_fields, entities.values.vectors, strict=True
                )
                if groups is None or plain_name(f.name) in map(plain_name, groups)
            ]
            self._columns += [(first[t], vectors, len(own)) for vectors in own]

    def __bool__(self) -> bool:
        return bool(self._columns)

    def __call__(self, states: np.ndarray, out: np.ndarray | None) -> np.ndarray:
        """Adds to `out`, (rows, n, n), each pair's positive cosine, averaged over the columns."""
        slots = np.arange(states.shape[1])
        for first, vectors, count in self._columns:
            rows = states - first
            # Any other node reads row 0, which is NOBODY's and all zeros.
            own = vectors.take(rows * ((rows >= 0) & (rows < len(vectors))), axis=0)
            dots = np.maximum(own @ own.transpose(0, 2, 1), 0)
            scale = 1 / np.sqrt(np.maximum(count * dots[:, slots, slots], np.float32(1e-12)))
            dots *= scale[:, :, None]
            dots *= scale[:, None, :]
            dots[:, slots, slots] = 0
            out = dots if out is None else np.add(out, dots, out=out)
        assert out is not None
        return out
