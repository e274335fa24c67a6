"""Finds runs and groups them by their test rows. Runs that differ only in seed are merged."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gmtctr.errors import InputError
from gmtctr.experiments.settings import MACHINE, Job, leaves
from gmtctr.inference.assessment import assess
from gmtctr.runs.folder import Run
from gmtctr.runs.manifest import FAILED, MANIFEST
from gmtctr.settings import defaults_of
from gmtctr.storage import fingerprint

_INCIDENTAL = ("seed", "data.root", *(f"trainer.{key}" for key in MACHINE))
_IDENTITY = ("user", "item", "time", "label")


@dataclass(frozen=True)
class Contender:
    """One model with a run for each seed, or the column `data.baseline_score` with no runs."""

    name: str
    runs: list[Run]
    settings: dict[str, Any]  # by dotted key
    scores: list[np.ndarray]  # of the test rows, for each seed
    figures: list[dict[str, Any]]  # the test figures, for each seed

    def test(self, *keys: str) -> pd.Series:
        """A test figure for each seed."""
        return _over_seeds(self.figures, keys)

    def metric(self, *keys: str) -> pd.Series:
        return _over_seeds([run.metrics for run in self.runs], keys)


def _over_seeds(values: Sequence[Any], keys: Sequence[str]) -> pd.Series:
    for key in keys:
        values = [value[key] for value in values]
    return pd.Series(values, dtype=float)


@dataclass(frozen=True)
class Contest:
    """The contenders that share one set of test rows, and so can be compared."""

    rows: pd.DataFrame  # user (where the data has one) and label
    contenders: list[Contender]  # the highest test AUC first

    @property
    def runs(self) -> list[Run]:
        return [run for contender in self.contenders for run in contender.runs]

    @property
    def models(self) -> list[Contender]:
        """The contenders that were trained, as opposed to scores from the log."""
        return [contender for contender in self.contenders if contender.runs]

    @property
    def label(self) -> np.ndarray:
        return self.rows["label"].to_numpy()


def find_runs(folder: Path) -> tuple[list[Run], dict[str, str]]:
    """The finished runs at or under `folder`, and why each failed job left no run."""
    if (folder / MANIFEST).exists():
        return [Run.skim(folder)], {}
    if not folder.is_dir():
        raise InputError(f"There is no folder {folder}.")
    runs: list[Run] = []
    failures: dict[str, str] = {}
    for path in sorted(folder.glob("[!.]*")):
        if path.is_dir():
            try:
                found, failed = find_runs(path)
            except InputError as error:
                found, failed = [], {"": str(error)}
            runs += found
            failures |= {str(Path(path.name, name)): cause for name, cause in failed.items()}
        elif path.suffix == FAILED and not (path.with_suffix("") / MANIFEST).exists():
            with suppress(FileNotFoundError):  # a running sweep deletes it as the job ends
                failures[path.stem] = path.read_text(encoding="utf-8")
    return runs, failures


def contests(runs: Sequence[Run]) -> list[Contest]:
    rows, members = {}, defaultdict(list)
    for run in runs:
        table = run.predictions().to_pandas()
        table = table[[column for column in _IDENTITY if column in table]]
        key = pd.util.hash_pandas_object(table.astype(str)).to_numpy().tobytes()
        rows[key] = table
        members[key].append(run)
    found = []
    for key, own in members.items():
        contenders = _models(own)
        contenders += _logged_scores(own, [contender.name for contender in contenders])
        contenders.sort(key=lambda contender: -np.nan_to_num(contender.test("auc").mean()))
        found.append(Contest(rows[key], contenders))
    return found


def differing(settings: Mapping[str, Any], others: Sequence[Mapping[str, Any]]) -> list[str]:
    """The keys of `settings` whose value is different in any of `others`."""
    return [key for key, value in settings.items() if any(o.get(key) != value for o in others)]


def _models(runs: Sequence[Run]) -> list[Contender]:
    """The runs as contenders, each named by its model and the settings that set it apart."""
    settings, members = {}, defaultdict[Any, dict[int, Run]](dict)
    for run in runs:
        every = [*leaves(defaults_of(Job)), *leaves(run.config)]
        flat = {key: value for key, value in every if key not in _INCIDENTAL}
        flat["data"] = run.data_key
        key = (flat["variant"] or flat["model.name"], fingerprint(flat))
        settings[key] = flat
        members[key].setdefault(run.config["seed"], run)  # A repeated seed counts once.
    contenders = []
    for key, flat in settings.items():
        namesakes = [other for (name, _), other in settings.items() if name == key[0]]
        keys = differing(flat, namesakes)
        shown = [k for k in keys if k != "data"] or keys
        name = " ".join([key[0], *(f"{k}={flat[k]}" for k in shown)])
        own = list(members[key].values())
        scores = [run.predictions()["score"].to_numpy() for run in own]
        contenders.append(Contender(name, own, flat, scores, [run.metrics["test"] for run in own]))
    return contenders


def _logged_scores(runs: Sequence[Run], taken: list[str]) -> list[Contender]:
    found: list[Contender] = []
    for run in {run.data_key: run for run in runs}.values():
        if not (name := run.config["data"].get("baseline_score")):
            continue
        score, dataset = run.predictions()["baseline_score"].to_numpy(), run.dataset()
        if any(np.array_equal(score, other.scores[0]) for other in found):
            continue
        while name in (*taken, *(other.name for other in found)):
            name += " (column)"
        figures = assess(dataset, dataset.log, run.test_rows(), score)
        if not are_probabilities(score):
            figures |= {"logloss": None, "calibration": None}
        found.append(Contender(name, [], {}, [score], [figures]))
    return found


def are_probabilities(score: np.ndarray) -> bool:
    return bool(score.min() >= 0 and score.max() <= 1)
