"""Trains the jobs behind the tables of docs/results.md, and writes those tables.

    python -m scripts.results FOLDER DATA [TABLE ...] [--seeds 3] [--logs music] [--no-training]

DATA has a folder for each log, named as in LOGS below. The runs stay in FOLDER, so the same command
goes on where it stopped. Start it once for each core: each job is trained once, on one thread.
"""

import argparse
import re
import statistics
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import yaml
from filelock import FileLock, Timeout

import gmtctr
from gmtctr.runs.folder import Run

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "results.md"
_PLAIN = ["data=log", "data.path=log.csv.gz", "data.user=user", "data.item=item"]
_GLOBO = [*_PLAIN, "data.time=time", "data.context=[device]"]
_POSITIVES = ["data.label=null", "data.page=null", "data.query=SELECT * FROM log WHERE label = '1'"]
# The first word of a log's name is its folder.
LOGS = {name: [f"data={name}"] for name in ("music", "book", "ranklens")}
LOGS["globo"] = [*_GLOBO, "data.label=label", "data.page=page"]
LOGS |= {name: [f"data={name}"] for name in ("kuairand", "movietweetings", "ml-100k")}
HEADLINE = list(LOGS)
LOGS["kuairand targets"] = ["data=kuairand", "data.targets=[long_view,is_like]"]
LOGS["music positives"] = ["data=music", *_POSITIVES]
LOGS["globo positives"] = [*_GLOBO, *_POSITIVES]
LOGS["gowalla"] = [*_PLAIN, "data.split.column=part", "trainer.max_epochs=1"]
_ABLATIONS = yaml.safe_load((ROOT / "conf/experiment/graph.yaml").read_text("utf-8"))["variants"]


@dataclass(frozen=True)
class Cell:
    log: str
    variant: str  # a model, or an ablation of GMT
    figure: str  # the path to it in a run's metrics
    seeds: int = 3


def auc(log: str, variant: str, seeds: int = 3, part: str = "test") -> Cell:
    figure = "page_auc" if log in ("ranklens", "globo") else "auc"
    return Cell(log, variant, f"{part}.{figure}", seeds)


def lists(figure: str) -> dict[str, Cell]:
    seeds = {"music positives": 3, "globo positives": 1, "globo": 1, "gowalla": 1}
    return {log: Cell(log, "gmt", f"catalogue.{figure}", count) for log, count in seeds.items()}


_RIVALS = {"gmt": 3, "lightgbm": 3, "deepfm": 1, "popularity": 1}  # with their numbers of seeds
_BOTH = ("gmt", "lightgbm")
_ABLATED = {"music": [name for name in _ABLATIONS if name != "lightgbm"]}
_ABLATED["book"] = [name for name in _ABLATED["music"] if name != "gmt_paper"]  # an hour a seed
_ABLATED["movietweetings"] = ["gmt", "no-walks", "no-neighbours", "only-complete", "consistency"]
Table = dict[str, dict[str, Cell]]  # by line, and then by column
TABLES: dict[str, Table] = {
    "headline": {
        log: {model: auc(log, model, seeds) for model, seeds in _RIVALS.items()} for log in HEADLINE
    },
    "silence": {
        log: {model: auc(log, model, part="test_without_events") for model in _BOTH}
        for log in HEADLINE[2:]
    },
    "targets": {
        name: {model: Cell("kuairand targets", model, f"test.{figure}", 1) for model in _BOTH}
        for name, figure in {
            "is_click": "auc",
            "long_view": "targets.long_view.auc",
            "is_like": "targets.is_like.auc",
        }.items()
    },
    "ablations": {
        name: {log: auc(log, name) for log in _ABLATED if name in _ABLATED[log]}
        for name in _ABLATED["music"]
    },
    "lists": {
        "nDCG": lists("ndcg"),
        "Recall": lists("recall"),
        "Coverage": lists("coverage"),
        "Answers that reached the model": lists("proposed_recall"),
        "nDCG, in the model's own order": lists("model_alone.ndcg"),
        "nDCG of the most popular": lists("popularity.ndcg"),
    },
}


def folders(cell: Cell, home: Path) -> list[Path]:
    """A log's rivals share a folder, so that a report can compare them."""
    group = home / cell.log.replace(" ", "-") / ("rivals" if cell.variant in _BOTH else "others")
    return [group / f"{cell.variant}_seed-{seed}" for seed in range(cell.seeds)]


def complete(cell: Cell, seed: int, out: Path, data: Path) -> None:
    job = [*LOGS[cell.log], *_ABLATIONS.get(cell.variant, [f"model={cell.variant}"])]
    if not (out / "manifest.json").exists():
        root = f"data.root={data / cell.log.split()[0]}"
        gmtctr.train(*job, root, "trainer.threads=1", seed=seed, resume=True, out=out)
    if cell.figure.startswith("catalogue") and not (file := _lists_file(out)).exists():
        figures = gmtctr.evaluate(out, catalogue=True)["catalogue"]
        file.write_text(yaml.safe_dump(figures), "utf-8")


def _lists_file(run: Path) -> Path:
    return run.with_name(f"{run.name}.yaml")


def values(cell: Cell, home: Path) -> Iterator[float]:
    for run in folders(cell, home):
        if cell.figure.startswith("catalogue"):
            file = _lists_file(run)
            found = file.exists() and {"catalogue": yaml.safe_load(file.read_text("utf-8"))}
        else:
            found = (run / "manifest.json").exists() and Run.skim(run).metrics
        if found:
            yield reduce(dict.__getitem__, cell.figure.split("."), found)


def shown(cell: Cell, home: Path) -> str:
    if len(found := list(values(cell, home))) > 1:
        few = f" ({len(found)} seeds)" * (len(found) < cell.seeds)
        return f"{statistics.mean(found):.4f} ± {statistics.stdev(found):.4f}{few}"
    return f"{found[0]:.4f}" if found else "not run"


def lead(log: str, home: Path) -> str:
    """GMT's paired difference from LightGBM."""
    runs = [folders(auc(log, model), home)[0] for model in _BOTH]
    if not all((run / "manifest.json").exists() for run in runs):
        return "not run"
    metric = auc(log, "gmt").figure.removeprefix("test.")
    table = gmtctr.report(runs[0].parent, baseline="lightgbm", metric=metric).table
    line = table.set_index("model").loc["gmt"]
    return f"{line['difference']:+.4f} ({line['low']:+.4f} to {line['high']:+.4f})"


def markdown(name: str, home: Path) -> str:
    further: dict[str, Callable] = {"GMT's lead over LightGBM": lead} if name == "headline" else {}
    own = list(next(iter(TABLES[name].values())))
    columns = [*own, *further]
    lines = [["", *columns], ["---", *["--:"] * len(columns)]]
    for title, cells in TABLES[name].items():
        figures = [shown(cells[column], home) if column in cells else "" for column in own]
        lines.append([title, *figures, *(make(title, home) for make in further.values())])
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("tables", nargs="*", default=list(TABLES), help=", ".join(TABLES))
    parser.add_argument("--seeds", type=int, default=3, help="train only the first so many")
    parser.add_argument("--logs", nargs="+", default=list(LOGS), help="train only on these")
    parser.add_argument("--variants", nargs="+", help="train only these models or ablations")
    parser.add_argument("--no-training", action="store_true", help="write what is there")
    options = parser.parse_args()
    cells = [c for name in options.tables for line in TABLES[name].values() for c in line.values()]
    cells = [cell for cell in cells if cell.variant in (options.variants or [cell.variant])]
    for seed in range(0 if options.no_training else options.seeds):
        for cell in (cell for cell in cells if seed < cell.seeds and cell.log in options.logs):
            (out := folders(cell, options.folder)[seed]).parent.mkdir(parents=True, exist_ok=True)
            with suppress(Timeout), FileLock(out.with_name(f".{out.name}.taken"), timeout=0):
                complete(cell, seed, out, options.data)
    tables = {name: markdown(name, options.folder) for name in options.tables}
    page = re.sub(
        r"(<!-- table: (\w+) -->\n)(?:\|.*\n)*",
        lambda found: found[1] + tables[found[2]] if found[2] in tables else found[0],
        PAGE.read_text("utf-8"),
    )
    PAGE.write_text(page, "utf-8")


if __name__ == "__main__":
    main()
