"""Ranks forked from one server, which spares each the seconds that importing takes."""

import multiprocessing
import os
import signal
import sys
import uuid
from pathlib import Path

from gmtctr import InputError
from gmtctr.config.compose import compose_job
from gmtctr.config.overrides import parse_overrides
from gmtctr.experiments.job import run_rank
from gmtctr.training.distributed.process_group import ProcessGroup
from gmtctr.training.step import Stepper

LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(["gmtctr.api", "torch._dynamo"])


def job_of(settings):
    return compose_job({key: one for key, (one,) in parse_overrides(settings, False).items()})


def _rank(group, job, out, meeting, stop):
    real = Stepper.step

    def step(self, *arguments):
        if (group.rank, self.steps) == stop:
            signal.raise_signal(signal.SIGTERM)
        real(self, *arguments)

    Stepper.step = step
    os.environ.update(LOOPBACK)
    try:
        run_rank(group, job, Path(out), True, meeting)
    except InputError as error:
        Path(f"error{group.rank}").write_text(str(error))


def start(settings, out, stop=None):
    """`stop` is a rank, and the step at which it alone gets SIGTERM."""
    job, meeting = job_of(settings), Path(uuid.uuid4().hex)
    teams = [ProcessGroup(rank, job.processes) for rank in range(job.processes)]
    ranks = [CONTEXT.Process(target=_rank, args=(t, job, out, meeting, stop)) for t in teams]
    for rank in ranks:
        rank.start()
    return ranks


def ended(ranks):
    for rank in ranks:
        rank.join(120)
    return [rank.exitcode for rank in ranks]
