"""A prepared data set: flat arrays, mapped from a folder."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, asdict, dataclass, field
from functools import cached_property, reduce
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gmtctr.data.arrays import FieldArrays
from gmtctr.data.codecs.positions import NO_POSITION
from gmtctr.data.codecs.positions import POSITIONS as POSITIONS
from gmtctr.data.codecs.stored import Codecs
from gmtctr.data.codecs.times import TimeCodec
from gmtctr.data.encoders import Encoders
from gmtctr.data.fields import Field, by_kind
from gmtctr.data.lookup import Lookup, paired, positions_in
from gmtctr.data.schema import DataSettings
from gmtctr.data.times import EARLIEST, LATEST
from gmtctr.data.versions import Versions
from gmtctr.io.chunks import end_to_end, in_chunks, taken, where_true
from gmtctr.storage import check_format, map_arrays, read_json, save_arrays, write_json

FORMAT_VERSION = 2
TEST_ROWS = "test_rows.parquet"  # the test rows as the user gave them
DESCRIPTION = "dataset.json"
_TEXTS = "texts.arrow"
PARTS = ("train", "valid", "test")
TRAIN, VALID, TEST, UNSCORED = 0, 1, 2, -1
EVENT = "event."  # starts the name of the relation that holds one kind of event
OPEN = -1  # a further target whose window has not closed, or that an event came without
NOBODY = 0  # in every node type, stands for anonymous and never-seen IDs; it has no history


@dataclass(frozen=True)
class Impressions:
    """Rows that can be scored: what is known before the click."""

    time: np.ndarray  # microseconds, or the seeded order of an untimed log
    user: np.ndarray  # numbers within the node type
    item: np.ndarray
    context: FieldArrays
    _: KW_ONLY
    # By role, where IDs are hashed: the code of each ID that has no node, and 0 for the others.
    id_codes: Mapping[str, np.ndarray] = field(default_factory=dict)
    page: np.ndarray | None = None  # a number that the rows of one page share
    page_time: np.ndarray | None = None  # the earliest time of the row's page

    @property
    def as_of(self) -> np.ndarray:
        """The time that decides what each row may see. Others may see the row after its `time`."""
        return self.time if self.page_time is None else self.page_time

    def __len__(self) -> int:
        return len(self.time)

    def take(self, rows: np.ndarray) -> Self:
        """A copy of the rows at these indices."""
        columns: dict[str, Any] = {"id_codes": {k: v[rows] for k, v in self.id_codes.items()}}
        for name, values in vars(self).items():
            if isinstance(values, FieldArrays):
                columns[name] = values.take(rows)
            elif isinstance(values, np.ndarray):
                columns[name] = taken(values, rows)
        return type(self)(**columns)

    @staticmethod
    def of_pages(pages: Sequence["Impressions"]) -> "Impressions":
        """The rows end to end, with a number for each of these pages."""
        if len(pages) == 1:
            return pages[0]
        columns = zip(*((page.as_of, page.user, page.item) for page in pages), strict=True)
        time, user, item = map(np.concatenate, columns)
        codes = {k: np.concatenate([p.id_codes[k] for p in pages]) for k in pages[0].id_codes}
        context = reduce(FieldArrays.followed_by, (page.context for page in pages))
        numbers = np.repeat(np.arange(len(pages)), list(map(len, pages)))
        return Impressions(time, user, item, context, id_codes=codes, page=numbers)


@dataclass(frozen=True)
class Log(Impressions):
    """Labelled rows, in order of time."""

    label: np.ndarray
    outcomes: FieldArrays
    part: np.ndarray  # TRAIN, VALID, TEST or UNSCORED
    is_edge: np.ndarray  # false for sampled negatives and for held-out untimed rows
    _: KW_ONLY
    position: np.ndarray | None = None  # int16: the slot, from 0 and below POSITIONS; or -1
    weight: np.ndarray | None = None  # float32
    # float32: minus the log of the chance that a sampled negative has this item, less its mean.
    # Training adds it to the logit, so that the model need not learn how negatives were drawn.
    offset: np.ndarray | None = None
    split: np.ndarray | None = None  # with sampled negatives: `part`, before some became UNSCORED
    request: np.ndarray | None = None  # a hash of the page's ID, if events name theirs; or 0
    label_time: np.ndarray | None = None  # the label and the outcomes are visible only after this
    targets: np.ndarray | None = None  # (rows, further targets) int8; -1 while the window is open
    target_time: np.ndarray | None = None  # likewise: when each turns positive, or LATEST

    def labels_of(self, target: int) -> np.ndarray:
        """The label for target 0, or else a further target."""
        return self.targets[:, target - 1] if target and self.targets is not None else self.label

    def followed_by(self, other: Self, rows: np.ndarray) -> Self:
        """Joins the two logs end to end, and takes these `rows`."""
        columns: dict[str, Any] = {}
        for name, values in vars(self).items():
            if isinstance(values, FieldArrays):
                columns[name] = values.followed_by(getattr(other, name)).take(rows)
            elif isinstance(values, np.ndarray):
                columns[name] = taken(end_to_end(values, self._continued(name, other)), rows)
        return type(self)(**columns)

    def _continued(self, name: str, other: Self) -> np.ndarray:
        """The array `name` of rows that join this log. They need not have its optional arrays."""
        ours, given = getattr(self, name), getattr(other, name)
        if name == "page":
            return (np.arange(len(other)) if given is None else given) + ours.max(initial=-1) + 1
        if given is not None:
            return given
        blanks = {"position": NO_POSITION, "weight": 1, "targets": OPEN, "target_time": LATEST}
        blanks |= {"offset": 0, "split": UNSCORED}
        return np.full((len(other), *ours.shape[1:]), blanks.get(name, other.time), ours.dtype)

    def rows_of(self, part: int) -> np.ndarray:
        return where_true(self.part == part)


@dataclass(frozen=True)
class EntitySet:
    """The nodes of one type."""

    ids: pa.Array
    birth: np.ndarray
    encoders: Encoders
    values: FieldArrays  # a row for each node, then one for each version: read through `rows_at`
    versions: Versions | None = None  # with these, a node's own row has its ID and no features
    texts: Mapping[str, pa.Array] = field(default_factory=dict)  # by column; rows as in `values`
    given: np.ndarray | None = None  # of items: `values.numbers` before they were scaled

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def count(self) -> int:
        """The number of nodes, without the spare ones of a live data set."""
        return len(self)

    def ids_of(self, nodes: np.ndarray) -> list[str]:
        return self.ids.take(nodes).to_pylist()

    @property
    def owners(self) -> np.ndarray:
        """The node that each row of `values` describes."""
        nodes = np.arange(len(self))
        return np.r_[nodes, self.versions.node] if self.versions else nodes

    def rows_at(self, nodes: np.ndarray, times: np.ndarray) -> np.ndarray:
        """The rows of `values` that impressions at these times may read."""
        return self.versions.rows_at(nodes, times, len(self)) if self.versions else nodes

    def versions_of(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The node, the time and the row of `values` of each of their versions, in that order."""
        if not self.versions:
            return nodes, np.full(len(nodes), EARLIEST), nodes
        at = np.flatnonzero(np.isin(self.versions.node, nodes))
        return self.versions.node[at], self.versions.time[at], len(self) + at

    def text(self, node: int, time: int = LATEST) -> dict[str, str]:
        """What each text column says of a node, as a row at this time reads it."""
        return self._text_in(int(self.rows_at(np.array([node]), np.array([time]))[0]))

    def _text_in(self, row: int) -> dict[str, str]:
        return {column: text[row].as_py() for column, text in self.texts.items()}

    def find(self, ids: pa.Array | list[str]) -> np.ndarray:
        return in_chunks(lambda at: np.maximum(at, NOBODY), self._lookup(ids))

    @cached_property
    def _lookup(self) -> Lookup:
        return Lookup(self.ids)


@dataclass(frozen=True)
class Relation:
    """Edges that do not come from the log."""

    name: str
    types: tuple[str, str]
    column: str | None  # the entity column that it comes from, if any
    source: np.ndarray
    target: np.ndarray
    time: np.ndarray | None = None
    since: np.ndarray | None = None  # of a versioned column: when a version first had the edge
    by_version: np.ndarray | None = None  # and (entries, 2): each version, with each of its targets
    request: np.ndarray | None = None  # of events that label one request alone: as in `Log`
    weight: np.ndarray | None = None  # float32, above 0
    directed: bool = False  # only within one node type

    @property
    def is_symmetric(self) -> bool:
        """Whether an edge from a to b is also one from b to a."""
        return self.types[0] == self.types[1] and not self.directed


@dataclass(frozen=True)
class Dataset:
    settings: DataSettings
    codecs: Codecs
    log: Log
    context: Encoders
    outcomes: Encoders
    entities: dict[str, EntitySet]
    relations: tuple[Relation, ...]
    notes: tuple[str, ...]  # what the user should know about how the files were read

    @property
    def clock(self) -> TimeCodec | None:
        return self.codecs.time

    @property
    def fields(self) -> tuple[Field, ...]:
        """The fields of a row."""
        owners = [self.entities[role].encoders for role in self.settings.roots] + [self.context]
        return by_kind([field for encoders in owners for field in encoders.fields])

    @property
    def event_relations(self) -> list[Relation]:
        """The timed edges from users to items, one relation for each kind of event."""
        derived = (r for r in self.relations if r.name not in self.settings.relations)
        return [r for r in derived if r.name.startswith(EVENT) and r.column is None]

    @property
    def cutoff(self) -> int:
        """When the first held-out row or page starts; if there is none, just after the last row."""
        if not self.settings.split.hold_out:
            return int(self.log.time[-1]) + 1
        return int(self.log.as_of.min(where=self.log.part > TRAIN, initial=LATEST))

    def save(self, folder: Path) -> None:
        log = self.log
        flat = {name: a for name, a in vars(log).items() if isinstance(a, np.ndarray)}
        save_arrays(
            folder / "log", flat | log.context.named("context_") | log.outcomes.named("outcome_")
        )
        self.context.save(folder / "encoders" / "context")
        self.outcomes.save(folder / "encoders" / "outcomes")
        for number, entities in enumerate(self.entities.values()):
            place = folder / "entities" / str(number)
            dated = asdict(entities.versions) if entities.versions else {}
            dated |= {} if entities.given is None else {"given": entities.given}
            save_arrays(place, {"birth": entities.birth} | entities.values.named("") | dated)
            pq.write_table(pa.table({"id": entities.ids}), place / "ids.parquet")
            _save_texts(place / _TEXTS, entities.texts)
            entities.encoders.save(folder / "encoders" / str(number))
        for number, edges in enumerate(self.relations):
            arrays = {name: a for name, a in vars(edges).items() if isinstance(a, np.ndarray)}
            save_arrays(folder / "relations" / str(number), arrays)
        description = {
            "format_version": FORMAT_VERSION,
            "settings": self.settings.model_dump(mode="json"),
            "codecs": self.codecs.model_dump(mode="json"),
            "types": list(self.entities),
            "relations": [[r.name, r.types, r.column] for r in self.relations],
            "directed": [r.name for r in self.relations if r.directed],
            "notes": self.notes,
        }
        write_json(folder / DESCRIPTION, description)

    @classmethod
    def load(cls, folder: Path, description: Mapping[str, Any] | None = None) -> Self:
        """A `description` takes the place of the folder's own."""
        description = description or read_json(folder / DESCRIPTION)
        check_format(description, FORMAT_VERSION, f"{folder} holds a data set")
        arrays = map_arrays(folder / "log")
        log = Log(
            context=FieldArrays.from_named(arrays, "context_"),
            outcomes=FieldArrays.from_named(arrays, "outcome_"),
            **{
                name: a
                for name, a in arrays.items()
                if not name.startswith(("context_", "outcome_"))
            },  # type: ignore[arg-type]
        )
        entities = {}
        for number, name in enumerate(description["types"]):
            place = folder / "entities" / str(number)
            arrays = map_arrays(place)
            entities[name] = EntitySet(
                pq.ParquetFile(place / "ids.parquet").read()["id"].combine_chunks(),
                arrays["birth"],
                Encoders.load(folder / "encoders" / str(number)),
                FieldArrays.from_named(arrays, ""),
                Versions(arrays["node"], arrays["time"]) if "node" in arrays else None,
                _map_texts(place / _TEXTS),
                arrays.get("given"),
            )
        relations = []
        for number, (name, types, column) in enumerate(description["relations"]):
            arrays = map_arrays(folder / "relations" / str(number))
            directed = name in description.get("directed", ())
            relations.append(Relation(name, tuple(types), column, **arrays, directed=directed))
        data = DataSettings.parse(description["settings"], "data")
        context, outcomes = (
            Encoders.load(folder / "encoders" / n) for n in ("context", "outcomes")
        )
        codecs = Codecs.model_validate(description["codecs"])
        notes = tuple(description["notes"])
        return cls(data, codecs, log, context, outcomes, entities, tuple(relations), notes)


def _save_texts(path: Path, texts: Mapping[str, pa.Array]) -> None:
    if texts:
        batch = pa.record_batch(texts)
        with pa.ipc.new_file(str(path), batch.schema) as file:
            file.write_batch(batch)


def _map_texts(path: Path) -> dict[str, pa.Array]:
    if not path.exists():
        return {}
    batch = pa.ipc.open_file(pa.memory_map(str(path))).get_batch(0)
    return dict(zip(batch.column_names, batch.columns, strict=True))


def among_pairs(
    user: np.ndarray, item: np.ndarray, users: np.ndarray, items: np.ndarray
) -> np.ndarray:
    """Where each pair first stands among the others, or -1. A pair with NOBODY is nowhere."""
    wanted, listed = pa.array(paired(user, item)), pa.array(paired(users, items))
    return np.where((user == NOBODY) | (item == NOBODY), -1, positions_in(wanted, listed))
