import re
from pathlib import Path

import numpy as np
import pytest

from gmtctr.graph.store.huge_pages import ask_for_huge_pages
from gmtctr.memory import usable_memory
from gmtctr.storage import map_arrays


@pytest.mark.skipif(not Path("/sys/kernel/mm/transparent_hugepage").exists(), reason="Linux only")
@pytest.mark.parametrize(("megabytes", "asked"), [(1000, True), (200, False)])
def test_only_a_graph_that_fits_the_job_gets_huge_pages(tmp_path, monkeypatch, megabytes, asked):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", str(megabytes))
    monkeypatch.setattr("gmtctr.graph.store.huge_pages.usable_memory", usable_memory.__wrapped__)
    np.lib.format.open_memmap(tmp_path / "long.npy", "w+", np.uint8, (150_000_000,))
    np.save(tmp_path / "empty.npy", np.zeros((0, 2)))
    arrays = map_arrays(tmp_path)
    ask_for_huge_pages(arrays.values())
    own = Path("/proc/self/smaps").read_text().split(str(tmp_path / "long.npy"))[1]
    assert ("hg" in re.search(r"VmFlags:(.*)", own)[1].split()) == asked
