"""The timed heterogeneous graph, and its folder."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from gmtctr.graph.recipe import GraphSettings
from gmtctr.graph.store.edges import Edges, Nodes
from gmtctr.graph.store.history import History
from gmtctr.graph.store.huge_pages import ask_for_huge_pages
from gmtctr.graph.store.timeline import Timeline
from gmtctr.graph.store.traits import Traits
from gmtctr.graph.visibility import Visibility
from gmtctr.io.chunks import Arrays
from gmtctr.storage import check_format, map_arrays, read_json, save_arrays, write_json

FORMAT_VERSION = 2
_PARTS = {"nodes": Nodes, "edges": Edges, "history": History, "traits": Traits}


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

    def type_of(self, channel: int) -> int:
        """The node type that a channel leaves."""
        return int(np.searchsorted(self.edges.first_channel, channel, side="right")) - 1

    def read_only(self) -> Self:
        """The same arrays, typed as stored ones are, or every kernel would be compiled again."""

        def locked(value: Any) -> Any:
            if isinstance(value, np.ndarray):
                value = value.view()
                value.flags.writeable = False
            return value

        parts = {name: part(*map(locked, getattr(self, name))) for name, part in _PARTS.items()}
        return replace(
            self, **parts, timeline=self.timeline and Timeline(*map(locked, self.timeline))
        )

    def save(self, folder: Path) -> None:
        for name in _PARTS:
            part = getattr(self, name)._asdict()
            save_arrays(folder / name, {k: a for k, a in part.items() if isinstance(a, np.ndarray)})
        if self.timeline:
            save_arrays(folder / "timeline", self.timeline._asdict())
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
        timeline = map_arrays(folder / "timeline")
        return cls(
            tuple(names["types"]),
            tuple(names["relations"]),
            tuple((name, root) for name, root in names["groupings"]),
            **{name: part(**arrays[name]) for name, part in _PARTS.items()},
            timeline=Timeline(**timeline) if timeline else None,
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
