"""Add the tiny run of the present format to tests/fixtures. Its data is simulated.

python scripts/make_fixture.py
"""

import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import pandas as pd

import gmtctr
from gmtctr.runs.manifest import FORMAT_VERSION
from gmtctr.simulation.files import simulated_files
from gmtctr.simulation.settings import SimulatorSettings

TARGET = Path(__file__).resolve().parents[1] / "tests" / "fixtures" / f"run-{FORMAT_VERSION}"
TINY = ["model.width=8", "model.hidden=[16]", "model.embedding.dim=4", "trainer.max_steps=60"]
TINY += ["trainer.batch_size=64", "trainer.averaging=0", "trainer.learning_rate=0.01"]


def make(folder: Path) -> None:
    """The run, with a journal; its test rows; and later rows, with the scores they get now."""
    log = pd.read_csv("log.csv", dtype=str)
    log[:-20].to_csv("log.csv", index=False)
    gmtctr.train(
        "data.simulate=null", "data.root=.", "data.keep=[surface]", *TINY, out=folder / "run"
    )
    events = log[-20:].assign(event_id=[f"e{number}" for number in range(20)])
    video = pd.read_csv("videos.csv", dtype=str)[:1].assign(video_id="new video")
    events.iloc[::4, events.columns.get_loc("video_id")] = "new video"
    events.iloc[::3, events.columns.get_loc("user_id")] = "new user"
    with gmtctr.Predictor(folder / "run") as predictor:
        predictor.add_entities("item", video)
        predictor.add_events(events.assign(click="0"))
        predictor.add_events(events)
        later = events[["user_id", "video_id", "surface"]]
        later.assign(expected=predictor.score(later)).to_csv(folder / "later.csv", index=False)


def main() -> None:
    if TARGET.with_suffix(".zip").exists():
        sys.exit(f"{TARGET}.zip stands for the runs that users have, and is never replaced.")
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        shutil.copytree(simulated_files(SimulatorSettings(rows=600), 0), ".", dirs_exist_ok=True)
        make(Path("fixture"))
        print(shutil.make_archive(str(TARGET), "zip", "fixture"))


if __name__ == "__main__":
    main()
