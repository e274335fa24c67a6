"""Makes a predictor's first real request as quick as the later ones."""

import pandas as pd

from gmtctr.inference.predictor import Predictor


def warm_up(predictor: Predictor) -> None:
    """Scores a row of empty values, which compiles or loads the kernels."""
    predictor.score(pd.DataFrame([dict.fromkeys(predictor.columns.scoring)], dtype=object))
