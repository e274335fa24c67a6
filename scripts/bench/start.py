"""Times a first training, a small `predict` and a ranking of one candidate, beside any commit.

    python -m scripts.bench start [--peer 4c193d6] [--rounds 5]

Each version trains its own default GMT twice, from an empty cache. The difference is its compiling.
Both then score with the peer's run.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from scripts.bench.serve import command, release
from scripts.bench.timing import compare, seconds_of

_RANK = """
import gmtctr, statistics, timeit
with gmtctr.Predictor({run!r}) as predictor:
    times = timeit.repeat(lambda: predictor.rank("u7", ["v3"], {{"surface": "feed"}}), number=1, repeat=500)
print(1e6 * statistics.median(times))
"""  # noqa: E501


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", default="4c193d6", help="a commit")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    places = {"now": None, "peer": release(options.peer)}
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["GMTCTR_CACHE"] = f"{scratch}/cache"
        run, rows = f"{scratch}/peer-0", Path(scratch, "rows.csv")
        rows.write_text("user_id,video_id,surface\nu7,v3,feed\nu8,v4,feed\n")

        def compiling(name: str) -> float:
            job = partial(command, "train", "trainer.max_steps=1", cwd=places[name])
            first, second = (
                seconds_of(job, f"data.seed={k}", f"out={scratch}/{name}-{k}") for k in range(2)
            )
            return 1000 * (first - second)

        def predicting(name: str) -> float:
            given = f"run={run}", f"input={rows}", f"output={scratch}/{name}.csv"
            return 1000 * seconds_of(partial(command, cwd=places[name]), "predict", *given)

        def ranking(name: str) -> float:
            program = [sys.executable, "-c", _RANK.format(run=run)]
            return float(subprocess.check_output(program, cwd=places[name]))

        compare("Compiling, ms", *(partial(compiling, name) for name in places), 1)
        for title, work in {
            "predict on two rows, ms": predicting,
            "Ranking one, µs": ranking,
        }.items():
            for name in places:
                work(name)  # which may compile further kernels
            compare(title, *(partial(work, name) for name in places), options.rounds)
