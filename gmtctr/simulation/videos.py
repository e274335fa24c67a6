"""A seeded, timed log shaped like the graph of the GMT paper, written as ordinary files.

Every account, video and article has a hidden topic, and every user likes two. Tags, reading and
following all hint at them, so a neighbourhood says more about a click than a row's own fields do.
The fields say something too: age, region, tags, and a video's length on each surface.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from gmtctr.simulation.drawing import calibrated, ids, seconds
from gmtctr.simulation.settings import SimulatorSettings

_TOPICS, _TAGS_PER_TOPIC = 8, 3
_CANDIDATES = 4  # videos that the simulated recommender chooses among for each impression
_CHUNK = 1_000_000  # rows drawn at a time


@dataclass(frozen=True)
class _Crowd:
    """Entities in order of arrival, with long-tailed activity."""

    arrival: np.ndarray  # as a share of the period; the first few are there from the start
    activity: np.ndarray  # cumulative

    @classmethod
    def draw(cls, random: np.random.Generator, count: int, recent: float) -> "_Crowd":
        arrival = np.sort(random.uniform(-0.1, 1, count)).clip(min=0)
        arrival[0] = 0
        weight = random.lognormal(0, 1, count) * np.exp(recent * arrival)
        return cls(arrival, np.cumsum(weight))

    def pick(self, random: np.random.Generator, when: np.ndarray) -> np.ndarray:
        """For each moment, one of those that have arrived."""
        present = np.searchsorted(self.arrival, when, side="right")
        return np.searchsorted(self.activity, random.random(len(when)) * self.activity[present - 1])


class _World:
    def __init__(self, settings: SimulatorSettings, seed: int) -> None:
        self.settings, self.random = settings, np.random.default_rng(seed)
        users = settings.users
        videos = max(10, round(settings.rows / settings.rows_per_video))
        self.users = _Crowd.draw(self.random, users, recent=3)
        self.videos = _Crowd.draw(self.random, videos, recent=3)
        self.articles = _Crowd.draw(self.random, videos // 2, recent=3)
        self.accounts = _Crowd.draw(self.random, max(_TOPICS, videos // 10), recent=0)
        self.likes = self.random.integers(_TOPICS, size=(users, 2))
        self.eagerness = self.random.normal(0, 0.9, users)
        self.length = self.random.normal(0, 1, videos)
        self.account_topic = np.arange(len(self.accounts.arrival)) % _TOPICS
        self.video_account, self.video_topic = self._publish(self.videos)
        self.article_account, self.article_topic = self._publish(self.articles)
        craft = self.random.normal(0, 0.7, len(self.account_topic))
        self.quality = self.random.normal(craft[self.video_account], 0.6)

    def _publish(self, works: _Crowd) -> tuple[np.ndarray, np.ndarray]:
        account = self.accounts.pick(self.random, works.arrival)
        return account, self._mostly(self.account_topic[account], 0.9)

    def _mostly(self, topic: np.ndarray, share: float) -> np.ndarray:
        other = self.random.integers(_TOPICS, size=topic.shape)
        return np.where(self.random.random(topic.shape) < share, topic, other)

    def _liked(self, user: np.ndarray, topic: np.ndarray) -> np.ndarray:
        return (self.likes[user] == topic[:, None]).any(axis=1)

    def _appeal(self, user: np.ndarray, video: np.ndarray) -> np.ndarray:
        return 3 * self._liked(user, self.video_topic[video]) + self.quality[video]

    def _recommend(self, user: np.ndarray, when: np.ndarray) -> np.ndarray:
        """The choice of a mediocre recommender, which leans towards what will appeal."""
        videos = np.array([self.videos.pick(self.random, when) for _ in range(_CANDIDATES)])
        appeal = np.array([self._appeal(user, video) for video in videos])
        choice = self.random.gumbel(0.4 * appeal).argmax(axis=0)
        return videos[choice, np.arange(len(user))]

    def _works(self, key: str, works: _Crowd, topic: np.ndarray) -> dict[str, object]:
        count = len(topic)
        tags = self._mostly(np.column_stack([topic, topic]), 0.9) * _TAGS_PER_TOPIC
        tags += self.random.integers(_TAGS_PER_TOPIC, size=tags.shape)
        first, second = ids("tag", tags[:, 0]), ids("tag", tags[:, 1])
        return {
            f"{key}_id": ids(key[0], np.arange(count)),
            "published": seconds(self.settings, works.arrival),
            "tags": first.where(first == second, first + "|" + second),
        }

    def _interest(
        self, key: str, crowd: _Crowd, topic: np.ndarray, tries: int
    ) -> Iterator[dict[str, object]]:
        """Timed edges from users to the members of `crowd`, mostly on topics that they like."""
        for first in range(0, max(tries, 1), _CHUNK):
            count = min(_CHUNK, tries - first)
            when = np.sort(self.random.random(count))
            if count < tries:
                when = (first + count * when) / tries
            user, target = self.users.pick(self.random, when), crowd.pick(self.random, when)
            kept = self.random.random(count) < np.where(self._liked(user, topic[target]), 0.9, 0.05)
            yield {
                "user_id": ids("u", user[kept]),
                f"{key}_id": ids("c" if key == "account" else key[0], target[kept]),
                "time": seconds(self.settings, when[kept]),
            }

    def tables(self) -> dict[str, Iterable[dict[str, object]]]:
        """The parts of each table. Long ones are drawn as they are read, which must be in turn."""
        users, videos, articles = len(self.likes), len(self.quality), len(self.article_topic)
        rows = self.settings.rows
        whole: dict[str, dict[str, object]] = {
            "users": {
                "user_id": ids("u", np.arange(users)),
                "age": (30 + 8 * self.random.normal(self.eagerness, 0.8)).clip(16, 70).astype(int),
                "region": ids("region", self._mostly(self.likes[:, 0], 0.5)),
            },
            "videos": self._works("video", self.videos, self.video_topic)
            | {"seconds": np.exp(3.5 + 0.6 * self.length).round(1)},
            "articles": self._works("article", self.articles, self.article_topic),
            "accounts": {
                "account_id": ids("c", np.arange(len(self.account_topic))),
                "opened": seconds(self.settings, self.accounts.arrival),
                "verified": self.random.choice(["yes", "no"], len(self.account_topic)),
            },
            "video_authors": {
                "account_id": ids("c", self.video_account),
                "video_id": ids("v", np.arange(videos)),
            },
            "article_authors": {
                "account_id": ids("c", self.article_account),
                "article_id": ids("a", np.arange(articles)),
            },
        }
        return {name: [columns] for name, columns in whole.items()} | {
            "article_clicks": self._interest("article", self.articles, self.article_topic, rows),
            "follows": self._interest("account", self.accounts, self.account_topic, rows // 3),
            "log": (self._impressions(k, min(k + _CHUNK, rows)) for k in range(0, rows, _CHUNK)),
        }

    def _impressions(self, first: int, last: int) -> dict[str, object]:
        """Rows `first` to `last` of the log."""
        count, page = last - first, self.settings.page
        pages = -(-count // page)
        moments = np.sort(self.random.uniform(first, last, pages)) / self.settings.rows
        user = np.repeat(self.users.pick(self.random, moments), page)[:count]
        feed = np.repeat(self.random.random(pages) < 0.7, page)[:count]
        when = np.repeat(moments, page)[:count]
        video = self._recommend(user, when)
        appeal = self._appeal(user, video)
        # People scroll a feed for short videos, and search for long ones.
        fit = np.where(feed, -0.5 - 0.5 * self.length[video], 0.5 * self.length[video])
        logit = appeal + self.eagerness[user] + fit
        chance = calibrated(lambda bias: expit(logit + bias), self.settings.click_rate)
        click = self.random.random(count) < chance
        columns: dict[str, object] = {
            "user_id": ids("u", user),
            "video_id": ids("v", video),
            "time": seconds(self.settings, when),
            "surface": np.where(feed, "feed", "search"),
            "click": click.astype(int),
            "watch_seconds": (click * self.random.lognormal(2 + appeal / 3, 0.7)).round(1),
        }
        if self.settings.page_column:
            columns["page_id"] = ids("r", first + np.arange(count) // page)
        return columns


def simulated_parts(
    settings: SimulatorSettings, seed: int
) -> Iterator[tuple[str, int, pd.DataFrame]]:
    """The log and its side tables, a part at a time: its table's name, its number and its rows."""
    for name, parts in _World(settings, seed).tables().items():
        for number, columns in enumerate(parts):
            yield name, number, pd.DataFrame(columns)


def simulate(settings: SimulatorSettings, seed: int, folder: Path) -> None:
    """Write the log and its side tables as CSV files in `folder`."""
    for name, later, rows in simulated_parts(settings, seed):
        rows.to_csv(
            folder / f"{name}.csv", index=False, mode="a" if later else "w", header=not later
        )
