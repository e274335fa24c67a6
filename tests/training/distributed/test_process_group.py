import os
import subprocess
import sys

import torch

from gmtctr.training.distributed.gradients import sum_dense
from gmtctr.training.distributed.process_group import ProcessGroup, joined
from tests.training.forked import CONTEXT, LOOPBACK, ended


def _exchange(rank, meeting, went_on):
    """Rank 1 says nothing until rank 0 has gone on to other work."""
    os.environ.update(LOOPBACK)
    group, weights, loss = ProcessGroup(rank, 2), torch.zeros(3), torch.tensor(0.5 + rank)
    weights.grad = torch.tensor([1.0, 2.0, 3.0]) * (1 + rank)
    with joined(group, torch.device("cpu"), meeting):
        assert rank == 0 or went_on.wait(60)
        answer = group.ask_largest(rank, 7 - rank)
        sum_dense([weights], [loss], went_on.set)
        assert (weights.grad.tolist(), loss.item(), answer()) == ([3, 6, 9], 2, [1, 7])


def test_an_early_rank_works_on_until_the_others_have_their_gradients(tmp_path):
    shared = tmp_path / "meeting", CONTEXT.Event()
    ranks = [CONTEXT.Process(target=_exchange, args=(rank, *shared)) for rank in range(2)]
    for rank in ranks:
        rank.start()
    assert ended(ranks) == [0, 0]


LEAVING = """
import sys, weakref, torch
from gmtctr.training.distributed.process_group import ProcessGroup, joined

with joined(ProcessGroup(int(sys.argv[1]), 2), torch.device("cpu"), sys.argv[2]):
    torch.optim.AdamW([torch.zeros(1)])
    group = weakref.ref(torch.distributed.group.WORLD)
    torch.distributed.barrier()
assert group() is None
"""


def test_the_connection_does_not_outlive_the_job(tmp_path):
    """Its threads would abort a rank now and then, as Python ends."""
    commands = [[sys.executable, "-c", LEAVING, rank, tmp_path / "meeting"] for rank in "01"]
    ranks = [subprocess.Popen(command, env=os.environ | LOOPBACK) for command in commands]
    assert [rank.wait(120) for rank in ranks] == [0, 0]
