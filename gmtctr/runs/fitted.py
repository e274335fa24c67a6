"""The small interface through which any fitted model is scored and stored."""

from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from safetensors.torch import load_file, save
from scipy.special import expit
from torch import Tensor

from gmtctr.batches.batch import Batch, Inputs
from gmtctr.batches.loader import Loader
from gmtctr.data.dataset import Impressions
from gmtctr.io.chunks import in_chunks
from gmtctr.models.base import ModelSettings, Network
from gmtctr.models.lightgbm import Trees, library
from gmtctr.models.registry import architecture
from gmtctr.storage import read_json, write_json

WEIGHTS, _TREES, _CORRECTION = "weights.safetensors", "trees.txt", "correction.json"
_BATCH = 512


class FittedModel(Protocol):
    parameters: int
    shift: float  # added to the log-odds, to make up for negatives left out of training

    def probabilities(self, batch: Batch) -> np.ndarray: ...

    def save(self, folder: Path) -> None: ...


class FittedNetwork:
    def __init__(self, network: Network, shift: float = 0.0) -> None:
        self.network, self.shift = network, shift
        self.parameters = sum(weights.numel() for weights in network.parameters())

    def scores(self, batch: Batch) -> Tensor:
        """The probabilities, in operations that ONNX can hold too."""
        logits = self.network.target_head(self.network(batch), batch)[:, 0]
        return (logits.double() + self.shift).sigmoid()

    @torch.no_grad()
    def probabilities(self, batch: Batch) -> np.ndarray:
        if self.network.training:
            self.network.eval()
        return self.scores(batch.to(next(self.network.parameters()).device)).cpu().numpy()

    def save(self, folder: Path) -> None:
        state = {
            name: value.cpu().contiguous() for name, value in self.network.state_dict().items()
        }
        (folder / WEIGHTS).write_bytes(save(state))
        _save_shift(folder, self.shift)


class FittedTrees:
    def __init__(self, trees: Trees, booster: Any, shift: float = 0.0) -> None:
        self.trees, self.booster, self.shift = trees, booster, shift
        self.parameters = sum(tree["num_leaves"] for tree in booster.dump_model()["tree_info"])

    def probabilities(self, batch: Batch) -> np.ndarray:
        matrix, threads = self.trees.matrix(batch), torch.get_num_threads()
        return expit(self.booster.predict(matrix, raw_score=True, num_threads=threads) + self.shift)

    def save(self, folder: Path) -> None:
        (folder / _TREES).write_text(self.booster.model_to_string(), encoding="utf-8")
        _save_shift(folder, self.shift)


def _save_shift(folder: Path, shift: float) -> None:
    if shift:
        write_json(folder / _CORRECTION, {"shift": shift})


def build_model(settings: ModelSettings, inputs: Inputs) -> Network | Trees:
    # Once glibc has freed a block this large, it keeps the memory of smaller ones for the next
    # batch, instead of returning it and faulting every page in again (see M_MMAP_THRESHOLD).
    np.empty(30 << 20, np.uint8)
    return architecture(settings.architecture).build(settings, inputs)


def load_fitted(folder: Path, settings: ModelSettings, inputs: Inputs) -> FittedModel:
    model = build_model(settings, inputs)
    shift = read_json(folder / _CORRECTION)["shift"] if (folder / _CORRECTION).exists() else 0.0
    if isinstance(model, Trees):
        text = (folder / _TREES).read_text(encoding="utf-8")
        return FittedTrees(model, library().Booster(model_str=text), shift)
    model.load_state_dict(load_file(folder / WEIGHTS))
    return FittedNetwork(model, shift)


def in_batches(rows: np.ndarray, size: int = _BATCH) -> list[np.ndarray]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def score_rows(
    model: FittedModel,
    loader: Loader,
    table: Impressions,
    rows: np.ndarray,
    draws: int | None = None,
) -> np.ndarray:
    """Click probabilities, averaged over draws of the neighbourhood."""
    draws = draws or loader.reads.scoring_draws

    def of_batch(part: np.ndarray) -> np.ndarray:
        batches = (loader.scoring(table, part, draw) for draw in range(draws))
        return np.sum([model.probabilities(batch) for batch in batches], axis=0) / draws

    return in_chunks(lambda at: np.concatenate([np.zeros(0), *map(of_batch, in_batches(at))]), rows)
