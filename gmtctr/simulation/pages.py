"""Pages of products from which each user picks at most one, by comparing them.

A page has a price level and a main colour, and neither is logged. Users lean towards the product
whose price is in the middle of the page, and towards one whose colour stands out on it. So two
products can change places from one page to the next, and only a model that sees the other
candidates can tell. The column `truth` is the true click probability.
"""

import numpy as np
import pandas as pd
from scipy.special import softmax

from gmtctr.simulation.drawing import calibrated, ids, page_rows
from gmtctr.simulation.settings import SimulatorSettings

_COLOURS = np.array(["black", "blue", "green", "red"])
_BAND = 0.15  # the spread of a page's prices, as a share of the shop's range
_MIDDLE, _STANDING_OUT = 1.0, 5.0  # the weights of the two comparisons, in logits


def page_tables(settings: SimulatorSettings, seed: int) -> dict[str, pd.DataFrame]:
    random, products = np.random.default_rng(seed), settings.products
    price, colour = random.random(products), random.integers(len(_COLOURS), size=products)
    quality = random.normal(0, 0.5, products)

    def page() -> np.ndarray:
        level, main_colour = random.random(), random.integers(len(_COLOURS))
        fit = 1.8 * (colour == main_colour) - ((price - level) / _BAND) ** 2 / 2
        return random.permutation(np.argsort(-random.gumbel(fit))[: settings.page])

    shown = np.array([page() for _ in range(settings.pages)])
    off_middle = (price[shown] - price[shown].mean(axis=1, keepdims=True)) / _BAND
    same_colour = (colour[shown][:, :, None] == colour[shown][:, None, :]).mean(axis=2)
    utility = quality[shown] - _MIDDLE * off_middle**2 - _STANDING_OUT * same_colour

    def chances(bias: float) -> np.ndarray:
        leaving = np.zeros((len(shown), 1))
        return softmax(np.hstack([utility + bias, leaving]), axis=1)[:, :-1]

    truth = calibrated(chances, settings.click_rate)
    picked = (truth.cumsum(axis=1) < random.random((len(shown), 1))).sum(axis=1, keepdims=True)
    click = (picked == np.arange(settings.page)).astype(int)
    user = random.integers(settings.users, size=len(shown))
    catalogue = {
        "product_id": ids("p", np.arange(products)),
        "price": (10 + 190 * price).round(2),
        "colour": _COLOURS[colour],
    }
    return {
        "log": page_rows(settings, random, user, shown, click=click, truth=truth.round(6)),
        "products": pd.DataFrame(catalogue),
    }
