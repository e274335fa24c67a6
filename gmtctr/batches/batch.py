"""What a model asks for, and what it is given."""

from dataclasses import dataclass

from torch import Tensor

from gmtctr.data.fields import Field
from gmtctr.nn.embedding import FieldValues


@dataclass(frozen=True)
class Inputs:
    """The shape of a data set's batches, from which a model sizes itself."""

    fields: tuple[Field, ...]  # of a row: its user's, its item's and its context


@dataclass(frozen=True)
class Batch:
    fields: FieldValues
    label: Tensor | None = None  # (rows,); absent when scoring
