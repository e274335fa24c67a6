"""One rank of a job that `run_processes` has started."""

import logging
import os
import signal
import sys
import threading
from importlib import import_module
from pathlib import Path

from filelock import FileLock


def _end_with_parent(folder: Path) -> None:
    FileLock(folder / "parent.lock").acquire(poll_interval=0.2)
    os._exit(1)


def main(folder: Path, rank: int) -> int:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent passes it on, as SIGTERM
    threading.Thread(target=_end_with_parent, args=[folder], daemon=True).start()

    # These take seconds, during which the above must hold already.
    import torch

    from gmtctr.errors import InputError
    from gmtctr.experiments.job import Job, run_rank
    from gmtctr.experiments.processes import Order, describe
    from gmtctr.io.lakes import pinned
    from gmtctr.quota import usable_cores
    from gmtctr.storage import read_json, write_json
    from gmtctr.training.distributed.process_group import ProcessGroup

    order = Order(**read_json(folder / "order.json"))
    logging.getLogger("gmtctr").setLevel(order.level)
    if handler := logging.lastResort:  # it writes through a progress bar, where one is shown
        name = f"{Path(order.out).name}: ".replace("%", "%%") * (order.jobs > 1)
        handler.setLevel(order.level)
        handler.setFormatter(logging.Formatter(f"{name}%(message)s"))
    group = ProcessGroup(rank, order.size, rank, order.size * order.jobs, order.number)
    threads = order.threads or max(torch.get_num_threads() // order.size, 1)
    torch.set_num_threads(min(threads, usable_cores(group.neighbours)))
    try:
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # drafts are cleaned up
        import_module(order.module)
        with pinned(order.versions):
            run_rank(group, Job.parse(order.job), Path(order.out), order.resume, folder / "meeting")
    except (InputError, OSError) as error:
        write_json(folder / f"{rank}.json", describe(error))
        return 1
    except KeyboardInterrupt:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)
    return 0


if __name__ == "__main__":
    raise SystemExit(main(Path(sys.argv[1]), int(sys.argv[2])))
