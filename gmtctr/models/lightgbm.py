"""Gradient-boosted trees (Ke et al., NeurIPS 2017) on a row's fields and its as-of counters."""

import sys
from types import ModuleType
from typing import Literal

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from gmtctr.batches.batch import Batch, Inputs, Reads
from gmtctr.errors import InputError
from gmtctr.extras import needs_extra
from gmtctr.models.base import ModelSettings
from gmtctr.models.registry import register
from gmtctr.settings import Share

_LIST_VALUES = 100  # of a list field, the most frequent values each get a column
_STEPS = 2**13  # in 1, to which numbers are rounded; a power of two, so that scaling is exact


class TreeSettings(ModelSettings):
    trees: PositiveInt = 2000  # at most; validation stops it
    patience: PositiveInt = 100
    learning_rate: PositiveFloat = 0.03
    leaves: PositiveInt = 31
    min_rows_in_leaf: PositiveInt = 100
    feature_share: Share = 0.5
    category_smoothing: NonNegativeFloat = 100
    ids: bool = False  # trees overfit user and item IDs; the counters speak for them
    counters: bool = True
    rounding: bool = True  # of the numbers, so that no tree splits on their last bits
    # With pages, "lambdarank" trains the trees to order each one.
    objective: Literal["binary", "lambdarank"] = "binary"

    def reads(self) -> Reads:
        return Reads(history=self.counters)


def library() -> ModuleType:
    with needs_extra("lightgbm", "model=lightgbm"):
        import lightgbm
    if sys.platform == "darwin":
        # There PyTorch and LightGBM each load their own OpenMP, and threads of both would crash
        # the process. Unlike `num_threads`, this limit also holds for loading and saving trees.
        lightgbm.basic._LIB.LGBM_SetMaxThreads(1)
    return lightgbm


@register("lightgbm", TreeSettings)
class Trees:
    """Lays a batch out as the matrix that the trees read."""

    def __init__(self, settings: TreeSettings, inputs: Inputs) -> None:
        self.settings = settings
        categorical = [field for field in inputs.fields if field.kind == "categorical"]
        self._kept = [k for k, field in enumerate(categorical) if settings.ids or not field.is_id]
        self._list_sizes = [min(f.size, _LIST_VALUES) for f in inputs.fields if f.kind == "list"]
        self.categorical_columns = list(range(len(self._kept)))
        if len(inputs.fields) - len(categorical) + len(self._kept) == 0:
            raise InputError("model=lightgbm has only IDs to read: add model.ids=true.")

    def matrix(self, batch: Batch) -> np.ndarray:
        values = batch.fields
        lists = [
            (codes.numpy()[:, :, None] == np.arange(size)).any(axis=1)
            for codes, size in zip(values.lists, self._list_sizes, strict=True)
        ]
        floats = [part.numpy() for part in (*values.vectors, values.numbers)]
        if self.settings.rounding:
            floats = [np.rint(part * _STEPS) / _STEPS for part in floats]
        columns = [values.categories.numpy()[:, self._kept], *lists, *floats]
        return np.hstack(columns, dtype=np.float32)
