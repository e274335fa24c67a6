import os
import subprocess
import sys

import torch

from gmtctr.training.distributed.gradients import Replicas
from gmtctr.training.distributed.process_group import ProcessGroup, joined
from tests.training.forked import CONTEXT, LOOPBACK, ended


def _exchange(rank, meeting, went_on):
    """Rank 1 says nothing until rank 0 has gone on to other work."""
    os.environ.update(LOOPBACK)
    group, cpu, mean = ProcessGroup(rank, 2), torch.device("cpu"), torch.tensor([4.0 * rank])
    weights, unused = (torch.nn.Parameter(torch.zeros(3)) for _ in range(2))
    with joined(group, cpu, meeting):
        replicas = Replicas([weights, unused], [mean], lambda x: weights @ x, cpu)
        assert rank == 0 or went_on.wait(60)
        answer, x = group.ask_largest(rank, 7 - rank), torch.tensor([4.0, 8.0, 12.0]) * (1 + rank)
        replicas.differentiate([x], [0.25, 0.75][rank], went_on.set)
        assert (weights.grad.tolist(), unused.grad) == ([7, 14, 21], None)
        assert (mean.item(), answer()) == (3, [1, 7])
        del replicas


def test_an_early_rank_works_on_until_the_others_have_their_gradients(tmp_path):
    shared = tmp_path / "meeting", CONTEXT.Event()
    ranks = [CONTEXT.Process(target=_exchange, args=(rank, *shared)) for rank in range(2)]
    for rank in ranks:
        rank.start()
    assert ended(ranks) == [0, 0]


LEAVING = """
import sys, weakref, torch
from gmtctr.training.distributed.gradients import Replicas
from gmtctr.training.distributed.process_group import ProcessGroup, joined

with joined(ProcessGroup(int(sys.argv[1]), 2), torch.device("cpu"), sys.argv[2]):
    torch.optim.AdamW([torch.zeros(1)])
    Replicas([], [], sum, torch.device("cpu"))
    group = weakref.ref(torch.distributed.group.WORLD)
    torch.distributed.barrier()
assert group() is None
"""


def test_the_connection_does_not_outlive_the_job(tmp_path):
    """Its threads would abort a rank now and then, as Python ends."""
    commands = [[sys.executable, "-c", LEAVING, rank, tmp_path / "meeting"] for rank in "01"]
    ranks = [subprocess.Popen(command, env=os.environ | LOOPBACK) for command in commands]
    assert [rank.wait(120) for rank in ranks] == [0, 0]
