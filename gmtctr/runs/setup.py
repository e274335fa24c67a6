"""The settings that scoring needs, as well as training."""

from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, SerializeAsAny, field_validator

from gmtctr.batches.batch import Reads
from gmtctr.batches.loader import Loader
from gmtctr.data.dataset import TRAIN, Dataset
from gmtctr.data.schema import DataSettings
from gmtctr.data.times import Duration, parse_duration
from gmtctr.errors import InputError
from gmtctr.features.block import ROW_BLOCKS
from gmtctr.features.counters import DEFAULT_BLOCKS
from gmtctr.features.page import TOLERANCE
from gmtctr.graph.recipe import GraphSettings
from gmtctr.graph.store.build import need_both_ends
from gmtctr.graph.store.graph import Graph, GraphView
from gmtctr.graph.visibility import Visibility
from gmtctr.io.settings import Names
from gmtctr.models.base import ModelSettings, NetworkSettings
from gmtctr.models.heads import HeadSettings
from gmtctr.models.registry import architecture
from gmtctr.settings import Settings


class FeatureSettings(Settings):
    history: bool = False  # give a tabular model the as-of counters, as numeric fields
    blocks: Names = (*DEFAULT_BLOCKS, "walks", "spectral")  # the blocks of counters
    page: bool = False  # add how each number compares with the page's others
    tolerance: NonNegativeFloat = TOLERANCE  # numbers that differ by no more share their rank

    @field_validator("blocks")
    @classmethod
    def _known(cls, blocks: tuple[str, ...]) -> tuple[str, ...]:
        if not blocks or len(set(blocks)) < len(blocks):
            raise ValueError("name at least one block, and each only once.")
        return tuple(map(ROW_BLOCKS.checked, blocks))


class Setup(Settings):
    model: SerializeAsAny[ModelSettings]
    graph: GraphSettings = GraphSettings()
    features: FeatureSettings = FeatureSettings()
    head: HeadSettings = HeadSettings()
    visibility: Literal["rolling", "frozen"] = "rolling"  # whether held-out rows see each other
    delay: Duration = "0s"  # how late feedback arrives
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0  # fixes weights, shuffling and draws

    @field_validator("model", mode="before")
    @classmethod
    def _of_its_architecture(cls, model: Any) -> Any:
        if isinstance(model, dict):
            return architecture(str(model.get("architecture"))).settings.parse(model, "model")
        return model

    def reads(self) -> Reads:
        reads, features = self.model.reads(), self.features
        history, page = reads.history or features.history, reads.page or features.page
        return replace(
            reads, history=history, blocks=features.blocks, page=page, tolerance=features.tolerance
        )

    def needs_graph(self, data: DataSettings) -> bool:
        """On a log with neither users nor items, trees read the fields alone."""
        reads = self.reads()
        if not (data.roots or isinstance(self.model, NetworkSettings)):
            return False
        if reads.neighbourhood or reads.sequence or (reads.history and not data.roots):
            need_both_ends(data)
        return reads.graph

    def loader(
        self, dataset: Dataset, graph: Graph | None, visibility: Visibility | None = None
    ) -> Loader:
        """What fills the model's batches, in training and in scoring alike."""
        visibility = visibility or self.visibility_in(dataset)
        view = GraphView(graph, self.graph, visibility) if graph else None
        return Loader(dataset, view, self.reads(), self.seed)

    def visibility_in(self, dataset: Dataset) -> Visibility:
        delay, log = parse_duration(self.delay), dataset.log
        if not dataset.settings.timed:
            if delay:
                raise InputError(f"delay={self.delay} needs a timed log: give data.time.")
            return Visibility("untimed", dataset.cutoff)
        if self.visibility == "frozen" and log.as_of[log.part == TRAIN].max() >= dataset.cutoff:
            raise InputError("visibility=frozen needs a split in which training rows come first.")
        return Visibility(self.visibility, dataset.cutoff, max(delay, dataset.codecs.lag))
