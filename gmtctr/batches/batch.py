"""What a model asks for, and what it is given."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from gmtctr.batches.transfer import moved
from gmtctr.data.fields import Field
from gmtctr.errors import InputError
from gmtctr.features.counters import DEFAULT_BLOCKS
from gmtctr.features.masks import Mask
from gmtctr.features.node_features import NodeFeature
from gmtctr.features.page import TOLERANCE
from gmtctr.nn.embedding import FieldValues


@dataclass(frozen=True)
class Reads:
    """What a model needs beyond a row's fields. The loader builds nothing else."""

    history: bool = False  # the row's as-of counters
    sequence: int = 0  # how many of the user's latest clicks; not beside a neighbourhood
    neighbourhood: bool = False
    masks: tuple[Mask, ...] = ()
    node_features: tuple[NodeFeature, ...] = ()
    draws: int = 1  # neighbourhoods per training row
    redraw_share: float = 1.0  # of the rows, those that get more than the first
    scoring_draws: int = 1
    blocks: tuple[str, ...] = DEFAULT_BLOCKS  # of the counters; `features.blocks` replaces this
    page: bool = False  # the other candidates: a batch then holds whole pages
    tolerance: float = TOLERANCE  # of ranks within a page; `features.tolerance` replaces this
    root_masks: bool = False  # the masks have lines for the two roots alone

    def __post_init__(self) -> None:
        if self.sequence and self.neighbourhood:
            raise InputError("A model can read a sequence or a neighbourhood, but not both.")

    @property
    def graph(self) -> bool:
        return self.history or self.neighbourhood or self.sequence > 0


@dataclass(frozen=True)
class Inputs:
    """The shape of a data set's batches, from which a model sizes itself."""

    fields: tuple[Field, ...]  # of a row; beside a neighbourhood, only those of its context
    node_fields: tuple[tuple[Field, ...], ...] = ()  # per node type, users and items first
    node_features: int = 0
    counters: int = 0
    outcomes: int = 0
    relations: tuple[tuple[int, int, int], ...] = ()  # (from type, kind of link, to type)
    item_fields: tuple[Field, ...] = ()  # beside a sequence; `fields` then leaves them out
    timed: bool = False  # beside a neighbourhood: whether the log has times


@dataclass(frozen=True)
class TypedNodes:
    """A batch's nodes of one type."""

    values: FieldValues  # of each distinct node, once
    index: Tensor  # (nodes,) into `values`
    roots: Tensor  # (rows,) into `values`, for users and items; empty for other types
    features: Tensor  # (nodes, Inputs.node_features)


@dataclass(frozen=True)
class Neighbourhoods:
    """The nodes of all rows end to end, with no padding. A row's first two are its roots."""

    offsets: Tensor  # (rows + 1,)
    row: Tensor  # (nodes,)
    side: Tensor  # (nodes,): 0 for the user's, 1 for the item's
    types: tuple[TypedNodes, ...]
    place: Tensor  # (nodes,): where each stands when the types are laid end to end
    masks: Tensor  # (rows, masks, n, n); or (rows, masks, 2, n), for `Reads.root_masks`
    links: Tensor  # (rows, n, n): the kind of edge between two nodes


@dataclass(frozen=True)
class Sequences:
    """Each user's latest clicks, oldest first. Padding is on the left."""

    items: FieldValues  # each row's candidate, then each clicked item once
    steps: Tensor  # (rows, Reads.sequence): into `items`, or PADDING
    ages: Tensor  # likewise: microseconds before the row; an untimed log's clicks are 1 s apart


@dataclass(frozen=True)
class Batch:
    """A log row that is drawn several times is several rows here."""

    fields: FieldValues
    label: Tensor | None = None  # (rows,); absent when scoring
    outcomes: Tensor | None = None  # (rows, Inputs.outcomes): targets, never input
    source: Tensor | None = None  # (rows,): which of the batch's log rows each is a draw of
    counters: Tensor | None = None  # (rows, Inputs.counters)
    neighbourhoods: Neighbourhoods | None = None
    sequences: Sequences | None = None
    pages: Tensor | None = (
        None  # (pages + 1,): where the rows of each page start, then their number
    )
    position: Tensor | None = None  # (rows,): the logged slot, for the head alone; -1 if unknown
    targets: Tensor | None = None  # (rows, further targets): 0, 1, or -1 while it is not known
    offset: Tensor | None = None  # (rows,): `Log.offset`, for the objective alone

    def to(self, device: torch.device) -> Self:
        return moved(self, device)
