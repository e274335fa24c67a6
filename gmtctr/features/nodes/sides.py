"""Whether a node is on the user's side or on the item's, and whether it is a root."""

import numpy as np

from gmtctr.compiled import kernel
from gmtctr.features.block import NODE_BLOCKS, Block, Drawn, Source, Subjects, declare


@declare(NODE_BLOCKS)
def sides(source: Source) -> Block:
    return Block(_fill, side=["user_side", "item_side"], root=["root"])


@kernel
def _fill(subjects: Subjects, drawn: Drawn, out: np.ndarray, side: int, root: int) -> None:
    for k, slot in enumerate(subjects.slot):
        out[k, side + drawn.found.side[subjects.row[k], slot]], out[k, root] = 1, slot < 2
