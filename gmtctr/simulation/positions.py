"""Pages that a bad ranker put in order: it tends to show the least appealing products first.

Users click far more in the first slots, so the raw click rates favour poor products. The ranker is
noisy, so every product is seen in many slots, and the slot's effect can be told from the product's.
The column `appeal` is the product's true effect on the logit of a click.
"""

import numpy as np
import pandas as pd
from scipy.special import expit

from gmtctr.simulation.drawing import calibrated, page_rows
from gmtctr.simulation.settings import SimulatorSettings

_SPREAD = 0.6  # of the products' appeal, and of the ranker's noise
_LAST_SLOT = -5.0  # its effect on the logit, which falls evenly from 0 in the first slot


def position_tables(settings: SimulatorSettings, seed: int) -> dict[str, pd.DataFrame]:
    random = np.random.default_rng(seed)
    appeal = random.normal(0, _SPREAD, settings.products).round(4)

    def page() -> np.ndarray:
        candidates = random.choice(settings.products, settings.page, replace=False)
        return candidates[np.argsort(random.normal(appeal[candidates], _SPREAD))]

    shown = np.array([page() for _ in range(settings.pages)])
    user = random.integers(settings.users, size=len(shown))
    eagerness = random.normal(0, 0.4, (settings.users, 1))
    logit = appeal[shown] + eagerness[user] + np.linspace(0, _LAST_SLOT, settings.page)
    chance = calibrated(lambda bias: expit(logit + bias), settings.click_rate)
    columns = {
        "position": np.broadcast_to(np.arange(settings.page), shown.shape),
        "click": (random.random(shown.shape) < chance).astype(int),
        "appeal": appeal[shown],
    }
    return {"log": page_rows(settings, random, user, shown, **columns)}
