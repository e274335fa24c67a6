"""Encoded fields, turned back into the user's own values."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from gmtctr.data.dataset import Dataset
from gmtctr.data.fields import PADDING, Field
from gmtctr.nn.embedding import FieldValues

RARE = "(rare or new)"
_LONGEST = 200  # characters of a title or a text
# Where `FieldValues` holds each kind of field: as the columns of one tensor, or a tensor for each.
_HOLDERS = {"categorical": "categories", "list": "lists", "numeric": "numbers", "vector": "vectors"}


def field_columns(fields: Sequence[Field], values: FieldValues) -> list[Tensor]:
    """One tensor for each field, (rows, its width)."""
    by_kind = {}
    for kind in {field.kind for field in fields}:
        held = getattr(values, _HOLDERS[kind])
        by_kind[kind] = iter(held.split(1, dim=1) if isinstance(held, Tensor) else held)
    return [next(by_kind[field.kind]) for field in fields]


def with_columns(
    fields: Sequence[Field], like: FieldValues, columns: Sequence[Tensor], rows: int
) -> FieldValues:
    """The reverse of `field_columns`."""
    changes: dict[str, Any] = {}
    for name, held in vars(like).items():
        own = [c for field, c in zip(fields, columns, strict=True) if _HOLDERS[field.kind] == name]
        is_joined = isinstance(held, Tensor)
        changes[name] = torch.cat([held.new_zeros(rows, 0), *own], 1) if is_joined else tuple(own)
    return replace(like, **changes)


def vocabulary(fitted: pa.Table) -> pa.Array:
    """The value of each code."""
    known = fitted["value"].combine_chunks()
    return pa.concat_arrays([pa.array([RARE], known.type), known])


class Decoder:
    """What a model was given for each field. Numbers beyond the training range show as its ends."""

    def __init__(self, dataset: Dataset) -> None:
        owners = [dataset.context, *(entities.encoders for entities in dataset.entities.values())]
        self._fitted: Mapping[Field, pa.Table] = {
            field: fitted for o in owners for field, fitted in zip(o.fields, o.fitted, strict=True)
        }
        self._known = {
            f: vocabulary(t) for f, t in self._fitted.items() if f.kind in ("categorical", "list")
        }

    def __call__(self, fields: Sequence[Field], values: FieldValues, row: int) -> list[str]:
        """The text of each field in one row. A counter is not in the log, so it is left empty."""
        columns = zip(fields, field_columns(fields, values), strict=True)
        return [self._text(field, column[row].tolist()) for field, column in columns]

    def _text(self, field: Field, cells: list[Any]) -> str:
        if field in self._known:
            return "|".join(self._known[field][code].as_py() for code in cells if code != PADDING)
        if field.kind == "vector":
            return ("(text)" if field.is_text else "(vector)") if any(cells) else ""
        return self._number(field, cells[0])

    def _number(self, field: Field, scaled: float) -> str:
        if (scale := self._fitted.get(field)) is None:
            return ""
        number = np.interp(scaled, scale["scaled"].to_numpy(), scale["value"].to_numpy())
        text = np.format_float_positional(number, 5, fractional=False, trim="-")
        return text if scaled else f"{text} or missing"


def one_line(text: str) -> str:
    """Without line breaks, and cut short if it is long."""
    text = " ".join(text.split())
    return text if len(text) <= _LONGEST else f"{text[: _LONGEST - 1]}…"


def rounded(weights: ArrayLike) -> list[Any]:
    """The weights as nested lists, rounded to the five decimals that float32 can vouch for."""
    return np.asarray(weights).astype(float).round(5).tolist()
