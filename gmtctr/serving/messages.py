"""The bodies of requests and answers, and JSON rows as a table."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, PositiveInt, WithJsonSchema

from gmtctr.data.row_columns import Columns
from gmtctr.errors import InputError
from gmtctr.io.frames import Records
from gmtctr.io.layout import check_width
from gmtctr.io.names import plain_name

SPARE_KEYS = 100  # so that a small body cannot stand for a huge table
LONGEST_VALUE = 100_000  # characters
_SCALARS = ["string", "number", "boolean", "null"]
_VALUE = {
    "anyOf": [{"type": [*_SCALARS, "object"]}, {"type": "array", "items": {"type": _SCALARS}}]
}

_Name = Annotated[str, Field(max_length=1000)]  # the limit also refuses half a surrogate pair
Row = dict[_Name, Annotated[Any, WithJsonSchema(_VALUE)]]  # the predictor checks the values
Id = str | int | FiniteFloat | None


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class Rows(_Request):
    rows: list[Row] = Field(description="Each in the log's column names.", fail_fast=True)


class Events(Rows):
    correct: bool = Field(
        False, description="Whether these versions replace what is stored, and may lower a label."
    )


class Candidates(_Request):
    user: Id = Field(description="null for an anonymous user.")
    items: list[Id | Row] = Field(
        description="IDs; or objects, each with its ID under `item` and its own context.",
        fail_fast=True,
    )
    context: Row = Field({}, description="The context columns and the time, for all the items.")
    top: PositiveInt | None = Field(None, description="How many to return; by default, all.")
    weights: dict[_Name, FiniteFloat] | None = Field(
        None, description="Order by the sum of the targets' scores, with these weights."
    )
    value: _Name | None = Field(
        None, description="Multiply that sum by the number that each item has under this key."
    )


class _Wishes(_Request):
    top: PositiveInt = Field(10, description="How many to return, at most 500.")
    context: Row = Field({}, description="The time, and any context columns that are known.")
    exclude: list[Id] = Field([], description="Items to leave out.", fail_fast=True)
    where: dict[_Name, Any] = Field(
        {}, description="For each column, the values to keep, or their `min` and `max`."
    )


class ListRequest(_Wishes):
    user: Id = Field(description="null for an anonymous user.")
    seen: bool = Field(False, description="Whether items that the user has clicked may be in it.")
    weights: dict[_Name, FiniteFloat] | None = Field(None, description="What each target is worth.")
    value: _Name | None = Field(
        None, description="A numeric column of the item table, as a factor."
    )
    explain: bool = Field(False, description="Adds each item's `source`, and `because` of which.")


class SimilarRequest(_Wishes):
    item: Id


class Entities(_Request):
    kind: _Name = Field(description="user, item, or another node type that has a table.")
    rows: list[Row] = Field(description="Each in that table's column names.", fail_fast=True)


class Scores(BaseModel):
    """A score for each row. Each further target adds its own under `score_NAME`."""

    model_config = ConfigDict(extra="allow")
    scores: list[float | None] = Field(description="Null for a line that is no impression.")


class Ranking(BaseModel):
    """Items in order, with `score_NAME` for each further target, and any `utility`."""

    model_config = ConfigDict(extra="allow")
    items: list[Id] = Field(description="The best first.")
    scores: list[float]


class Receipt(BaseModel):
    added: int
    replaced: int = Field(description="Rows that changed an earlier event or entity.")
    repeated: int = Field(description="Rows that were there already, and count once.")
    dropped: int = Field(description="Rows that data.drop leaves out, or that were withdrawn.")


class Reload(_Request):
    pass


class Reloaded(BaseModel):
    run: str = Field(description="The ID of the run that now answers.")
    previous: str = Field(description="The ID of the one that answered before.")
    note: str | None = Field(None, description="What the new run does not see, if anything.")

    def summary(self) -> str:
        return f"Reloaded: run {self.run} replaces {self.previous}. {self.note or ''}".strip()


class Health(BaseModel):
    status: str


class Refusal(BaseModel):
    detail: str = Field(description="The cause.")


def name_columns(schemas: dict[str, Any], columns: Columns) -> None:
    """Put a run's own columns into the OpenAPI description of these bodies."""

    def row(needed: Sequence[str], *others: str | None) -> dict[str, Any]:
        properties = {name: _VALUE for name in (*needed, *others) if name}
        return {"properties": properties, "required": list(needed)}

    schemas["Rows"]["properties"]["rows"]["items"] |= row(columns.scoring, columns.time)
    schemas["Events"]["properties"]["rows"]["items"] |= row(
        columns.events, columns.event_id, *columns.context, *columns.labels, *columns.outcomes
    )
    schemas["Candidates"]["properties"]["context"] |= row(columns.context, columns.time)


def check_lengths(label: str, rows: Iterable[Mapping[str, Any]], read: Collection[str]) -> None:
    """Refuses a long value in a column that is `read`, before any time goes into parsing it."""
    read = set(map(plain_name, read))

    def check(name: str, value: Any) -> None:
        if isinstance(value, dict):
            for key, inner in value.items():
                if any(column.startswith(plain_name(f"{name}.{key}")) for column in read):
                    check(f"{name}.{key}", inner)
        elif len(str(value)) > LONGEST_VALUE and plain_name(name) in read:
            raise InputError(
                f"{label}: '{name}' has over {LONGEST_VALUE:,} characters. Shorten it."
            )

    for row in rows:
        for name, value in row.items():
            if isinstance(value, list | dict) or (
                type(value) is str and len(value) > LONGEST_VALUE
            ):
                check(name, value)


def as_records(rows: Sequence[Row], required: Collection[str] | None = None) -> Records:
    """A key that a row lacks is empty there, unless it is `required`, as all are by default."""
    keys = list(dict.fromkeys(key for row in rows for key in row)) or list(required or ())
    if len(rows) * len(keys) > sum(map(len, rows)) + len(rows) * SPARE_KEYS:
        raise InputError(f"The rows have {len(keys):,} different keys. Give each row the same.")
    check_width("rows", len(keys))
    needed = set(map(plain_name, keys if required is None else required))
    needed |= {name.partition(".")[0] for name in needed - set(map(plain_name, keys))}  # nested
    for key in (key for key in keys if plain_name(key) in needed):
        if lacking := next((k for k, row in enumerate(rows, 1) if key not in row), None):
            raise InputError(f"rows, row {lacking}: no '{key}'. For no value, send null.")
    return Records(tuple(keys), [list(map(row.get, keys)) for row in rows])
