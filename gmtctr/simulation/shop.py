"""A shop's funnel: a burst of views, a cart minutes later, and a purchase hours after that.

The same history is written twice: `events` has a line for each view, cart and purchase, and `views`
has a row for each view, with its labels and their times. A user visits a product once, so a view
that is followed by a purchase is also followed by a cart.
"""

import numpy as np
import pandas as pd
from scipy.special import expit

from gmtctr.simulation.drawing import calibrated, ids, seconds
from gmtctr.simulation.settings import SimulatorSettings

_DEPARTMENTS = np.array(["books", "games", "garden", "kitchen", "music", "sports"])
_MOST_VIEWS, _LONGEST_PAUSE = 5, 600  # of a visit; so its cart comes within an hour of each view
_USUAL_WAIT = 3 * 3600  # the median of the seconds from a cart to its purchase


def shop_tables(settings: SimulatorSettings, seed: int) -> dict[str, pd.DataFrame]:
    random, products = np.random.default_rng(seed), settings.products
    department = random.integers(len(_DEPARTMENTS), size=products)
    quality, dearness = random.normal(0, 0.7, products), random.normal(0, 1, products)
    favourite = random.integers(len(_DEPARTMENTS), size=settings.users)
    eagerness = random.normal(0, 0.6, settings.users)

    pairs = settings.users * products
    user, product = np.divmod(random.choice(pairs, settings.rows, replace=False), products)
    interest = 2 * (favourite[user] == department[product]) + quality[product] + eagerness[user]
    visit = np.arange(settings.rows).repeat(
        1 + random.binomial(_MOST_VIEWS - 1, expit(interest - 2))
    )
    visit = visit[: settings.rows]  # of each view
    visits, first = np.unique(visit, return_index=True)
    user, product, interest = user[visits], product[visits], interest[visits]
    phone = random.random(len(visits)) < 0.6

    pause = random.integers(10, _LONGEST_PAUSE, len(visit))  # after each view
    start, elapsed = seconds(settings, random.random(len(visits))), pause.cumsum() - pause
    view_time = start[visit] + elapsed - elapsed[first][visit]
    cart_time = start + np.add.reduceat(pause, first)
    buy_time = cart_time + np.ceil(_USUAL_WAIT * random.lognormal(0, 1.2, len(visits))).astype(int)

    chance = calibrated(lambda bias: expit(interest + bias)[visit], settings.click_rate)[first]
    cart = random.random(len(visits)) < chance
    buy = cart & (random.random(len(visits)) < expit(0.3 - dearness[product] - phone))
    end = view_time.max()  # the export knows nothing of what came later
    steps = {
        "cart": (cart & (cart_time <= end), cart_time),
        "buy": (buy & (buy_time <= end), buy_time),
    }

    about = pd.DataFrame(
        {
            "user_id": ids("u", user),
            "product_id": ids("p", product),
            "device": np.where(phone, "phone", "desktop"),
        }
    )
    views = about.iloc[visit].assign(time=view_time)
    events = [views.assign(event="view")]
    for name, (happened, time) in steps.items():
        events.append(about[happened].assign(time=time[happened], event=name))
        views[name] = happened[visit].astype(int)
        views[f"{name}_time"] = pd.arrays.IntegerArray(time[visit], ~happened[visit])
    catalogue = {
        "product_id": ids("p", np.arange(products)),
        "department": _DEPARTMENTS[department],
        "price": np.exp(3.5 + 0.6 * dearness).round(2),
    }
    return {
        "events": pd.concat(events).sort_values("time", kind="stable"),
        "views": views.sort_values("time", kind="stable"),
        "products": pd.DataFrame(catalogue),
    }
