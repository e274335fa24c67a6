"""Times a whole run of the default GMT beside one of LightGBM, each from the raw files.

    python -m scripts.bench whole data=music data.root=DIR [--rounds 1]

It has a cache of its own, which keeps only the kernels from one run to the next.
"""

import argparse
import os
import shutil
import tempfile
from functools import partial
from pathlib import Path

from gmtctr.storage import cache_root
from scripts.bench.serve import command
from scripts.bench.timing import compare, seconds_of


def whole_run(model: str, overrides: list[str]) -> float:
    command("cache", "clear")
    with tempfile.TemporaryDirectory() as scratch:
        return seconds_of(command, "train", f"model={model}", *overrides, f"out={scratch}/run")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--rounds", type=int, default=1)
    options = parser.parse_args()
    both = (partial(whole_run, model, options.overrides) for model in ("gmt", "lightgbm"))
    with tempfile.TemporaryDirectory() as cache:
        if (kernels := cache_root() / "kernels").exists():
            shutil.copytree(kernels, Path(cache, "kernels"))
        os.environ["GMTCTR_CACHE"] = cache
        whole_run("gmt", [*options.overrides, "trainer.max_steps=1"])  # which compiles the rest
        compare("GMT against LightGBM, seconds", *both, options.rounds)
