"""Which rows of a relation table are the same edge."""

import numpy as np

from gmtctr.data.dataset import NOBODY
from gmtctr.io.chunks import Arrays, chunks_of
from gmtctr.io.sorting import distinct_in_order


def distinct_edges(edges: Arrays, symmetric: bool) -> Arrays:
    """Each "source", "target" and "time" once, with its largest "weight" and its first "since".

    An edge with an empty end, or with a weight of 0, joins nothing.
    """

    def joining(part: Arrays) -> Arrays:
        ends = part["source"], part["target"]
        kept = (ends[0] != NOBODY) & (ends[1] != NOBODY) & (part.get("weight", 1) > 0)
        if symmetric:
            part = part | {"source": np.minimum(*ends), "target": np.maximum(*ends)}
        if "weight" in part:
            part = part | {"lightness": -part["weight"]}
        return {name: column[kept] for name, column in part.items()}

    alike = [name for name in ("source", "target", "time") if name in edges]
    ties = ["since"] * ("since" in edges) + ["lightness"] * ("weight" in edges)
    found = distinct_in_order(map(joining, chunks_of(edges)), *alike, *ties, alike=alike)
    return {name: found[name] for name in edges}
