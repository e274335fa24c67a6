"""Encoded fields, turned back into the user's own values."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from gmtctr.data.dataset import Dataset
from gmtctr.data.fields import PADDING, Field
from gmtctr.nn.embedding import FieldValues

RARE = "(rare or new)"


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
        self._known = {f: vocabulary(t) for f, t in self._fitted.items() if f.kind != "numeric"}

    def __call__(self, fields: Sequence[Field], values: FieldValues, row: int) -> list[str]:
        """The text of each field in one row. A counter is not in the log, so it is left empty."""
        codes = [[code] for code in values.categories[row].tolist()]
        codes += [[c for c in padded[row].tolist() if c != PADDING] for padded in values.lists]
        texts = [
            "|".join(self._known[field][code].as_py() for code in own)
            for field, own in zip(fields, codes, strict=False)
        ]
        numeric = zip(fields[len(codes) :], values.numbers[row].tolist(), strict=True)
        return texts + [self._number(field, scaled) for field, scaled in numeric]

    def _number(self, field: Field, scaled: float) -> str:
        if (scale := self._fitted.get(field)) is None:
            return ""
        number = np.interp(scaled, scale["scaled"].to_numpy(), scale["value"].to_numpy())
        text = np.format_float_positional(number, 5, fractional=False, trim="-")
        return text if scaled else f"{text} or missing"


def rounded(weights: ArrayLike) -> list[Any]:
    """The weights as nested lists, rounded to the five decimals that float32 can vouch for."""
    return np.asarray(weights).astype(float).round(5).tolist()
