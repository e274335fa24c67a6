"""Compile the kernels ahead, as when an image is built.

  gmtctr compile
  gmtctr compile run=RUN

  run=    also scores with this run, whose model, sampler or columns may need further kernels

It trains GMT for one step on a small simulated log, adds an event, scores and recommends. The
kernels are kept under GMTCTR_CACHE, which may be read-only from then on.
"""

import logging
import tempfile
from contextlib import ExitStack
from pathlib import Path

import gmtctr
from gmtctr.cli.arguments import exactly

_SMALL = ("model=gmt", "data=simulated", "data.simulate.rows=1000", "trainer.max_steps=1")
_EVENT = {"user_id": "u", "video_id": "v", "surface": "feed", "click": 1}


def run(arguments: list[str]) -> None:
    import pandas as pd

    from gmtctr.serving.warming import blank_request
    from gmtctr.storage import cache_root, check_writable

    folder = exactly(arguments, [], ["run"]).get("run")
    check_writable(kernels := cache_root() / "kernels")
    print("Compiling. This takes about a minute.", flush=True)
    if folder:
        with gmtctr.Predictor(folder) as predictor:
            predictor.score(blank_request(predictor.columns))
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        logging.disable(logging.INFO)  # The figures of this training mean nothing.
        stack.callback(logging.disable, logging.NOTSET)
        gmtctr.train(*_SMALL, out=(small := Path(scratch, "run")))
        last = pd.read_parquet(small / "predictions.parquet")["time"].max()
        with gmtctr.Predictor(small) as predictor:
            predictor.recommend(None)
            predictor.add_events(pd.DataFrame([_EVENT | {"time": last}]))
            predictor.score(blank_request(predictor.columns))
            predictor.recommend(_EVENT["user_id"])
    print(f"The kernels are compiled, in {kernels}.")
