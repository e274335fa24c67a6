"""A built graph, for a user to look at and export."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import networkx as nx
import pandas as pd

from gmtctr.data.dataset import Dataset
from gmtctr.data.new_rows import impressions_of
from gmtctr.graph.export import formats, pyg
from gmtctr.graph.sampling.plan import make_plan
from gmtctr.graph.sampling.sampler import Sampler, roots_of
from gmtctr.graph.store.graph import GraphView
from gmtctr.io.reader import open_reader
from gmtctr.io.settings import FileSettings

if TYPE_CHECKING:
    from torch_geometric.data import HeteroData


@dataclass(frozen=True, repr=False)
class GraphExplorer:
    _dataset: Dataset
    _view: GraphView
    _seed: int

    def __post_init__(self) -> None:
        make_plan(self._view.graph, self._view.recipe)  # refuses a recipe that training would

    def summary(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Nodes and their degrees by type, and edges by relation."""
        return formats.summary(self._view.graph)

    def __repr__(self) -> str:
        return "\n\n".join(table.to_string(index=False) for table in self.summary())

    def _repr_html_(self) -> str:
        return "".join(table.to_html(index=False) for table in self.summary())

    def to_pyg(self, held_out: bool = False) -> "HeteroData":
        """With `held_out`, it also has the edges from after the training rows."""
        data = pyg.to_pyg(self._view, self._dataset)
        return data if held_out else pyg.without_held_out(data)

    def to_networkx(self) -> nx.MultiGraph:
        return formats.to_networkx(self._view.graph, self._dataset)

    def neighbourhood(self, user: object, item: object, time: object = None) -> nx.Graph:
        """What a model is shown for this pair: at `time`, or just after the newest row."""
        data, view = self._dataset.settings, self._view
        row = {data.user: [user], data.item: [item]}
        if data.time and time is not None:
            row[data.time] = [time]
        with open_reader({}) as reader:
            table = reader.read([pd.DataFrame(row)], FileSettings(path=""), [])
            rows = impressions_of(table, self._dataset)
        roots = roots_of(view.graph, view.visibility, rows.user, rows.item, rows.time, self._seed)
        found = Sampler(view.graph, view.recipe, self._dataset)(roots)
        return formats.neighbourhood_to_networkx(view.graph, self._dataset, found, 0)
