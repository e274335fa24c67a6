"""Train every model on each data set, and write their figures into the table of docs/baselines.md.

python scripts/baselines_table.py FOLDER kuairand=DIR ml-100k=DIR [--graph-rows N]

The runs stay in FOLDER, so a second call trains only what is missing.
"""

import argparse
import re
from pathlib import Path

import gmtctr
from gmtctr.config.compose import compose_job, config_names
from gmtctr.runs.folder import Run

PAGE = Path(__file__).parents[1] / "docs" / "baselines.md"
TABLE = re.compile(r"^\| Config \| Paper \|.*?\n(?!\|)", re.MULTILINE | re.DOTALL)
WORDS = 3  # the columns that describe a model, and are kept
COLUMNS = ("AUC", "log loss", "parameters")
BASIC = ("features.blocks=[tally,window]", "head.base_rate=false", "head.calibrate=false")
# Graph models are compared at a constant rate, since they may stop after a given number of rows.
GRAPH_TRAINER = {"batch_size": 256, "learning_rate": 2e-3, "warmup_steps": 0}
GRAPH_TRAINER |= {"min_page_gain": 0, "rate_decay": 1, "patience": 2}


def trained(model: str, data: str, root: str, folder: Path, graph_rows: int | None) -> Run:
    overrides, trainer = list(BASIC), {"threads": 1}
    if compose_job({"model": model}).reads().neighbourhood:
        overrides.append("model.layers=2")
        trainer |= GRAPH_TRAINER
        if graph_rows:
            trainer["max_steps"] = graph_rows // trainer["batch_size"]
    out = folder / data / f"{model}_seed-0"
    gmtctr.train(
        f"data={data}",
        *overrides,
        model=model,
        data={"root": root},
        trainer=trainer,
        resume=True,
        out=out,
    )
    return Run.skim(out)


def figures(run: Run) -> list[str]:
    test = run.metrics["test"]
    return [f"{test['auc']:.4f}", f"{test['logloss']:.4f}", f"{run.metrics['parameters']:,}"]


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
    page = PAGE.read_text(encoding="utf-8")
    listed = [model for model in config_names("model") if f"| `{model}` |" in TABLE.search(page)[0]]
    runs = {
        name: {
            model: trained(model, name, root, options.folder, options.graph_rows)
            for model in listed
        }
        for name, root in (text.split("=", 1) for text in options.data)
    }
    blocks = {name: {m: figures(run) for m, run in own.items()} for name, own in runs.items()}
    PAGE.write_text(filled(page, blocks), encoding="utf-8")


if __name__ == "__main__":
    main()
