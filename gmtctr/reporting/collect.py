"""Finds runs, and groups them: by test rows, then into contenders that differ only in seed."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from gmtctr.errors import InputError
from gmtctr.runs.folder import FAILED, MANIFEST, Run
from gmtctr.storage import fingerprint

_INCIDENTAL = ("seed", "trainer.threads", "trainer.device", "data.root")


@dataclass(frozen=True)
class Contest:
    """Runs on the same test rows."""

    rows: pd.DataFrame  # user (where the data has one) and label
    contenders: dict[str, list[Run]]


def find_runs(folder: Path) -> tuple[list[Run], dict[str, str]]:
    """The finished runs at or under `folder`, and the cause for each job that has none."""
    if (folder / MANIFEST).exists():
        return [Run.open(folder)], {}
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
        elif path.suffix == FAILED and not path.with_suffix("").is_dir():
            failures[path.stem] = path.read_text(encoding="utf-8")
    return runs, failures


def contests(runs: Sequence[Run]) -> list[Contest]:
    rows, members = {}, defaultdict(list)
    for run in runs:
        table = run.predictions().to_pandas()
        table = table[[column for column in ("user", "item", "time", "label") if column in table]]
        key = pd.util.hash_pandas_object(table.astype(str)).to_numpy().tobytes()
        rows[key] = table
        members[key].append(run)
    return [Contest(rows[key], _contenders(members[key])) for key in rows]


def _flat(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in config.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{key}.")
        elif prefix + key not in _INCIDENTAL:
            yield prefix + key, value


def _contenders(runs: Sequence[Run]) -> dict[str, list[Run]]:
    """Each is named by its model, and by the settings that tell it from others of that model."""
    settings, members = {}, defaultdict(list)
    for run in runs:
        flat = dict(_flat(run.config)) | {"data": run.data_key}
        key = (flat["variant"] or flat["model.name"], fingerprint(flat))
        settings[key] = flat
        members[key].append(run)
    contenders = {}
    for key, flat in settings.items():
        namesakes = [other for (name, _), other in settings.items() if name == key[0]]
        differing = [k for k in flat if any(other.get(k) != flat[k] for other in namesakes)]
        told = [k for k in differing if k != "data"] or differing
        contenders[" ".join([key[0], *(f"{k}={flat[k]}" for k in told)])] = members[key]
    return contenders
