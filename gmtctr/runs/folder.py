"""The run folder: what it holds, and how it is written and opened."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from gmtctr.data.dataset import Dataset
from gmtctr.data.prepare import TEST_ROWS
from gmtctr.data.times import parse_duration
from gmtctr.errors import InputError
from gmtctr.graph.graph import Graph
from gmtctr.runs.scorers import Scorer
from gmtctr.runs.setup import Setup
from gmtctr.storage import link_tree, read_json, staged, write_json

FORMAT_VERSION = 1
MANIFEST, METRICS, PREDICTIONS = "manifest.json", "metrics.json", "predictions.parquet"
FAILED = ".failed"  # ends the name of the file that a sweep's job leaves in place of its folder
_CONFIG = "config.yaml"
_EVALUATIONS = "evaluations"  # added later by `evaluate`, and no part of the manifest


def write_run(
    folder: Path,
    config: dict[str, Any],
    scorer: Scorer,
    data: Path,
    graph: Path | None,
    metrics: dict[str, Any],
    predictions: pa.Table,
) -> None:
    """`data` and `graph` are cache folders."""
    with staged(folder) as draft:
        link_tree(data, draft / "data")
        if graph:
            link_tree(graph, draft / "graph")
        scorer.save(draft)
        text = yaml.safe_dump(config, sort_keys=False, allow_unicode=True)
        (draft / _CONFIG).write_text(text, encoding="utf-8")
        write_json(draft / METRICS, metrics)
        pq.write_table(predictions, draft / PREDICTIONS)
        files = sorted(path for path in draft.rglob("*") if path.is_file())
        sizes = {path.relative_to(draft).as_posix(): path.stat().st_size for path in files}
        manifest = {"format_version": FORMAT_VERSION, "data": data.name, "files": sizes}
        write_json(draft / MANIFEST, manifest)


@dataclass(frozen=True)
class Run:
    folder: Path
    data_key: str  # a fingerprint of the files and their description

    @classmethod
    def open(cls, folder: Path) -> Self:
        if not (folder / MANIFEST).is_file():
            inside = sorted(path.parent for path in folder.glob(f"[!.]*/{MANIFEST}"))
            hint = f"It is a sweep: choose one run, such as {inside[0]}." if inside else ""
            raise InputError(f"{folder} is not a finished run. {hint or 'Check the path.'}")
        try:
            manifest = read_json(folder / MANIFEST)
            version = manifest["format_version"]
            if version > FORMAT_VERSION:
                raise InputError(f"{folder} has format {version}, which needs a newer gmtctr.")
            for name, size in manifest["files"].items():
                if not (folder / name).is_file() or (folder / name).stat().st_size != size:
                    raise InputError(f"{folder} is damaged: {name} is missing or has changed.")
            return cls(folder, manifest["data"])
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{folder} is damaged: {MANIFEST} cannot be read.") from None

    @cached_property
    def config(self) -> dict[str, Any]:
        return yaml.safe_load((self.folder / _CONFIG).read_text(encoding="utf-8"))

    @cached_property
    def metrics(self) -> dict[str, Any]:
        return read_json(self.folder / METRICS)

    def setup(self, **changes: Any) -> Setup:
        stored = {key: self.config[key] for key in Setup.model_fields if key in self.config}
        return Setup.parse(stored | {k: value for k, value in changes.items() if value is not None})

    def refuse_own_file(self, path: Path) -> None:
        names = [MANIFEST, *read_json(self.folder / MANIFEST)["files"]]
        if path.resolve() in [(self.folder / name).resolve() for name in names]:
            raise InputError(f"{path} is part of the run, and is never overwritten.")

    def predictions(self) -> pa.Table:
        return pq.ParquetFile(self.folder / PREDICTIONS).read()

    def test_rows(self) -> np.ndarray:
        """The row of the log that each prediction is for."""
        return pq.ParquetFile(self.folder / "data" / TEST_ROWS).read(["#row"])[0].to_numpy()

    def store_evaluation(self, figures: dict[str, Any]) -> None:
        """Keep the figures of the test rows under another visibility or delay."""
        name = f"{figures['visibility']}_{parse_duration(figures['delay'])}us.json"
        with staged(self.folder / _EVALUATIONS / name) as draft:
            write_json(draft, {"format_version": FORMAT_VERSION, **figures})

    def evaluations(self) -> list[dict[str, Any]]:
        """Those that are stored. One that cannot be read counts as not made."""
        found = []
        for path in sorted((self.folder / _EVALUATIONS).glob("[!.]*.json")):
            with suppress(ValueError, KeyError, TypeError):
                stored = read_json(path)
                if stored["format_version"] == FORMAT_VERSION:
                    found.append({key: stored[key] for key in ("visibility", "delay", "auc")})
        return found

    def dataset(self) -> Dataset:
        return Dataset.load(self.folder / "data")

    def relations(self) -> list[str]:
        """Those of the graph, besides the log."""
        return read_json(self.folder / "graph" / "graph.json")["relations"]

    def graph(self) -> Graph:
        return Graph.load(self.folder / "graph")
