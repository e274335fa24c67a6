"""The run folder: what it holds, and how it is written and opened."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from gmtctr.data.dataset import TEST_ROWS, Dataset
from gmtctr.data.times import parse_duration
from gmtctr.errors import InputError
from gmtctr.graph.store.graph import Graph
from gmtctr.runs.fitted import FittedModel
from gmtctr.runs.manifest import FORMAT_VERSION, MANIFEST, Manifest, damaged
from gmtctr.runs.mapped import MappedFiles
from gmtctr.runs.setup import Setup
from gmtctr.runs.upgrade import open_dataset, open_graph, upgraded_config, upgraded_metrics
from gmtctr.storage import PRIVATE, access_of, fingerprint, key_of, read_json, staged, write_json
from gmtctr.storage.copying import copy_entry
from gmtctr.storage.mirror import send

METRICS, PREDICTIONS = "metrics.json", "predictions.parquet"
_CONFIG = "config.yaml"
_EVALUATIONS = "evaluations"  # added later by `evaluate`, and no part of the manifest
_LISTS = f"{_EVALUATIONS}/lists"


def write_run(
    folder: Path,
    config: dict[str, Any],
    model: FittedModel,
    data: Path,
    graph: Path | None,
    metrics: dict[str, Any],
    predictions: pa.Table | None,
    sweep: Path | None = None,
    access: int = PRIVATE,
) -> None:
    """`data` and `graph` are cache folders. A run with no test rows has no `predictions`.

    The runs in the folder `sweep` share one copy of a long log.
    """
    with staged(folder, access) as draft:
        copy_entry(data, draft / "data", sweep)
        if graph:
            copy_entry(graph, draft / "graph", sweep)
        model.save(draft)
        text = yaml.safe_dump(config, sort_keys=False, allow_unicode=True)
        (draft / _CONFIG).write_text(text, encoding="utf-8")
        write_json(draft / METRICS, metrics)
        if predictions is not None:
            pq.write_table(predictions, draft / PREDICTIONS)
        Manifest.write(draft, key_of(data))


@dataclass(frozen=True)
class Run:
    folder: Path
    _manifest: Manifest = field(compare=False, repr=False)

    @classmethod
    def open(cls, folder: Path) -> Self:
        """A run whose every file matches its checksum."""
        run = cls.skim(folder)
        run._manifest.check(folder, "")
        run._manifest.refuse_leftovers(folder)
        return run

    @classmethod
    def skim(cls, folder: Path) -> Self:
        """A run whose results are checked, but not its model or its graph: enough for a report."""
        if not (folder / MANIFEST).is_file():
            if (folder / _CONFIG).exists() and any(folder.glob("data*/dataset.json")):
                raise damaged(folder, f"{MANIFEST} is missing")
            inside = sorted(path.parent for path in folder.glob(f"[!.]*/{MANIFEST}"))
            hint = f"It is a sweep: choose one run, such as {inside[0]}." if inside else ""
            raise InputError(f"{folder} is not a finished run. {hint or 'Check the path.'}")
        manifest = Manifest.read(folder)
        description = f"{manifest.place('graph')}/graph.json"
        manifest.check(folder, (_CONFIG, METRICS, PREDICTIONS, description))
        return cls(folder, manifest)

    @property
    def access(self) -> int:
        """Who may read it, and so what is made from it."""
        return access_of(self.folder / MANIFEST)

    @property
    def data_key(self) -> str:
        """A fingerprint of the files and their description."""
        return self._manifest.data

    @cached_property
    def id(self) -> str:
        """A fingerprint of all its files, which a copy shares."""
        return fingerprint({name: file.sha256 for name, file in self._manifest.files.items()})[:12]

    @property
    def has_predictions(self) -> bool:
        return PREDICTIONS in self._manifest.files

    @cached_property
    def config(self) -> dict[str, Any]:
        """Every setting of today's, whichever release wrote the run."""
        return upgraded_config(self.written_config)

    @cached_property
    def written_config(self) -> dict[str, Any]:
        return yaml.safe_load((self.folder / _CONFIG).read_text(encoding="utf-8"))

    @cached_property
    def metrics(self) -> dict[str, Any]:
        return upgraded_metrics(read_json(self.folder / METRICS))

    @property
    def figures(self) -> dict[str, Any]:
        """The metrics, with those on the whole catalogue if the run has them."""
        return self.metrics | ({"catalogue": self.lists[1]} if self.lists else {})

    def setup(self, **changes: Any) -> Setup:
        stored = {key: self.config[key] for key in Setup.model_fields}
        try:
            Setup.parse(stored)
        except InputError as error:  # a setting, or a model, that this installation lacks
            raise InputError(
                f"{self.folder}, from gmtctr {self._manifest.gmtctr}, cannot be opened: {error}"
            ) from None
        return Setup.parse(stored | {k: value for k, value in changes.items() if value is not None})

    def mapped_files(self) -> MappedFiles:
        folder = self.folder.resolve()
        return MappedFiles(folder / name for name in self._manifest.files if name.endswith(".npy"))

    def refuse_own_file(self, path: Path) -> None:
        names = [MANIFEST, *self._manifest.files]
        if path.resolve() in [(self.folder / name).resolve() for name in names]:
            raise InputError(f"{path} is part of the run, and is never overwritten.")

    def need_test_rows(self) -> None:
        if not self.has_predictions:
            raise InputError(
                f"{self.folder} was trained on all rows, so it has no test rows. "
                "Add input=FILE, with later ones."
            )

    def predictions(self) -> pa.Table:
        self.need_test_rows()
        return pq.ParquetFile(self.folder / PREDICTIONS).read()

    def test_rows(self) -> np.ndarray:
        """The row of the log that each prediction is for."""
        name = f"{self._manifest.place('data')}/{TEST_ROWS}"
        self._manifest.check(self.folder, name)
        return pq.ParquetFile(self.folder / name).read(["#row"])[0].to_numpy()

    def store_evaluation(self, figures: dict[str, Any]) -> None:
        """Keep the figures of the test rows under another visibility or delay."""
        name = f"{figures['visibility']}_{parse_duration(figures['delay'])}us.json"
        with staged(self.folder / _EVALUATIONS / name, self.access) as draft:
            write_json(draft, {"format_version": FORMAT_VERSION, **figures})
        send(self.folder)

    def evaluations(self) -> list[dict[str, Any]]:
        """The stored evaluations. One that cannot be read counts as not made."""
        found = []
        for path in sorted((self.folder / _EVALUATIONS).glob("[!.]*.json")):
            with suppress(ValueError, KeyError, TypeError):
                stored = read_json(path)
                if stored["format_version"] <= FORMAT_VERSION:
                    found.append(stored | {k: stored[k] for k in ("visibility", "delay", "auc")})
        return found

    @property
    def blend_file(self) -> Path:
        return self.folder / _LISTS / "blend.json"

    def store_lists(self, lines: pd.DataFrame, figures: dict[str, Any]) -> None:
        """Keep the figures on the whole catalogue, with those of each request."""
        table = pa.Table.from_pandas(lines).replace_schema_metadata(
            {"figures": json.dumps(figures)}
        )
        with staged(self.folder / _LISTS / "test.parquet", self.access) as draft:
            pq.write_table(table, draft)

    @cached_property
    def lists(self) -> tuple[pd.DataFrame, dict[str, Any]] | None:
        """What `store_lists` kept, if it can be read."""
        with suppress(OSError, ValueError, KeyError, TypeError):
            table = pq.ParquetFile(self.folder / _LISTS / "test.parquet").read()
            return table.to_pandas(), json.loads(table.schema.metadata[b"figures"])
        return None

    def dataset(self) -> Dataset:
        place = self._manifest.place("data")
        self._manifest.check(self.folder, f"{place}/")
        return open_dataset(self.folder / place)

    @property
    def data_folder(self) -> Path:
        return self.folder / self._manifest.place("data")

    def relations(self) -> list[str]:
        """The names of the graph's side relations."""
        return read_json(self.folder / self._manifest.place("graph") / "graph.json")["relations"]

    def graph(self) -> Graph:
        return open_graph(self.folder / self._manifest.place("graph"))
