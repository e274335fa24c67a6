"""News articles that are each shown once, so that only their content tells who will click.

An article is about one topic, and each reader likes a third of the topics. Its `embedding` lies
near its topic's centre, and its `title` mixes its topic's made-up words with common ones. The log's
column `chance` is the true probability of a click, whose AUC is about 0.9.
"""

import numpy as np
import pandas as pd

from gmtctr.simulation.drawing import ids, seconds
from gmtctr.simulation.settings import SimulatorSettings

_TOPICS, _LIKED = 12, 4
_SURPRISE = 0.13  # the share of the clicks that fall on topics that the reader does not like
_LENGTH, _NOISE = 48, 0.7  # of an embedding; the noise is relative to the centres' spread
_WORDS, _OWN, _COMMON = 30, 4, 3  # a topic's words; a title's own words, and its common ones
_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]


def article_tables(settings: SimulatorSettings, seed: int) -> dict[str, pd.DataFrame]:
    random, rows = np.random.default_rng(seed), settings.rows
    topic, user = random.integers(_TOPICS, size=rows), random.integers(settings.users, size=rows)
    likes = random.random((settings.users, _TOPICS)).argsort(axis=1) < _LIKED
    share = _LIKED / _TOPICS
    weight = np.where(likes[user, topic], (1 - _SURPRISE) / share, _SURPRISE / (1 - share))
    chance = np.minimum(settings.click_rate * weight, 1)
    article = ids("a", random.permutation(rows))
    log = {
        "user_id": ids("u", user),
        "article_id": article,
        "time": seconds(settings, np.sort(random.random(rows))),
        "click": (random.random(rows) < chance).astype(int),
        "chance": chance.round(4),
    }
    vectors = random.normal(size=(_TOPICS, _LENGTH))[topic]
    vectors += random.normal(0, _NOISE, vectors.shape)
    words = np.array(list(map("".join, random.choice(_SYLLABLES, (2 * _TOPICS * _WORDS, 3)))))
    topical = topic[:, None] * _WORDS + random.integers(_WORDS, size=(rows, _OWN))
    common = random.integers(_TOPICS * _WORDS, len(words), size=(rows, _COMMON))
    titles = words[random.permuted(np.hstack([topical, common]), axis=1)]
    articles = {
        "article_id": article,
        "title": [" ".join(title).capitalize() for title in titles],
        "embedding": list(map(str, vectors.round(3).tolist())),
    }
    return {"log": pd.DataFrame(log), "articles": pd.DataFrame(articles)}
