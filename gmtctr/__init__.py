"""Neighbourhood-aware click-through-rate prediction.

These names are the public API. They are imported on first use, so that `--help` is quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gmtctr.errors import InputError

if TYPE_CHECKING:
    from gmtctr.api import (
        Predictor,
        build_graph,
        evaluate,
        explain,
        export,
        init,
        load_pyg,
        predict,
        report,
        serve,
        sweep,
        train,
        tune,
        update,
    )

__all__ = [
    "InputError",
    "Predictor",
    "build_graph",
    "evaluate",
    "explain",
    "export",
    "init",
    "load_pyg",
    "predict",
    "report",
    "serve",
    "sweep",
    "train",
    "tune",
    "update",
]


def __getattr__(name: str) -> Any:
    if name in __all__:
        return getattr(import_module("gmtctr.api"), name)
    raise AttributeError(f"module 'gmtctr' has no attribute '{name}'")
