"""Time training beside busy programs, and filling batches with two threads against one.

python -m scripts.bench threads data=kuairand data.root=DIR [model=gmt] [--steps 100] [--rounds 3]

There are as many busy programs as cores. Beside them, the default threads should train at 0.7 of
the rate of `trainer.threads=1` or more. Two loader threads should fill 1.8 times as many rows.
"""

import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial

import torch

from gmtctr.batches.loader import Loader
from gmtctr.batches.pool import LoaderPool
from gmtctr.experiments.job import Job, open_loader
from gmtctr.quota import usable_cores
from gmtctr.training.distributed.process_group import ProcessGroup
from gmtctr.training.feeding.feed import BatchFeed
from scripts.bench.timing import compare, job_of, job_parser, training_rate

WARM_UP = 8  # batches, during which each thread makes its loader


@contextmanager
def busy_programs(count: int) -> Iterator[None]:
    with ExitStack() as stack:
        for _ in range(count):
            program = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while 1: pass"]))
            stack.callback(program.kill)
        yield


def filling_rate(job: Job, loader: Loader, threads: int, steps: int) -> float:
    with closing(LoaderPool(loader, threads)) as pool:
        feed = BatchFeed(pool, job.trainer, job.seed, torch.device("cpu"), ProcessGroup())
        list(feed.batches(range(WARM_UP)))
        start = time.perf_counter()
        rows = sum(batch.rows for batch in feed.batches(range(WARM_UP, WARM_UP + steps)))
        return rows / (time.perf_counter() - start)


def main() -> None:
    parser = job_parser(__doc__)
    options = parser.parse_args()
    if min(usable_cores(), torch.get_num_threads()) < 2:
        parser.error("this needs two cores, and OMP_NUM_THREADS must allow two threads")
    job = job_of(options.overrides)
    if job.reads().graph:
        loader = open_loader(job)[0]
        two, one = (partial(filling_rate, job, loader, n, options.steps) for n in (2, 1))
        compare("Filling, two threads against one, rows/s", two, one, options.rounds)
    default = partial(training_rate, options.overrides, options.steps)
    single = partial(training_rate, [*options.overrides, "trainer.threads=1"], options.steps)
    with busy_programs(usable_cores()):
        compare("Busy machine, default threads against one", default, single, options.rounds)
