"""How many hops a node is from each root, and which kind of edge joins it to each."""

import numpy as np

from gmtctr.compiled import kernel
from gmtctr.features.block import NODE_BLOCKS, Block, Drawn, Source, Subjects, declare
from gmtctr.graph.sampling.neighbourhood import NOT_DRAWN
from gmtctr.graph.store.edges import CLICK, link_of


@declare(NODE_BLOCKS)
def roles(source: Source) -> Block:
    links = range(CLICK, link_of(len(source.graph.relations)) + 1)
    names = ["drawn", "nearness", *(f"link{link}" for link in links)]
    return Block(_fill, user=[f"user.{n}" for n in names], item=[f"item.{n}" for n in names])


@kernel
def _fill(subjects: Subjects, drawn: Drawn, out: np.ndarray, user: int, item: int) -> None:
    for k, row in enumerate(subjects.row):
        for root, first in enumerate((user, item)):
            hop = drawn.found.hop[row, subjects.slot[k], root]
            out[k, first], out[k, first + 1] = hop != NOT_DRAWN, 1 / hop if hop > 0 else 0
            link = drawn.found.link[row, subjects.slot[k], root]
            if link >= CLICK:
                out[k, first + 2 + link - CLICK] = 1
