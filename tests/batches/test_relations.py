import numpy as np
import pytest

from gmtctr.batches.batch import Reads
from gmtctr.graph.store.edges import SELF
from tests.batches.snapshot import loader_of
from tests.graph.worlds import RELATIONS, random_world


@pytest.mark.parametrize("non_clicks", [True, False])
def test_the_declared_relations_are_those_that_occur(tmp_path, non_clicks):
    built = random_world(3).build(tmp_path, relations=RELATIONS, non_clicks=non_clicks)
    loader = loader_of(built, Reads(neighbourhood=True))
    log = built.dataset.log
    found = loader.scoring(log, np.arange(len(log))).neighbourhoods
    kind = np.repeat(np.arange(len(found.types)), [len(t.index) for t in found.types])[found.place]
    row, i, j = np.nonzero(found.links.numpy() > SELF)
    first = found.offsets.numpy()[row]
    seen = zip(kind[first + i], found.links.numpy()[row, i, j], kind[first + j], strict=True)
    assert set(seen) == set(loader.inputs.relations)
