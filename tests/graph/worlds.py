"""Small data sets, written as CSV files and read as a user's would be.

Graphs come from the cache, mapped read-only: writable arrays would compile every kernel again.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from gmtctr.data.dataset import Dataset
from gmtctr.data.schema import DataSettings
from gmtctr.experiments.prepare import prepare
from gmtctr.graph.recipe import GraphSettings
from gmtctr.graph.sampling.sampler import Sampler, roots_of
from gmtctr.graph.store.build import cached_graph
from gmtctr.graph.store.graph import Graph
from gmtctr.graph.visibility import Visibility
from gmtctr.storage.entry import Entry

# Times are single microseconds apart, so that rows tie and a horizon that is off by one shows.
START = 1_700_000_000_000_000
VALID, TEST, END = START + 60, START + 80, START + 100
ROLLING = Visibility("rolling", VALID)
SAMPLERS = ("greedy", "nodewise", "metapath", "hgsampling")
ANONYMOUS = ("", "guest")
RELATIONS = (
    *("friends", "messages", "follows", "publishes"),
    *("item.user", "item.tags", "account.tags", "user.region"),
)


@dataclass(frozen=True)
class World:
    files: dict[str, pd.DataFrame]
    settings: dict

    def with_files(self, **files):
        return replace(self, files=self.files | files)

    def write(self, folder):
        """The settings under `data`."""
        for name, table in self.files.items():
            table.to_csv(folder / f"{name}.csv", index=False)
        return self.settings | {"root": str(folder)}

    def build(self, folder, **recipe):
        prepared = prepare(DataSettings.parse(self.write(folder)))
        (entry := Entry(prepared)).lease()
        return Built(self, prepared, Dataset.load(prepared), recipe, entry)


@dataclass(frozen=True)
class Built:
    """A world and its graph. Nodes are named (type, raw ID)."""

    world: World
    prepared: object
    dataset: Dataset
    settings: dict
    leased: Entry  # While this lives, other tests' jobs cannot evict `prepared` from the cache.

    def with_recipe(self, **recipe):
        return replace(self, settings=self.settings | recipe)

    @cached_property
    def recipe(self):
        return GraphSettings.parse(self.settings, "graph")

    @cached_property
    def graph(self):
        return Graph.load(cached_graph(self.prepared, self.dataset, self.recipe))

    @cached_property
    def _names(self):
        entities = self.dataset.entities
        return [(kind, raw) for kind in self.graph.types for raw in entities[kind].ids.to_pylist()]

    def names(self, nodes):
        return [self._names[node] for node in nodes]

    def numbers(self, kind, ids):
        known = self.dataset.entities[kind].ids.to_pylist()
        return np.array([known.index(raw) if raw in known else 0 for raw in ids])

    def roots(self, rows, visibility=ROLLING, seed=0, draw=0):
        """`rows` are (user, item, time)."""
        users, items, times = zip(*rows, strict=True)
        ends = self.numbers("user", users), self.numbers("item", items)
        return roots_of(self.graph, visibility, *ends, np.array(times), seed, draw)

    def samples(self, roots):
        """For each row and root, the hop of each node drawn, the root first."""
        node, hop, size = Sampler(self.graph, self.recipe).draw(roots)
        assert size.max() <= node.shape[2]

        def sample(at):
            found = dict(zip(self.names(node[at][: size[at]]), hop[at].tolist(), strict=False))
            assert len(found) == size[at], "a node was drawn twice"
            return found

        return [(sample((row, 0)), sample((row, 1))) for row in range(len(node))]


def part_of(time):
    return np.where(time < VALID, "train", np.where(time < TEST, "valid", "test"))


def random_rows(random, users, items, times):
    size = len(times)
    return pd.DataFrame(
        {
            "user": random.choice(users, size),
            "item": random.choice(items, size),
            "time": times,
            "label": random.integers(2, size=size),
            "device": random.choice(["phone", "tv", "web"], size),
            "watch": random.exponential(size=size).round(3),
            "part": part_of(times),
        }
    )


def random_world(seed, users=24, items=30, rows=260, timed=True, hubs=False):
    """Every kind of edge, with newcomers throughout and some who never appear in the log.

    With `hubs`, one user makes a third of the rows and one account publishes every item.
    """
    random = np.random.default_rng(seed)
    user, item, account = (
        np.array([f"{letter}{k}" for k in random.permutation(size)])
        for letter, size in (("u", users), ("i", items), ("a", 5))
    )

    def tags(size):
        return ["|".join(random.choice(list("pqrstuv"), random.integers(4))) for _ in range(size)]

    def pairs(size, **ends):
        return pd.DataFrame({name: random.choice(ids, size) for name, ids in ends.items()})

    times = np.sort(random.integers(START, END, rows))
    log = random_rows(random, user, item, times)
    arrived = 0.2 + 0.75 * (times - START) / (END - START)
    for column, ids in (("user", user), ("item", item)):
        log[column] = ids[(random.random(rows) * arrived * len(ids)).astype(int)]
    log.loc[random.random(rows) < 0.05, "user"] = "guest"
    log.loc[random.random(rows) < 0.03, "item"] = ""
    publishes = pairs(items // 2, account=account, item=item)
    if hubs:
        log.loc[random.random(rows) < 1 / 3, "user"] = user[0]
        publishes = pd.concat([publishes, pd.DataFrame({"account": account[0], "item": item})])
    twins = log.sample(rows // 20, random_state=seed)  # the same pair at the same time
    log = pd.concat([log, twins.assign(label=1 - twins.label)], ignore_index=True)
    moments = np.arange(START, END)
    readers = log[~log.user.isin(ANONYMOUS)].drop_duplicates("item").set_index("item").user

    files = {
        "log": log,
        "users": pd.DataFrame(
            {
                "user": user,
                "region": random.choice(["north", "south", "east", ""], users),
                "age": random.integers(18, 70, users),
            }
        )[1:],
        "items": pd.DataFrame(
            {
                "item": item,
                "tags": tags(items),
                "age": np.where(random.random(items) < 0.2, np.nan, random.random(items).round(2)),
                # Its author, often one of its readers, so that two relations join one pair.
                "user": [readers.get(i, user[-1]) if random.random() < 0.4 else "" for i in item],
                "created": [random.choice(moments) if random.random() < 0.3 else "" for _ in item],
            }
        ),
        "accounts": pd.DataFrame({"account": account, "tags": tags(5)}),
        "friends": pairs(2 * users, a=user, b=user),
        "messages": pairs(users, a=user, b=user, time=moments),
        "follows": pairs(users, user=user, account=account, time=moments),
        "publishes": publishes,
    }
    stamp, friendly = {"time": "time"} if timed else {}, {"types": ["user", "user"]}
    settings = _LOG | {
        "time": "time" if timed else None,
        "context": ["device"],
        "outcomes": ["watch"],
        "anonymous": ["guest"],
        # Its rows are microseconds apart, a hub is one user, and any history came first.
        "known": ["label", "user", "history.clicks"],
        "numeric": ["age"],
        "lists": {"tags": "|"},
        "min_count": 2,
        "users": "users.csv",
        "items": {"path": "items.csv", "created": "created"},
        "entities": {"account": {"path": "accounts.csv", "key": "account"}},
        "relations": {
            "friends": {"path": "friends.csv", "between": ["a", "b"], **friendly},
            "messages": {"path": "messages.csv", "between": ["a", "b"], **friendly, **stamp},
            "follows": {"path": "follows.csv", "between": ["user", "account"], **stamp},
            "publishes": {"path": "publishes.csv", "between": ["account", "item"]},
        },
    }
    return World(files, settings)


TIMED_TABLES = ("follows", "messages", "history", "triples")
TRIPLE_RELATIONS = ("triples.is.item-entity", "triples.in.entity-entity")


def enriched(world):
    """A timed world with triples and a history, and with directed and weighted friendships."""
    random, files, relations = np.random.default_rng(0), world.files, world.settings["relations"]
    users, items, entities = files["users"].user, files["items"].item, [f"e{k}" for k in range(8)]

    def table(size, **columns):
        columns["time"] = np.arange(START - 40, END)
        return pd.DataFrame({name: random.choice(ids, size) for name, ids in columns.items()})

    kinds = [table(40, head=items, tail=entities), table(12, head=entities, tail=entities)]
    friends = relations["friends"] | {"directed": True, "weight": "strength"}
    added = {"triples": "triples.csv", "history": "history.csv"}
    return World(
        files
        | {
            "triples": pd.concat([kinds[0].assign(relation="is"), kinds[1].assign(relation="in")]),
            "history": table(80, user=users, item=[*items, "old"]),
            "friends": files["friends"].assign(strength=lambda t: random.integers(5, size=len(t))),
        },
        world.settings | added | {"relations": relations | {"friends": friends}},
    )


def described(items, columns=("embedding", "title")):
    """The rows with content that follows from their IDs and tags, and none if they have no tags."""

    def embedding(item, tags):
        return str(np.random.default_rng(list(f"{item}{tags}".encode())).normal(size=6).tolist())

    pairs = list(zip(items.item, items.tags, strict=True))
    content = {
        "embedding": [tags and embedding(item, tags) for item, tags in pairs],
        "title": [tags and f"{tags.replace('|', ' and ')} {item[-1]}" for item, tags in pairs],
    }
    return items.assign(**{name: content[name] for name in columns})


def with_content(world, columns=("embedding", "title")):
    settings = world.settings | {"text": [name for name in columns if name == "title"]}
    return World(world.files | {"items": described(world.files["items"], columns)}, settings)


def drawn_world(clicks, tags=None):
    """`clicks` maps each user to items, oldest first. A pair "x", "y" fills the other parts."""
    rows = [
        (user, item, START + k, 1) for user, seen in clicks.items() for k, item in enumerate(seen)
    ]
    rows += [("x", "y", time, 0) for time in (START, VALID, TEST)]
    log = pd.DataFrame(rows, columns=["user", "item", "time", "label"])
    files = {"log": log.assign(part=part_of(log.time))}
    if tags is None:
        return World(files, _LOG)
    files["items"] = pd.DataFrame({"item": list(tags), "tags": list(tags.values())})
    return World(files, _LOG | {"items": "items.csv", "lists": {"tags": "|"}})


_LOG = {
    "path": "log.csv",
    "user": "user",
    "item": "item",
    "label": "label",
    "time": "time",
    "time_format": "us",
    "split": {"column": "part"},
}
