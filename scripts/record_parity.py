"""Record the batches, losses and scores that tests/test_release_parity.py compares with.

The stored record comes from release 9fe4eb0. Its data is simulated.

python -m scripts.record_parity
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from gmtctr.config.compose import compose_job
from gmtctr.simulation.settings import SimulatorSettings
from gmtctr.simulation.videos import simulate
from tests.test_release_parity import MODELS, RECORD, observe

SHARED = {
    "data.simulate": None,
    "data.root": ".",
    "data.context": ["surface", "position", "topics"],
    "trainer.threads": 1,
    "trainer.device": "cpu",
}
# Few steps, so that the rounding of different CPUs has no time to grow.
NETWORK = {"trainer.max_steps": 12, "trainer.learning_rate": 0.005}
TREES = {"model.trees": 20, "model.learning_rate": 0.1, "model.leaves": 7}


def write_log(folder: Path) -> None:
    """The simulator's files, with a number and a list added to the log's context."""
    simulate(SimulatorSettings(rows=1500), 0, folder)
    log, random = pd.read_csv(folder / "log.csv", dtype=str), np.random.default_rng(0)
    log["position"] = random.gamma(2, 3, len(log)).round(1)
    log.loc[::17, "position"] = np.nan
    sizes = random.integers(4, size=len(log))
    log["topics"] = ["|".join(random.choice(list("abcdef"), n, replace=False)) for n in sizes]
    log.to_csv(folder / "log.csv", index=False)


def main() -> None:
    if RECORD.exists():
        sys.exit(f"{RECORD} stands for what a release did, and is never replaced.")
    with tempfile.TemporaryDirectory() as scratch:
        record = Path(scratch, "record")
        record.mkdir()
        write_log(record)
        for model in MODELS:
            own = TREES if model == "lightgbm" else NETWORK
            config = compose_job({"model": model} | SHARED | own).model_dump(mode="json")
            arrays = observe(config, shutil.copytree(record, Path(scratch, model)))
            (record / f"{model}.json").write_text(json.dumps(config, indent=1))
            np.savez(record / f"{model}.npz", **arrays)
        print(shutil.make_archive(str(RECORD.with_suffix("")), "zip", record))


if __name__ == "__main__":
    main()
