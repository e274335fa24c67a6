"""The small interface through which any fitted model is scored and stored."""

from collections.abc import Sequence
from contextlib import closing
from itertools import islice, product
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from safetensors.torch import load_file, save
from torch import Tensor

from gmtctr.batches.batch import Batch, Inputs
from gmtctr.batches.loader import Loader
from gmtctr.batches.pool import LoaderPool
from gmtctr.data.dataset import Impressions
from gmtctr.io.chunks import in_chunks
from gmtctr.models.base import ModelSettings, Network
from gmtctr.models.graph.gmt_frozen import frozen
from gmtctr.models.heads import attach_head
from gmtctr.models.lightgbm import Trees, library
from gmtctr.models.registry import architecture
from gmtctr.runs.calibration import Calibration
from gmtctr.runs.setup import Setup

WEIGHTS = "weights.safetensors"


class FittedModel(Protocol):
    parameters: int
    calibration: Calibration

    def probabilities(self, batch: Batch) -> np.ndarray:
        """(rows, targets)"""

    def save(self, folder: Path) -> None: ...


class FittedNetwork:
    def __init__(self, network: Network, calibration: Calibration, final: bool = False) -> None:
        """If the weights are `final`, they may be laid out once for quicker scoring."""
        self.network, self.calibration = network, calibration
        self._forward = frozen(network) if final else network
        self._device = next(network.parameters()).device
        self.parameters = sum(weights.numel() for weights in network.parameters())

    def scores(self, batch: Batch) -> Tensor:
        """The probabilities, in operations that ONNX can hold too."""
        return self.calibration(self.network.target_head(self.network(batch), batch))

    @torch.no_grad()
    def probabilities(self, batch: Batch) -> np.ndarray:
        if self.network.training:
            self.network.eval()
        batch = batch.to(self._device)
        return self.calibration(self.network.target_head(self._forward(batch), batch)).cpu().numpy()

    def save(self, folder: Path) -> None:
        state = {
            name: value.cpu().contiguous() for name, value in self.network.state_dict().items()
        }
        (folder / WEIGHTS).write_bytes(save(state))
        self.calibration.save(folder)


class FittedTrees:
    """One booster for each target."""

    def __init__(self, trees: Trees, boosters: Sequence[Any], calibration: Calibration) -> None:
        self.trees, self.boosters, self.calibration = trees, boosters, calibration
        dumped = [tree for booster in boosters for tree in booster.dump_model()["tree_info"]]
        self.parameters = sum(tree["num_leaves"] for tree in dumped)

    def probabilities(self, batch: Batch) -> np.ndarray:
        matrix, threads = self.trees.matrix(batch), torch.get_num_threads()
        if self.boosters[0].num_feature() > matrix.shape[1]:  # the slot, which scoring leaves at 0
            matrix = np.pad(matrix, ((0, 0), (0, 1)))
        logits = [b.predict(matrix, raw_score=True, num_threads=threads) for b in self.boosters]
        return self.calibration(torch.from_numpy(np.column_stack(logits))).numpy()

    def save(self, folder: Path) -> None:
        for target, booster in enumerate(self.boosters):
            _trees_file(folder, target).write_text(booster.model_to_string(), encoding="utf-8")
        self.calibration.save(folder)


def _trees_file(folder: Path, target: int) -> Path:
    return folder / (f"trees-{target}.txt" if target else "trees.txt")


def build_model(settings: ModelSettings, inputs: Inputs) -> Network | Trees:
    # Once glibc has freed a block this large, it keeps the memory of smaller ones for the next
    # batch, instead of returning it and faulting every page in again (see M_MMAP_THRESHOLD).
    np.empty(30 << 20, np.uint8)
    return architecture(settings.architecture).build(settings, inputs)


def load_fitted(
    folder: Path, setup: Setup, loader: Loader, device: torch.device | str = "cpu"
) -> FittedModel:
    """A network scores on `device`, to which it moves each batch. Trees always use the CPU."""
    data, model = loader.dataset.settings, build_model(setup.model, loader.inputs)
    calibration = Calibration.load(folder, data.given_targets)
    if isinstance(model, Trees):
        files = [_trees_file(folder, target) for target in range(len(data.given_targets))]
        boosters = [library().Booster(model_str=f.read_text(encoding="utf-8")) for f in files]
        return FittedTrees(model, boosters, calibration)
    attach_head(model, setup.head, data, loader.inputs)
    model.load_state_dict(load_file(folder / WEIGHTS))
    return FittedNetwork(model.to(device), calibration, final=True)


def score_batches(
    model: FittedModel,
    loader: Loader | LoaderPool,
    table: Impressions,
    batches: Sequence[np.ndarray],
    draws: int | None = None,
    as_shown: bool = False,
) -> np.ndarray:
    """The probabilities of these rows, averaged over draws of the neighbourhood: (rows, targets).

    With `as_shown`, the rows are the log's, and the slot of each has its effect.
    """
    pool = loader if isinstance(loader, LoaderPool) else LoaderPool(loader)
    draws = draws or pool.loader.reads.scoring_draws

    def fill(filler: Loader, task: tuple[np.ndarray, int]) -> Batch:
        batch = filler.scoring(table, *task)
        return filler.with_position(batch, task[0]) if as_shown else batch

    with closing(pool.map(fill, product(batches, range(draws)))) as filled:
        found = map(model.probabilities, filled)
        scores = [np.sum(list(islice(found, draws)), axis=0) / draws for _ in batches]
    return np.concatenate([np.zeros((0, len(model.calibration.given))), *scores])


def score_rows(
    model: FittedModel, loader: Loader, table: Impressions, rows: np.ndarray
) -> np.ndarray:
    """(rows, targets). `rows` are ascending, and if the model reads pages, make up whole ones."""

    def score(chunk: np.ndarray) -> np.ndarray:
        batches = loader.batches_of(table, chunk)
        scores = score_batches(model, loader, table, batches)
        if loader.reads.page:
            scores = scores[np.argsort(np.concatenate([chunk[:0], *batches]))]
        return model.calibration.after_silence(scores, loader.silence(table.as_of[chunk]))

    return score(rows) if loader.reads.page else in_chunks(score, rows)
