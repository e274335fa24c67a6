"""What a program needs, beside an exported model, to turn raw rows into its inputs."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gmtctr.data.dataset import Dataset, EntitySet
from gmtctr.data.fields import UNKNOWN, Field
from gmtctr.io.names import by_plain_name, plain_name
from gmtctr.storage import write_json

FORMAT_VERSION = 2


def input_name(field: Field) -> str:
    return f"{field.owner}.{field.name}"


def describe_inputs(dataset: Dataset, folder: Path) -> None:
    data = dataset.settings
    owners = [*(dataset.entities[role].encoders for role in data.roots), dataset.context]
    fitted = {f: table for o in owners for f, table in zip(o.fields, o.fitted, strict=True)}
    derived = by_plain_name(data.derive)

    def read_from(column: str) -> dict[str, Any]:
        rule = derived.get(plain_name(column))
        return {"column": column, "derive": rule and rule.model_dump(exclude_none=True)}

    (folder / "encoders").mkdir()
    inputs = []
    for number, field in enumerate(dataset.fields):
        encoder, file = fitted[field], f"encoders/{number}.parquet"
        if field.kind in ("categorical", "list"):
            encoder = encoder.append_column("code", pa.array(np.arange(UNKNOWN + 1, field.size)))
        pq.write_table(encoder, folder / file)
        about: dict[str, Any] = {
            "name": input_name(field),
            "kind": field.kind,
            "owner": field.owner,
        }
        about |= read_from(field.name) | {"encoder": file}
        if field.kind == "list":
            about["separator"] = data.list_separator(field.name)
        if field.kind == "vector":
            about["width"] = field.size
        if field.is_text:
            codecs = dataset.codecs.features.get(field.owner, dataset.codecs.context)
            about["text_model"] = asdict(codecs[field.name])["model"]
        inputs.append(about)
    tables = {}
    for role, column in data.roots.items():
        pq.write_table(_encoded(dataset.entities[role]), folder / f"{role}s.parquet")
        tables[role] = read_from(column) | {"file": f"{role}s.parquet"}
    description = {"format_version": FORMAT_VERSION, "inputs": inputs, "tables": tables}
    write_json(folder / "inputs.json", description | {"outputs": data.score_columns()})


def _encoded(entities: EntitySet) -> pa.Table:
    """A row for each user or item, and one for each of its versions."""
    values, versions = entities.values, entities.versions
    lists = (pa.LargeListArray.from_arrays(r.offsets, r.codes) for r in values.lists)
    vectors = (pa.FixedSizeListArray.from_arrays(v.ravel(), v.shape[1]) for v in values.vectors)
    columns = [*values.categories.T, *lists, *vectors, *values.numbers.T]
    table = {"id": entities.ids.take(entities.owners)}
    if versions:
        table["valid_from"] = pa.concat_arrays(
            [pa.nulls(len(entities), pa.int64()), pa.array(versions.time, pa.int64())]
        )
    names = map(input_name, entities.encoders.fields)
    return pa.table(table | dict(zip(names, columns, strict=True)))
