"""The description of a data set: one log, entity tables and relation tables."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from gmtctr.data.fields import Kind
from gmtctr.data.labels.checks import check_label, check_targets
from gmtctr.data.labels.targets import TargetSettings
from gmtctr.data.times import Duration, Zone
from gmtctr.io.download import DownloadSettings
from gmtctr.io.frames import source_of
from gmtctr.io.names import by_plain_name, plain_name
from gmtctr.io.settings import Derived, FileSettings, Names
from gmtctr.settings import Rate, Settings, once
from gmtctr.simulation.settings import SimulatorSettings

USER, ITEM = "user", "item"
RELATION = "relations."  # starts the kind of an added row of a relation table
ENTITY = "entity"  # the node type of a name in data.triples that is no user or item
TRIPLES = "triples."  # starts the name of each relation that data.triples gives
HISTORY = "history.clicks"  # the name of the relation that data.history gives
TRIPLE_COLUMNS = {  # the names by which they are found
    "head": ("head", "head_id", "h", "subject", "source", "from"),
    "relation": ("relation", "relation_id", "r", "rel", "predicate", "type", "kind", "edge_type"),
    "tail": ("tail", "tail_id", "t", "object", "target", "to"),
}
KIND_KEYS = ("categorical", "numeric", "lists", "hash", "vectors", "text")  # how columns are read


class EntityTable(FileSettings):
    key: str | None = None  # for users and items, the log's column when not given
    features: Names | None = None  # every other column when not given
    created: str | None = None  # the column that says when the entity came to exist
    valid_from: str | None = None  # the column that says when each row became known

    @model_validator(mode="after")
    def _one_time(self) -> Self:
        if self.created and self.valid_from:
            raise ValueError("give created or valid_from, not both.")
        return self


class RelationTable(FileSettings):
    between: tuple[str, str]  # the columns that hold its two ends
    types: tuple[str, str] | None = None  # their node types, where the names do not tell
    time: str | None = None  # the column that says when each edge appeared
    directed: bool = False  # within one node type, whether a to b differs from b to a
    weight: str | None = None  # the column of each edge's strength


class TripleTable(FileSettings):
    """A knowledge graph. A name that is the ID of one of the roles `among` is that node."""

    head: str | None = None  # a column, found by its name when not given
    relation: str | None = None  # likewise
    tail: str | None = None  # likewise
    time: str | None = None  # likewise
    # The node types whose IDs may stand as a head or a tail.
    among: Annotated[tuple[Literal["user", "item"], ...], Field(min_length=1)] = ("item",)


class HistoryTable(FileSettings):
    """Clicks from before the log, or from elsewhere. They are read, but never trained on."""

    user: str | None = None  # a column, found by its name when not given
    item: str | None = None  # likewise
    time: str | None = None  # likewise


class SplitSettings(Settings):
    # The shares of training, validation and test rows.
    fractions: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (0.8, 0.1, 0.1)
    random: bool = False  # split at random, and treat the log as untimed
    dates: tuple[str, str] | None = None  # when validation and test rows start
    end: str | None = None  # with dates: when the test rows end
    column: str | None = None  # holds train, valid or test
    valid: str | None = None  # a file of validation rows; data.path is then the training rows
    test: str | None = None  # a file of test rows
    hold_out: bool = True  # refit= turns this off: every row is then a training row

    @model_validator(mode="after")
    def _one_method(self) -> Self:
        if abs(sum(self.fractions) - 1) > 1e-6:
            raise ValueError(f"fractions must add up to 1, not {sum(self.fractions):g}.")
        if (self.valid is None) != (self.test is None):
            raise ValueError("give both data.split.valid and data.split.test.")
        if sum(map(bool, (self.random, self.dates, self.column, self.valid))) > 1:
            raise ValueError("choose one of random, dates, column, or valid and test.")
        if self.end and not self.dates:
            raise ValueError("data.split.end needs data.split.dates.")
        return self


class NegativeSettings(Settings):
    """For a log with no label, whose rows are all positives. With no sampler named, DRAWN holds."""

    sampler: Literal["mixed", "popularity", "uniform"] = "popularity"
    per_positive: PositiveInt = 1  # 1, unless the sampler is mixed


DRAWN = {"sampler": "mixed", "per_positive": 3}


class DataSettings(FileSettings):
    name: str = "log"  # in runs and reports; by default, the name of its config
    root: str | None = None  # the folder that relative paths start from
    seed: NonNegativeInt = 0  # fixes the simulator, a random split and sampled negatives
    simulate: SimulatorSettings | None = None  # write the files instead of finding them
    download: DownloadSettings | None = None  # or fetch them, when there is no root
    added: str | None = None  # a folder of further rows, which retrain writes
    forgotten: tuple[int, ...] = ()  # hashes of users whose rows are left out; retrain sets them

    user: str | None = None  # the column of user IDs
    item: str | None = None  # the column of item IDs
    time: str | None = None  # the column that says when the item was shown
    # s, ms, us, ns, spreadsheet, day_first, month_first, year_first or a strptime pattern.
    time_format: str | None = None
    zone: Zone | None = None  # the time zone of times that name none, such as Europe/Paris
    label: str | None = None  # the column of 0 and 1; without one, every row is a positive
    threshold: float | None = None  # the label is 1 from this value up
    context: Names = ()  # columns that are known before the label
    outcomes: Names = ()  # columns that are known only with the label
    known: Names = ()  # columns, relations or the label, which the audit lets pass
    audit: bool = True  # false in the runs of earlier releases, which keep their rules
    keep: Names = ()  # copied to predictions.parquet, unread by the model
    baseline_score: str | None = None  # the scores of a model in use, for reports to compare with
    anonymous: Names = ()  # IDs that stand for nobody in particular

    page: str | None = None  # the column of the request that a row was shown in
    position: str | None = None  # the column of a row's slot on its page
    weight: str | None = None  # the column of a row's weight in the loss and the figures

    label_time: str | None = None  # when the label came about
    window: Duration | None = None  # for how long a label may turn positive
    event: str | None = None  # the kind of each line, in a log of events
    impression: Names = ()  # the kinds that are impressions
    positive: Names = ()  # the kinds that make an earlier impression positive
    targets: tuple[str | TargetSettings, ...] = ()  # further labels, each a column or a mapping

    users: EntityTable | None = None  # the table of users
    items: EntityTable | None = None  # the table of items
    entities: dict[str, EntityTable] = {}  # further node types
    relations: dict[str, RelationTable] = {}  # tables of edges
    triples: TripleTable | None = None  # a knowledge graph
    history: HistoryTable | None = None  # clicks from before the log

    categorical: Names = ()  # columns to read as categories, in any file
    numeric: Names = ()  # columns to read as numbers
    lists: dict[str, str] = {}  # column: the separator of its values
    vectors: Names = ()  # columns of embeddings
    text: Names = ()  # columns of free text
    text_model: str | None = None  # for sentence-transformers: a name or a folder
    # The most components that are kept of a vector or a text.
    vector_width: Annotated[int, Field(ge=1, le=1024)] = 64
    decimal: Literal["point", "comma"] | None = None  # found for each column when not given
    derive: dict[str, Derived] = {}  # new columns
    min_count: PositiveInt = 5  # training rows that a value needs for an embedding of its own
    hash: dict[str, PositiveInt] = {}  # column: the number of buckets that its values fall into

    drop: dict[str, Names] = {}  # column: values whose rows are left out
    drop_duplicates: bool = False  # leave out rows that repeat another in every column
    max_age: Duration | None = None  # rows that are this much older than the newest are left out
    negative_rate: Rate = 1.0  # the share of its negatives that the log kept, if it is thinned
    split: SplitSettings = SplitSettings()
    negatives: NegativeSettings = NegativeSettings()

    @model_validator(mode="before")
    @classmethod
    def _with_default_negatives(cls, given: Any) -> Any:
        """A log with labels keeps the class's own defaults, which are part of its fingerprint."""
        if not isinstance(given, dict) or given.get("label") or given.get("event"):
            return given
        negatives = given.get("negatives", {})
        is_open = isinstance(negatives, dict) and negatives.get("sampler", "mixed") == "mixed"
        return given | {"negatives": DRAWN | negatives} if is_open else given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.user and self.item and plain_name(self.user) == plain_name(self.item):
            raise ValueError(f"data.user and data.item both name '{self.user}'.")
        for table, key, role in ((self.users, self.user, USER), (self.items, self.item, ITEM)):
            if table and not key:
                raise ValueError(f"data.{role}s needs data.{role}, the log's {role} column.")
        check_label(self)
        named = (self.categorical, self.numeric, self.lists, self.vectors, self.text)
        kinds = [plain_name(column) for columns in named for column in set(columns)]
        if twice := next((column for column in kinds if kinds.count(column) > 1), None):
            raise ValueError(
                f"name '{twice}' in only one of categorical, numeric, lists, vectors and text."
            )
        if both := {*map(plain_name, self.hash)} & {*map(plain_name, self.numeric)}:
            raise ValueError(f"'{min(both)}' is numeric, and only categories can be hashed.")
        if self.split.dates and not self.time:
            raise ValueError("data.split.dates needs data.time.")
        if self.max_age and not self.timed:
            raise ValueError("data.max_age needs data.time, and a split that is not random.")
        tables = (self.users, self.items, *self.entities.values())
        if not self.timed and any(table and table.valid_from for table in tables):
            raise ValueError("valid_from needs data.time, and a split that is not random.")
        for name, entity in self.entities.items():
            if name in (USER, ITEM):
                raise ValueError(f"give the {name} table as data.{name}s.")
            if not entity.key:
                raise ValueError(f"add data.entities.{name}.key, the column of its IDs.")
        return self

    @model_validator(mode="after")
    def _sound_graph(self) -> Self:
        for key, table in (("triples", self.triples), ("history", self.history)):
            if table and len(self.roots) < 2:
                raise ValueError(f"data.{key} needs data.user and data.item.")
            if table and table.time and not self.timed:
                raise ValueError(f"data.{key}.time needs data.time, and a split by time.")
        return self

    @model_validator(mode="after")
    def _sound_targets(self) -> Self:
        check_targets(self)
        return self

    @model_validator(mode="after")
    def _sound_content(self) -> Self:
        if self.text_model and not self.text:
            raise ValueError("data.text_model needs data.text, the columns that it reads.")
        for key in ("outcomes", "hash"):
            for column in getattr(self, key):
                if self.declared_kind(column) == "vector":
                    raise ValueError(f"'{column}' is text or a vector. Take it out of data.{key}.")
        return self

    @model_validator(mode="after")
    def _no_leak(self) -> Self:
        if self.position and plain_name(self.position) in map(plain_name, self.context):
            raise ValueError(
                f"'{self.position}' is data.position, which is not known when a page is ordered. "
                "Take it out of data.context."
            )
        if plain_name(self.position or "") in map(plain_name, self.label_columns):
            raise ValueError(f"'{self.position}' holds a label, so it cannot be data.position.")
        for column in filter(None, (*self.context, self.user, self.item)):
            if secret := self.secret_in(column):
                raise ValueError(
                    f"'{column}' gives away {secret}, so its own row cannot read it. "
                    "Take it out of data.context, data.user and data.item."
                    + " If it is known in time, add it to data.known."
                    * ("outcome" in secret)
                )
        if self.baseline_score and (secret := self.secret_in(self.baseline_score)):
            raise ValueError(f"data.baseline_score is {secret}, not a score given beforehand.")
        pair = {plain_name(column) for column in self.roots.values()}
        for name, edges in self.relations.items():
            ends = set(map(plain_name, edges.between))
            if edges.path in self.log_paths and ends == pair and not (edges.time or edges.query):
                raise ValueError(
                    f"data.relations.{name} is the log without its times, so each row would see "
                    "itself. Take it out: the log's rows are edges already."
                )
        return self

    def secret_in(self, column: str) -> str | None:
        """The label or outcome that `column` holds under any spelling, or shares a source with."""
        sources = {plain_name(name): plain_name(rule.source) for name, rule in self.derive.items()}

        def spellings(name: str) -> set[str]:
            return {plain_name(name), sources.get(plain_name(name), plain_name(name))}

        secrets = [(target.label, "the label") for target in self.all_targets]
        secrets += [(target.label_time, "the label's time") for target in self.all_targets]
        secrets += [(name, "the outcome") for name in self.outcomes if not self.is_known(column)]
        for name, role in secrets:
            if name and spellings(name) & spellings(column):
                return f"{role} '{name}'"
        return None

    def declared_kind(self, column: str) -> Kind | None:
        """The kind that the settings give a column, if they do."""
        named: dict[Kind, Iterable[str]] = {"list": [c for c, mark in self.lists.items() if mark]}
        named |= {"categorical": self.categorical, "numeric": self.numeric}
        named |= {"vector": (*self.vectors, *self.text)}
        if self.position and plain_name(column) == plain_name(self.position):
            return "numeric"
        return next((k for k in named if plain_name(column) in map(plain_name, named[k])), None)

    def without_kinds(self, columns: Iterable[str]) -> Self:
        """The settings without what they say of the kinds of these columns."""
        gone, values = set(map(plain_name, columns)), dict(self)
        for key in KIND_KEYS:
            kept = [column for column in values[key] if plain_name(column) not in gone]
            values[key] = {c: values[key][c] for c in kept} if key in ("lists", "hash") else kept
        return type(self).parse(values | ({} if values["text"] else {"text_model": None}), "data")

    def is_known(self, name: str) -> bool:
        return plain_name(name) in map(plain_name, self.known)

    def is_text(self, column: str) -> bool:
        return plain_name(column) in map(plain_name, self.text)

    def list_separator(self, column: str) -> str:
        return by_plain_name(self.lists).get(plain_name(column)) or "|"

    def buckets_of(self, column: str) -> int | None:
        return by_plain_name(self.hash).get(plain_name(column))

    def key_of(self, name: str) -> str:
        """The setting that holds the table of a node type."""
        return f"data.{name}s" if name in self.roots else f"data.entities.{name}"

    @property
    def further_targets(self) -> tuple[TargetSettings, ...]:
        return tuple(TargetSettings(name=t) if isinstance(t, str) else t for t in self.targets)

    @property
    @once
    def all_targets(self) -> tuple[TargetSettings, ...]:
        """The label and then each further target, with their defaults filled in."""
        shared = {"label", "positive", "threshold", "label_time", "window"}
        found = [TargetSettings(name=self.target_names[0], **self.model_dump(include=shared))]
        for target in self.further_targets:
            kinds = {"positive": target.positive or (target.name,)} if self.event else {}
            column = {} if self.event else {"label": target.label or target.name}
            window = {"window": target.window or self.window}
            found.append(target.model_copy(update=kinds | column | window))
        return tuple(found)

    @property
    def timed_targets(self) -> list[int]:
        """The numbers, from 1, of the further targets that do not arrive with the label."""
        further = enumerate(self.further_targets, start=1)
        return [k for k, target in further if self.event or target.label_time or target.window]

    @property
    def labelled(self) -> bool:
        """False for a log of positives only, whose negatives are sampled."""
        return bool(self.label or self.event)

    @property
    def has_late_labels(self) -> bool:
        return bool(self.label_time or self.window or self.event or self.timed_targets)

    @property
    def label_columns(self) -> list[str]:
        """The columns that the labels and their times are read from."""
        names = (name for target in self.all_targets for name in (target.label, target.label_time))
        return list(filter(None, (self.event, *names)))

    @property
    def target_names(self) -> list[str]:
        """What the label and each further target are called."""
        return [
            self.label or next(iter(self.positive), "label"),
            *(t.name for t in self.further_targets),
        ]

    def score_columns(self, first: str = "score") -> list[str]:
        """The names of the columns that hold each target's score."""
        return [first, *(f"{first}_{target.name}" for target in self.further_targets)]

    @property
    def given_targets(self) -> tuple[int | None, ...]:
        """For the label and then each further target, the number of the one that it is `given`."""
        names = list(map(plain_name, self.target_names))
        return tuple(
            names.index(plain_name(t.given)) if t.given else None for t in self.all_targets
        )

    @property
    def outcome_columns(self) -> list[str]:
        """The outcomes, and the other columns that later rows read as outcomes."""
        columns = list(self.outcomes)
        for column in filter(None, [self.position]):
            if plain_name(column) not in map(plain_name, columns):
                columns.append(column)
        return columns

    @property
    def log_paths(self) -> list[str]:
        return [path for path in (self.path, self.split.valid, self.split.test) if path]

    @property
    def side_paths(self) -> list[str]:
        """The paths of the entity tables, the relation tables, the triples and the history."""
        tables = (*self.tables.values(), *self.relations.values(), self.triples, self.history)
        return [table.path for table in tables if table]

    @property
    def timed(self) -> bool:
        return self.time is not None and not self.split.random

    @property
    def roots(self) -> dict[str, str]:
        """The log's ID columns, by node type."""
        return {role: key for role, key in ((USER, self.user), (ITEM, self.item)) if key}

    @property
    @once
    def event_id(self) -> str:
        """The column that holds an event's ID, in added events and in the files."""
        read = [*self.scored_columns, *self.label_columns, *self.outcome_columns, *self.drop]
        read += filter(None, (self.time if self.timed else None, self.page, self.weight))
        names = map(plain_name, (*read, *(source_of(name, self.derive) for name in read)))
        return "_event_id" if "event_id" in names else "event_id"

    @property
    def scored_columns(self) -> list[str]:
        """The columns that a row needs to be scored."""
        return [*self.roots.values(), *self.context]

    @property
    def tables(self) -> dict[str, EntityTable]:
        """Entity tables by node type, each with its key filled in."""
        given = {USER: self.users, ITEM: self.items, **self.entities}
        return {
            name: table.model_copy(update={"key": table.key or self.roots[name]})
            for name, table in given.items()
            if table
        }
