"""A log small enough to work by hand, and ways to look at what is made of it."""

import shlex
from itertools import takewhile

import numpy as np
import pandas as pd

from gmtctr.config.compose import compose_job
from gmtctr.config.overrides import parse_overrides
from gmtctr.data.times import SECOND
from gmtctr.graph.recipe import GraphSettings
from gmtctr.live.snapshot import Snapshot

COLUMNS = {"user": "user", "item": "item", "time": "time", "label": "click"}
START = 1_704_067_200  # 2024-01-01, in seconds
DAY = 86_400


def ten_rows(**columns):
    """A row a day: eight to train, one to validate and one to test."""
    rows = {"user": list("ababababcd"), "item": list("xxyyxxyzzw")}
    rows |= {"time": START + DAY * np.arange(10), "click": [1, 0] * 5}
    return pd.DataFrame(rows | columns)


def day(number):
    return (START + DAY * number) * SECOND


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if not isinstance(content, pd.DataFrame):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    elif path.suffix == ".parquet":
        content.to_parquet(path)
    else:
        content.to_csv(path, index=False)


def as_typed(arguments):
    """The data settings that these arguments give in a shell."""
    given = parse_overrides(
        ["data.path=log.csv", "data.label=click", *shlex.split(arguments)], multirun=False
    )
    return compose_job({key: value for key, (value,) in given.items()}).data


def logged(dataset, role, rows=None):
    """The raw user or item of each row."""
    return dataset.entities[role].ids.take(getattr(rows or dataset.log, role)).to_pylist()


def vocabulary(encoders, name):
    position = [field.name for field in encoders.fields].index(name)
    return encoders.fitted[position]["value"].to_pylist()


def edges(dataset, name):
    relation = next(r for r in dataset.relations if r.name == name)
    ends = zip(relation.types, (relation.source, relation.target), strict=True)
    return list(zip(*(dataset.entities[t].ids.take(n).to_pylist() for t, n in ends), strict=True))


def remarks(dataset):
    """The notes on reading, which come before those of the audit."""
    notes = takewhile(lambda note: not note.startswith("Rows whose"), dataset.notes)
    return [note.split(".csv: ")[-1] for note in notes]


def stored(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.npy")}


def appended(dataset, table):
    snapshot = Snapshot(dataset, None, GraphSettings())
    return snapshot.grown(lambda live: [live.add_table(table)]).dataset
