"""The timed heterogeneous graph, and its folder."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from gmtctr.data.schema import HISTORY
from gmtctr.graph.recipe import GraphSettings
from gmtctr.graph.store.edges import Edges, Nodes
from gmtctr.graph.store.history import History
from gmtctr.graph.store.huge_pages import ask_for_huge_pages
from gmtctr.graph.store.spectra import Spectra
from gmtctr.graph.store.timeline import Timeline
from gmtctr.graph.store.traits import Traits
from gmtctr.graph.visibility import Visibility
from gmtctr.io.chunks import Arrays
from gmtctr.storage import check_format, map_arrays, read_json, save_arrays, write_json

FORMAT_VERSION = 2
_PARTS = {"nodes": Nodes, "edges": Edges, "history": History, "traits": Traits}
_OPTIONAL_PARTS = {"timeline": Timeline, "spectra": Spectra}


@dataclass(frozen=True)
class Graph:
    types: tuple[str, ...]  # users first, then items
    relations: tuple[str, ...]  # besides the log
    groupings: tuple[tuple[str, int], ...]  # relations to groups, and whose groups: 0 or 1
    nodes: Nodes
    edges: Edges
    history: History
    traits: Traits
    timeline: Timeline | None = None  # with this, the last of the `relations` is NEAREST
    spectra: Spectra | None = None

    def type_of(self, channel: int) -> int:
        """The node type that a channel leaves."""
        return int(np.searchsorted(self.edges.first_channel, channel, side="right")) - 1

    @property
    def history_channel(self) -> int | None:
        """The channel from users to the items of data.history."""
        if HISTORY not in self.relations:
            return None
        return int(np.argmax(self.edges.relation == 1 + self.relations.index(HISTORY)))

    def read_only(self) -> Self:
        """The same arrays, typed as stored ones are, or every kernel would be compiled again."""

        def locked(value: Any) -> Any:
            if isinstance(value, np.ndarray):
                value = value.view()
                value.flags.writeable = False
            return value

        parts = {name: type(part)(*map(locked, part)) for name, part in self._parts().items()}
        return replace(self, **parts)

    def _parts(self) -> dict[str, Any]:
        return {name: part for name in _PARTS | _OPTIONAL_PARTS if (part := getattr(self, name))}

    def save(self, folder: Path) -> None:
        for name, part in self._parts().items():
            arrays_of = part._asdict()
            save_arrays(
                folder / name, {k: a for k, a in arrays_of.items() if isinstance(a, np.ndarray)}
            )
        names = {"types": self.types, "relations": self.relations, "groupings": self.groupings}
        layout = {"format_version": FORMAT_VERSION, "sum_shift": self.history.sum_shift}
        write_json(folder / "graph.json", layout | names)

    @classmethod
    def load(cls, folder: Path) -> Self:
        names = read_json(folder / "graph.json")
        check_format(names, FORMAT_VERSION, f"{folder} holds a graph")
        return cls.assembled(folder, names, map_parts(folder))

    @classmethod
    def assembled(cls, folder: Path, names: dict[str, Any], arrays: dict[str, Any]) -> Self:
        """The graph in `folder`, from its description and the arrays of its parts."""
        arrays["history"]["sum_shift"] = names["sum_shift"]
        arrays = arrays | {name: map_arrays(folder / name) for name in _OPTIONAL_PARTS}
        kinds: dict[str, Any] = _PARTS | _OPTIONAL_PARTS
        return cls(
            tuple(names["types"]),
            tuple(names["relations"]),
            tuple((name, root) for name, root in names["groupings"]),
            **{name: part(**arrays[name]) for name, part in kinds.items() if arrays[name]},
        ).read_only()


def map_parts(folder: Path) -> dict[str, Arrays]:
    """The arrays of each part of a stored graph."""
    arrays = {name: map_arrays(folder / name) for name in _PARTS}
    ask_for_huge_pages([array for part in arrays.values() for array in part.values()])
    return arrays


@dataclass(frozen=True)
class GraphView:
    """A graph, with how it is sampled and what of it may be seen."""

    graph: Graph
    recipe: GraphSettings
    visibility: Visibility
    folds: tuple["Fold", ...] = ()  # in training on an untimed log: all but the last fold


class Fold(NamedTuple):
    """The training rows of an untimed log from the fold before up to the place `end`."""

    end: int
    view: GraphView  # it must be given no row from `end` on
