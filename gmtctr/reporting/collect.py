"""Finds runs and groups them by their test rows. Runs that differ only in seed are merged."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from gmtctr.data.dataset import Dataset
from gmtctr.errors import InputError
from gmtctr.experiments.settings import MACHINE
from gmtctr.inference.assessment import assess, comparable
from gmtctr.inference.judged import EvaluationRows
from gmtctr.reporting.figures import FIGURES, OF_PROBABILITIES, deciding
from gmtctr.runs.folder import Run
from gmtctr.runs.manifest import FAILED, MANIFEST
from gmtctr.settings import leaves
from gmtctr.storage import fingerprint

_INCIDENTAL = ("seed", "data.root", *(f"trainer.{key}" for key in MACHINE))
_IDENTITY = ("user", "item", "time", "label")


@dataclass(frozen=True)
class Contender:
    """One model with a run for each seed, or the column `data.baseline_score` with no runs."""

    name: str
    runs: list[Run]
    settings: dict[str, Any]  # by dotted key
    scores: list[
        np.ndarray
    ]  # of the judged rows, for each seed, as the labels should bear them out
    figures: list[dict[str, Any]]  # the test figures, for each seed
    validation: list[dict[str, Any]]  # and those of the validation rows

    def test(self, *keys: str) -> pd.Series:
        """A test figure for each seed. It is NaN where the rows do not give it."""
        return _over_seeds(self.figures, keys)

    def valid(self, figure: str) -> pd.Series:
        return _over_seeds(self.validation, [figure])

    def metric(self, *keys: str) -> pd.Series:
        return _over_seeds([run.metrics for run in self.runs], keys)


def _over_seeds(values: Sequence[Any], keys: Sequence[str]) -> pd.Series:
    for key in keys:
        values = [value.get(key) for value in values]
    return pd.Series(values, dtype=float)


@dataclass(frozen=True)
class Contest:
    """The contenders that share one set of test rows and one label, and so can be compared."""

    rows: EvaluationRows
    contenders: list[Contender]  # the best first
    metric: str  # the figure that orders them, and gives the verdicts
    datasets: dict[str, Dataset]  # by the runs' `data_key`
    target: str = ""  # the name of a further target, or empty for the label

    @classmethod
    def ranked(
        cls,
        rows: EvaluationRows,
        contenders: Sequence[Contender],
        metric: str | None,
        datasets: dict[str, Dataset],
        target: str = "",
    ) -> Self:
        name = deciding(contenders[0].figures[0], metric)
        order = sorted(contenders, key=lambda contender: -FIGURES[name].merit(contender.test(name)))
        return cls(rows, order, name, datasets, target)

    @property
    def runs(self) -> list[Run]:
        return [run for contender in self.contenders for run in contender.runs]

    @property
    def models(self) -> list[Contender]:
        """The contenders that were trained, as opposed to scores from the log."""
        return [contender for contender in self.contenders if contender.runs]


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


def contests(runs: Sequence[Run], metric: str | None = None) -> list[Contest]:
    """Runs that page or weigh the same rows differently have other figures, and so stand apart."""
    members = defaultdict(list)
    for run in runs:
        table = run.predictions().to_pandas()
        named = [key for key in ("page", "weight") if run.config["data"].get(key)]
        table = table[[column for column in (*_IDENTITY, *named) if column in table]]
        members[pd.util.hash_pandas_object(table.astype(str)).to_numpy().tobytes()].append(run)
    found = []
    for runs_of in members.values():
        datasets = {key: run.dataset() for key, run in {r.data_key: r for r in runs_of}.items()}
        contenders = _models(runs_of)
        contenders += _logged_scores(
            runs_of, datasets, [contender.name for contender in contenders]
        )
        rows = EvaluationRows.of(datasets[runs_of[0].data_key].log, runs_of[0].test_rows())
        found.append(Contest.ranked(rows, contenders, metric, datasets))
    return found


def further_contests(contest: Contest, metric: str | None) -> list[Contest]:
    """One for each further target, among the models that have it. Open windows are left out."""
    rows, members = {}, defaultdict(list)
    for model in contest.models:
        dataset, test = contest.datasets[model.runs[0].data_key], model.runs[0].test_rows()
        for number, name in enumerate(model.figures[0].get("targets", ()), start=1):
            judged = EvaluationRows.of(dataset.log, test, number)
            key, closed = (name, judged.label.tobytes()), judged.label >= 0
            rows[key] = judged.take(closed)
            renamed = replace(
                model,
                scores=[r.predictions()[f"score_{name}"].to_numpy()[closed] for r in model.runs],
                figures=[figures["targets"][name] for figures in model.figures],
                validation=[figures["targets"][name] for figures in model.validation],
            )
            members[key].append(renamed)
    found, uses = [], Counter(name for name, _ in members)
    for key, models in members.items():
        name = key[0]
        if uses[name] > 1:  # Targets of one name have other labels, for example by their windows.
            name += f" (of {', '.join(sorted(model.name for model in models))})"
        found.append(Contest.ranked(rows[key], models, metric, contest.datasets, name))
    return found


def differing(settings: Mapping[str, Any], others: Sequence[Mapping[str, Any]]) -> list[str]:
    """The keys of `settings` whose value is different in any of `others`."""
    return [key for key, value in settings.items() if any(o.get(key) != value for o in others)]


def _models(runs: Sequence[Run]) -> list[Contender]:
    """The runs as contenders, each named by its model and the settings that set it apart."""
    settings, members = {}, defaultdict[Any, dict[int, Run]](dict)
    for run in runs:
        flat = {key: value for key, value in leaves(run.config) if key not in _INCIDENTAL}
        flat["data"] = run.data_key
        key = (flat["variant"] or flat["model.name"], fingerprint(sorted(flat.items())))
        settings[key] = flat
        members[key].setdefault(run.config["seed"], run)  # A repeated seed counts once.
    contenders = []
    for key, flat in settings.items():
        namesakes = [other for (name, _), other in settings.items() if name == key[0]]
        keys = differing(flat, namesakes)
        shown = []
        for k in sorted((k for k in keys if k != "data"), key=lambda k: k != "data.name"):
            if not k.startswith("data."):
                shown.append(k)
            elif differing({k: flat[k]}, namesakes):  # Of the data's, only as many as are needed.
                shown.append(k)
                namesakes = [other for other in namesakes if other.get(k) == flat[k]]
        words = (f"{'data' if k == 'data.name' else k}={flat[k]}" for k in shown or keys)
        name = " ".join([key[0], *words])
        seeds = list(members[key].values())
        rate = flat["data.negative_rate"]
        scores = [comparable(run.predictions()["score"].to_numpy(), rate) for run in seeds]
        test, valid = ([run.metrics[part] for run in seeds] for part in ("test", "valid"))
        contenders.append(Contender(name, seeds, flat, scores, test, valid))
    return contenders


def _logged_scores(
    runs: Sequence[Run], datasets: Mapping[str, Dataset], taken: list[str]
) -> list[Contender]:
    found: list[Contender] = []
    for run in {run.data_key: run for run in runs}.values():
        if not (name := run.config["data"].get("baseline_score")):
            continue
        score, dataset = run.predictions()["baseline_score"].to_numpy(), datasets[run.data_key]
        adjusted = comparable(score, dataset.settings.negative_rate)
        if any(np.array_equal(adjusted, other.scores[0]) for other in found):
            continue
        while name in (*taken, *(other.name for other in found)):
            name += " (column)"
        figures = assess(dataset, dataset.log, run.test_rows(), score)
        if not are_probabilities(score):
            for part in (figures, *figures["slices"].values()):
                part |= dict.fromkeys(OF_PROBABILITIES)
        found.append(Contender(name, [], {}, [adjusted], [figures], []))
    return found


def are_probabilities(score: np.ndarray) -> bool:
    return bool(score.min() >= 0 and score.max() <= 1)
