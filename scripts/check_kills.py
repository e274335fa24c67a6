"""Kill training with SIGKILL at random moments, resume it, and compare it with an unbroken run.

python scripts/check_kills.py [model=fnn trainer.processes=2 ...] [--kills 20] [--seed 0]
"""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from gmtctr.runs.folder import Run
from gmtctr.training.checkpoint import read_checkpoint
from gmtctr.training.workspace import Workspace

DEFAULTS = ["data.simulate.rows=20000", "trainer.max_epochs=5", "trainer.threads=1"]
OFTEN = "trainer.checkpoint_seconds=0"  # so that many kills fall in the writing of one


def train(overrides: list[str], out: Path, kill_after: float | None = None) -> float | None:
    """The seconds from the job's first word to its last file, or None if it was killed."""
    command = [sys.executable, "-m", "gmtctr", "train", *overrides, "resume=true", f"out={out}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        assert process.stdout
        said, started = process.stdout.readline(), time.time()
        with suppress(subprocess.TimeoutExpired):
            process.wait(kill_after)
        killed = process.poll() is None
        process.kill()
        said += process.stdout.read()  # which ends when the last rank has
    if killed:
        return None
    if process.returncode:
        sys.exit(f"Training has failed:\n{said.decode()}")
    return out.stat().st_mtime - started


def state(workspace: Workspace) -> str:
    """Reads whatever a kill has left, which raises an error if it is damaged."""
    if workspace.finished:
        Run.open(workspace.out)
        return "a finished run"
    if workspace.checkpoint.exists():
        checkpoint = read_checkpoint(workspace.checkpoint)
        stage = len(checkpoint.record["progress"]["earlier"]) + 1
        return f"stage {stage}, step {checkpoint.tensors['stepper/steps']}"
    return "no checkpoint"


def result(out: Path) -> tuple[object, ...]:
    run = Run.open(out)
    files = sorted(path.name for path in out.iterdir())
    return (
        (out / "weights.safetensors").read_bytes(),
        run.metrics["curve"],
        run.predictions(),
        files,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    own_data = any(word.startswith(("data=", "data.path=")) for word in options.overrides)
    overrides = [*DEFAULTS[own_data:], OFTEN, *options.overrides]
    moments, kills, runs, resumed = random.Random(options.seed), 0, 0, 0
    with tempfile.TemporaryDirectory() as folder:
        whole = train(overrides, Path(folder, "unbroken"))
        assert whole
        while kills < options.kills:
            runs += 1
            workspace = Workspace(Path(folder, str(runs)))
            while kills < options.kills:
                if train(overrides, workspace.out, moments.uniform(0, whole / 2)) is not None:
                    break
                kills += 1
                resumed += workspace.checkpoint.exists()
                print(f"kill {kills} left {state(workspace)}", flush=True)
            else:
                train(overrides, workspace.out)
            if result(workspace.out) != result(Path(folder, "unbroken")):
                sys.exit("A resumed run differs from the unbroken one.")
    if not resumed:
        sys.exit("No kill left a checkpoint, so nothing was resumed. Give a longer job.")
    print(f"{kills} kills of {runs} runs: each ended with the unbroken run's weights and scores.")


if __name__ == "__main__":
    main()
