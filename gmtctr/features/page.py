"""How each number of a row compares with those of the other candidates on its page."""

from collections.abc import Sequence

import numpy as np

from gmtctr.compiled import kernel


def relative_names(names: Sequence[str]) -> list[str]:
    return [*(f"page.{kind}.{name}" for kind in ("rank", "gap") for name in names), "page.size"]


def relative_to_page(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Each value's rank within its page, from -1 to 1, and its distance from the page's largest.

    The last column is the page's size. Nothing depends on the order of a page's rows.
    """
    out = np.zeros((len(values), 2 * values.shape[1] + 1), np.float32)
    _compare(np.ascontiguousarray(values, np.float32), offsets, out)
    return out


@kernel
def _compare(values: np.ndarray, offsets: np.ndarray, out: np.ndarray) -> None:
    width = np.uint64(values.shape[1])  # unsigned indices let the inner loop use vector units
    for page in range(len(offsets) - 1):
        start, end = offsets[page], offsets[page + 1]
        for row in range(start, end):
            own, rank, gap = values[row], out[row], out[row, width:]
            for other in range(start, end):
                theirs = values[other]
                for c in range(width):
                    rank[c] += np.sign(own[c] - theirs[c])
                    gap[c] = min(gap[c], own[c] - theirs[c])
            for c in range(width):
                rank[c] /= end - start
            out[row, -1] = np.log(end - start) / 2
