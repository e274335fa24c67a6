"""How each number of a row compares with those of the other candidates on its page."""

from collections.abc import Sequence

import numpy as np

from gmtctr.compiled import kernel

TOLERANCE = 1e-5  # far above float32's rounding of a counter, and far below what a model can tell


def relative_names(names: Sequence[str]) -> list[str]:
    return [*(f"page.{kind}.{name}" for kind in ("rank", "gap") for name in names), "page.size"]


def relative_to_page(values: np.ndarray, offsets: np.ndarray, tolerance: float) -> np.ndarray:
    """Each value's rank within its page, from -1 to 1, and its distance from the page's largest.

    Values within `tolerance` share a rank. The last column is the page's size. Nothing
    depends on the order of a page's rows.
    """
    out = np.zeros((len(values), 2 * values.shape[1] + 1), np.float32)
    _compare(np.ascontiguousarray(values, np.float32), offsets, np.float32(tolerance), out)
    return out


@kernel
def _compare(
    values: np.ndarray, offsets: np.ndarray, tolerance: np.float32, out: np.ndarray
) -> None:
    width = np.uint64(values.shape[1])  # unsigned indices let the inner loop use vector units
    for page in range(len(offsets) - 1):
        start, end = offsets[page], offsets[page + 1]
        for row in range(start, end):
            of_row, rank, gap = values[row], out[row], out[row, width:]
            for other in range(start, end):
                theirs = values[other]
                for c in range(width):
                    lead = of_row[c] - theirs[c]
                    rank[c] += np.float32(lead > tolerance) - np.float32(lead < -tolerance)
                    gap[c] = min(gap[c], lead)
            for c in range(width):
                rank[c] /= end - start
            out[row, -1] = np.log(end - start) / 2
