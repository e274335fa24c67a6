import os

import numpy as np
import pytest

from gmtctr.live.room import share_in, with_room

ARRAY = np.arange(200_000, dtype=np.float32).reshape(-1, 2)
LONGER = np.r_[ARRAY, np.zeros_like(ARRAY)]


@pytest.fixture
def folder(tmp_path):
    share_in(folder := tmp_path / "shared")
    folder.mkdir()
    yield folder
    share_in(None)


def test_equal_copies_share_a_file_but_not_their_changes(folder):
    one, other = (with_room(ARRAY, len(LONGER)) for _ in "12")
    assert len(list(folder.glob("*.copy"))) == 1
    one[[0, -1]] = 7
    for copy in (other, with_room(ARRAY, len(LONGER))):
        np.testing.assert_array_equal(copy, LONGER)
    np.testing.assert_array_equal(with_room(ARRAY[::-1], len(ARRAY)), ARRAY[::-1])


def test_a_copy_outlasts_its_file_and_needs_none(folder):
    first = with_room(ARRAY, len(LONGER))
    (file,) = folder.glob("*.copy")
    os.utime(file, (0, 0))
    with_room(ARRAY + 1, len(LONGER))
    assert not file.exists()
    np.testing.assert_array_equal(first, LONGER)
    share_in(folder / "gone")
    np.testing.assert_array_equal(with_room(ARRAY, len(LONGER)), LONGER)
