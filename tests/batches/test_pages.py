import numpy as np
import pandas as pd
import pytest

from gmtctr.batches.pages import Pages
from gmtctr.data.dataset import NOBODY, Impressions
from gmtctr.features.page import TOLERANCE, relative_to_page


def table(user, time, page=None):
    return Impressions(np.array(time), np.array(user), None, None, page=page and np.array(page))


def listed(pages):
    return sorted(rows.tolist() for rows in np.split(pages.rows, pages.offsets[1:-1]))


def test_without_a_page_column_a_named_user_at_one_time_makes_a_page():
    rows = table([1, 2, 1, NOBODY, NOBODY, 1], [5, 5, 5, 5, 5, 6])
    assert listed(Pages.of(rows, np.arange(6))) == [[0, 2], [1], [3], [4], [5]]
    rows = table([1, 2, 1, 1], [5, 5, 5, 6], page=[7, 3, 9, 7])
    assert listed(Pages.of(rows, np.arange(4))) == [[0, 3], [1], [2]]


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_batches_hold_every_row_once_and_whole_pages(size):
    page = np.random.default_rng(0).integers(20, size=100)
    batches = Pages.of(table([1] * 100, [0] * 100, list(page)), np.arange(100)).in_batches(size)
    assert sorted(np.concatenate(batches)) == list(range(100))
    assert sum(len(set(page[rows])) for rows in batches) == len(set(page))


@pytest.mark.parametrize(("tolerance", "ranks"), [(TOLERANCE, [-1, -1, 2]), (0, [-2, 0, 2])])
def test_values_that_differ_in_their_last_bit_share_a_rank(tolerance, ranks):
    values = np.array([[2], [2.0000002], [2.001]], np.float32)
    found = relative_to_page(values, np.array([0, 3]), tolerance)
    np.testing.assert_allclose(3 * found[:, 0], ranks)


def test_a_value_is_compared_with_those_of_its_own_page():
    values = pd.DataFrame(np.random.default_rng(0).integers(4, size=(9, 11)).astype(np.float32))
    by_page = values.groupby(np.repeat([0, 1, 2], [4, 1, 4]))
    size = by_page.transform("size").to_numpy()[:, None]
    rank, gap = (2 * by_page.rank() - 1) / size - 1, values - by_page.transform("max")
    found = relative_to_page(values.to_numpy(), np.array([0, 4, 5, 9]), TOLERANCE)
    np.testing.assert_allclose(found, np.c_[rank, gap, np.log(size) / 2], 0, 1e-6)
