from functools import cache

import pytest

from tests.graph.worlds import RELATIONS, random_world


@pytest.fixture(scope="session")
def random_graph(tmp_path_factory):
    """A function from `random_world`'s arguments to that world, built once."""

    @cache
    def build(seed, **shape):
        folder = tmp_path_factory.mktemp("world")
        return random_world(seed, **shape).build(folder, relations=RELATIONS)

    return build
