"""InterHAt's synthetic check (Li et al., WSDM 2020): clicks that follow one known rule.

Ten independent fields, f1 to f10, each take one of b1 to b10. A rule fires when each of its
fields fi is bi. The column `truth` is the true click probability, which no score can beat.
"""

import numpy as np
import pandas as pd

from gmtctr.simulation.settings import SimulatorSettings

RULES = {1: (1,), 2: (3, 4), 3: (5, 6, 7)}  # the fields of each
FIRING, OTHERWISE = 0.9, 0.2
_FIELDS = 10


def rule_rows(settings: SimulatorSettings, seed: int) -> pd.DataFrame:
    assert settings.rule
    random, shape = np.random.default_rng([seed, settings.rule]), (settings.rows, _FIELDS)
    matches = random.random(shape) < settings.match
    shift = np.where(matches, 0, random.integers(1, _FIELDS, shape))
    values = np.array([f"b{k + 1}" for k in range(_FIELDS)], object)
    rows = pd.DataFrame({f"f{k + 1}": values[(k + shift[:, k]) % _FIELDS] for k in range(_FIELDS)})
    fires = matches[:, np.array(RULES[settings.rule]) - 1].all(axis=1)
    chance = np.where(fires, FIRING, OTHERWISE)
    return rows.assign(truth=chance, click=(random.random(settings.rows) < chance).astype(int))
