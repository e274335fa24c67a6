"""What the simulators share: IDs, times, click rates and the rows of pages."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.optimize import brentq

from gmtctr.simulation.settings import SimulatorSettings

_START = 1_704_067_200  # 2024-01-01, in seconds


def ids(prefix: str, numbers: np.ndarray) -> pd.Series:
    return prefix + pa.array(numbers).cast(pa.string()).to_pandas()


def seconds(settings: SimulatorSettings, when: np.ndarray) -> np.ndarray:
    """Seconds since 1970, for moments that are given as shares of the simulated period."""
    tick = settings.tick_seconds
    return _START + (when * settings.days * 86_400 // tick).astype(np.int64) * tick


def calibrated(chances: Callable[[float], np.ndarray], rate: float) -> np.ndarray:
    """`chances(bias)`, at the bias that makes their mean equal `rate`."""
    return chances(brentq(lambda bias: chances(bias).mean() - rate, -50, 50))


def page_rows(
    settings: SimulatorSettings,
    random: np.random.Generator,
    user: np.ndarray,
    shown: np.ndarray,
    **columns: np.ndarray,
) -> pd.DataFrame:
    """A log with a row for each product in `shown`. That and the `columns` are (pages, slots)."""
    pages, slots = shown.shape
    of_pages = {
        "page_id": ids("r", np.arange(pages)),
        "user_id": ids("u", user),
        "time": seconds(settings, np.sort(random.random(pages))),
    }
    rows = pd.DataFrame(of_pages).iloc[np.arange(pages).repeat(slots)].reset_index(drop=True)
    rows["product_id"] = ids("p", shown.ravel())
    return rows.assign(**{name: values.ravel() for name, values in columns.items()})
