"""What content is worth for new items: ranklens, with a fifth of the films withheld until the test.

python scripts/cold_items.py DATA FOLDER [OVERRIDE ...] [--seeds 3] [--models gmt lightgbm]

DATA has ranklens as log.csv.gz and items.csv.gz. The runs stay in FOLDER, and the same command goes
on where it stopped. A withheld film gains a history during the test period, as in a live system,
so the figures are also given for the rows in which it has none yet.
"""

import argparse
import shutil
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import gmtctr
from gmtctr.metrics import auc, page_auc
from gmtctr.storage import staged

TEXT = "data.text=[title,description]"
CONTENT = {
    "none": [],
    "n-grams": [TEXT],
    "MiniLM": [TEXT, "data.text_model=sentence-transformers/all-MiniLM-L6-v2"],
}
# The preset reads genres, tags, people and numbers, which describe a new film too.
COLUMNS = {"none": ["data.items.features=[]"], "all": []}


def withhold(source: Path, folder: Path) -> None:
    """Writes the log without the withheld films' earlier rows, and with two columns that say so."""
    log = pd.read_csv(source / "log.csv.gz")
    start = log.groupby("page").time.transform("min")
    valid, test = start.quantile([0.8, 0.9], interpolation="lower")
    log["part"] = np.where(start < valid, "train", np.where(start < test, "valid", "test"))
    films = np.sort(log.item.unique())
    log["new"] = log.item.isin(np.random.default_rng(0).permutation(films)[: len(films) // 5])
    log = log[~log.new | (log.part == "test")]
    unseen = log.new & (start[log.index] <= log.groupby("item").time.transform("min"))
    with staged(folder) as draft:
        draft.mkdir()
        log.assign(new=log.new * 1, unseen=unseen * 1).to_csv(draft / "log.csv.gz", index=False)
        shutil.copyfile(source / "items.csv.gz", draft / "items.csv.gz")


def figures(run: Path) -> dict[str, float | None]:
    rows = pd.read_parquet(run / "predictions.parquet")
    rows["page"] = pd.factorize(rows.page)[0]

    def of(part: pd.DataFrame, *more: str) -> list[np.ndarray]:
        return [part[column].to_numpy() for column in ("label", "score", *more)]

    new, unseen = rows[rows.new == 1], rows[rows.unseen == 1]
    return {
        f"AUC, withheld ({len(new):,} rows)": auc(*of(new)),
        "page AUC among those": page_auc(*of(new, "page")),
        f"AUC, no history ({len(unseen):,})": auc(*of(unseen)),
        "page AUC, all films": page_auc(*of(rows, "page")),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--models", nargs="+", default=["lightgbm", "gmt"])
    parser.add_argument("--columns", nargs="+", default=[*COLUMNS], choices=COLUMNS)
    parser.add_argument("--content", nargs="+", default=[*CONTENT], choices=CONTENT)
    options = parser.parse_intermixed_args()
    if not (root := options.folder / "data").exists():
        withhold(options.data, root)
    data = "data=ranklens", f"data.root={root}", "data.split.column=part", "data.keep=[new,unseen]"
    lines, choices = [], (options.models, options.columns, options.content)
    for seed, model, columns, content in product(range(options.seeds), *choices):
        run = options.folder / f"{model}-{columns}-{content}-{seed}"
        if not (run / "predictions.parquet").exists():
            own = f"model={model}", f"seed={seed}", *COLUMNS[columns], *CONTENT[content]
            gmtctr.train(*data, *own, *options.overrides, out=run, resume=True)
        lines.append({"model": model, "other columns": columns, "text": content} | figures(run))
        print(f"{run.name} is done.", flush=True)
    means = pd.DataFrame(lines).groupby(["model", "other columns", "text"], sort=False).mean()
    print(f"Means over {options.seeds} seeds:\n{means.round(4).to_string()}")


if __name__ == "__main__":
    main()
