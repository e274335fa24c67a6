"""Train every model on each data set, and write their figures into the table of docs/baselines.md.

python scripts/baselines_table.py FOLDER kuairand=DIR ml-100k=DIR [--graph-rows N]

The runs stay in FOLDER, so a second call trains only what is missing. Training rates are timed
afterwards, on one core: leave the machine idle for those few minutes.
"""

import argparse
import re
import time
from pathlib import Path

import torch
from peers import pin_to_one_core

import gmtctr
from gmtctr.config.compose import compose_job, config_names
from gmtctr.experiments.job import open_loader
from gmtctr.experiments.settings import Job
from gmtctr.models.base import NetworkSettings
from gmtctr.runs.fitted import build_model
from gmtctr.runs.folder import Run
from gmtctr.training.distributed.process_group import ProcessGroup
from gmtctr.training.feed import Feed
from gmtctr.training.step import Stepper

PAGE = Path(__file__).parents[1] / "docs" / "baselines.md"
TABLE = re.compile(r"^\| Config \| Paper \|.*?\n(?!\|)", re.MULTILINE | re.DOTALL)
WORDS = 3  # the columns that describe a model, and are kept
COLUMNS = ("AUC", "log loss", "parameters", "rows/s")
SHORTER = {"gmt_paper": 6}  # its row costs over thirty times as much as GMT's
WARM_UP, SECONDS = 3, 1.5  # steps; and for how long a model is timed


def trained(model: str, data: str, root: str, folder: Path, graph_rows: int | None) -> Run:
    job, trainer = compose_job({"model": model}), {"threads": 1}
    if graph_rows and job.reads().neighbourhood:
        trainer["max_steps"] = graph_rows // SHORTER.get(model, 1) // job.trainer.batch_size
    out = folder / data / f"{model}_seed-0"
    gmtctr.train(
        f"data={data}", model=model, data={"root": root}, trainer=trainer, resume=True, out=out
    )
    return Run.skim(out)


def rate(run: Run) -> float:
    """Of training steps, with their loading. Trees have no steps, and give their own run's."""
    job = Job.parse(run.config)
    if not isinstance(job.model, NetworkSettings):
        return run.metrics["train_rows_per_second"]
    loader = open_loader(job)[0]
    feed = Feed(loader, job.trainer, job.seed, torch.device("cpu"), ProcessGroup())
    stepper = Stepper(build_model(job.model, loader.inputs), job.trainer, feed.epoch_rows)
    rows, start = 0, time.perf_counter()
    for number, portion in enumerate(feed.portions(range(10**9))):
        stepper.step(portion.batch, portion.weight)
        rows += portion.rows
        if number < WARM_UP:
            rows, start = 0, time.perf_counter()
        elif time.perf_counter() - start > SECONDS:
            break
    return rows / (time.perf_counter() - start)


def figures(run: Run) -> list[str]:
    test, rounded = run.metrics["test"], float(f"{rate(run):.2g}")
    counts = f"{run.metrics['parameters']:,}", f"{rounded:,.0f}"
    return [f"{test['auc']:.4f}", f"{test['logloss']:.4f}", *counts]


def filled(page: str, blocks: dict[str, dict[str, list[str]]]) -> str:
    """`blocks` hold the figures of each model, by data set."""
    old = TABLE.search(page)[0]
    header, _, *rows = ([c.strip() for c in line.split("|")[1:]] for line in old.splitlines())
    titles = [title for name in blocks for title in (f"{name} {COLUMNS[0]}", *COLUMNS[1:])]
    lines = [header[:WORDS] + titles, ["---"] * WORDS + ["--:"] * len(titles)]
    for row in rows:
        own = [cell for block in blocks.values() for cell in block[row[0].strip("`")]]
        lines.append(row[:WORDS] + own)
    return page.replace(old, "".join(f"| {' | '.join(line)} |\n" for line in lines))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("data", nargs="+", metavar="PRESET=DIR")
    parser.add_argument("--graph-rows", type=int, help="at which graph models stop training")
    options = parser.parse_args()
    runs = {
        name: {
            model: trained(model, name, root, options.folder, options.graph_rows)
            for model in config_names("model")
        }
        for name, root in (text.split("=", 1) for text in options.data)
    }
    pin_to_one_core()
    blocks = {name: {m: figures(run) for m, run in own.items()} for name, own in runs.items()}
    PAGE.write_text(filled(PAGE.read_text(encoding="utf-8"), blocks), encoding="utf-8")


if __name__ == "__main__":
    main()
