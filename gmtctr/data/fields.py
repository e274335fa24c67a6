"""What a model is told about each of its inputs."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal["categorical", "list", "vector", "numeric"]
KINDS: tuple[Kind, ...] = ("categorical", "list", "vector", "numeric")

UNKNOWN = 0  # the code that rare and unseen values share
PADDING = -1  # fills a list up to the longest in its batch
NUMERIC_BOUND = 3**0.5  # numbers are spread evenly over ±this, which gives them variance 1


@dataclass(frozen=True)
class Field:
    name: str  # the user's own column name
    kind: Kind
    owner: str  # "context", "history", or the node type that it describes: "user", "item", ...
    size: int = 1  # the number of codes, UNKNOWN included; 1 for a number; a vector's width
    is_id: bool = False
    buckets: int | None = None  # how many its values are hashed into, if they are
    is_text: bool = False  # whether a vector was made from text


def by_kind(fields: list[Field]) -> tuple[Field, ...]:
    """The order of fields everywhere: categorical, lists, vectors, and then numeric."""
    return tuple(sorted(fields, key=lambda field: KINDS.index(field.kind)))
