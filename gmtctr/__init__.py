"""Neighbourhood-aware click-through-rate prediction.

These names are the public API. Each is imported on first use, so `--help` is quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gmtctr.errors import InputError, StoreError

if TYPE_CHECKING:
    from gmtctr.api import (
        Predictor,
        backtest,
        build_graph,
        evaluate,
        explain,
        export,
        init,
        load_pyg,
        predict,
        recommend,
        report,
        retrain,
        serve,
        sweep,
        train,
        tune,
        update,
    )
    from gmtctr.data.row_columns import Columns
    from gmtctr.graph.export.explorer import GraphExplorer
    from gmtctr.live.writes import Added
    from gmtctr.reporting.backtest.report import Backtest
    from gmtctr.reporting.report import Report
    from gmtctr.retraining.retrain import Retrained

__all__ = [
    "Added",
    "Backtest",
    "Columns",
    "GraphExplorer",
    "InputError",
    "Predictor",
    "Report",
    "Retrained",
    "StoreError",
    "backtest",
    "build_graph",
    "evaluate",
    "explain",
    "export",
    "init",
    "load_pyg",
    "predict",
    "recommend",
    "report",
    "retrain",
    "serve",
    "sweep",
    "train",
    "tune",
    "update",
]
_MODULES = {  # Every other name is in gmtctr.api.
    "Added": "gmtctr.live.writes",
    "Backtest": "gmtctr.reporting.backtest.report",
    "Columns": "gmtctr.data.row_columns",
    "GraphExplorer": "gmtctr.graph.export.explorer",
    "Report": "gmtctr.reporting.report",
}


def __getattr__(name: str) -> Any:
    if name in __all__:
        return getattr(import_module(_MODULES.get(name, "gmtctr.api")), name)
    raise AttributeError(f"module 'gmtctr' has no attribute '{name}'")
