"""The small interface through which any fitted model is scored and stored."""

from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from safetensors.torch import load_file, save

from gmtctr.batches.batch import Batch, Inputs
from gmtctr.batches.loader import Loader
from gmtctr.data.chunks import in_chunks
from gmtctr.data.dataset import Impressions
from gmtctr.models.base import ModelSettings, Network
from gmtctr.models.lightgbm import Trees, library
from gmtctr.models.registry import architecture

WEIGHTS, _TREES = "weights.safetensors", "trees.txt"
_BATCH = 512


class Scorer(Protocol):
    parameters: int

    def probabilities(self, batch: Batch) -> np.ndarray: ...

    def save(self, folder: Path) -> None: ...


class NetworkScorer:
    def __init__(self, network: Network) -> None:
        self.network = network
        self.parameters = sum(weights.numel() for weights in network.parameters())

    @torch.no_grad()
    def probabilities(self, batch: Batch) -> np.ndarray:
        device = next(self.network.parameters()).device
        return self.network.eval()(batch.to(device)).logits.cpu().double().sigmoid().numpy()

    def save(self, folder: Path) -> None:
        state = {
            name: value.cpu().contiguous() for name, value in self.network.state_dict().items()
        }
        (folder / WEIGHTS).write_bytes(save(state))


class TreeScorer:
    def __init__(self, trees: Trees, booster: Any) -> None:
        self.trees, self.booster = trees, booster
        self.parameters = sum(tree["num_leaves"] for tree in booster.dump_model()["tree_info"])

    def probabilities(self, batch: Batch) -> np.ndarray:
        return self.booster.predict(self.trees.matrix(batch), num_threads=torch.get_num_threads())

    def save(self, folder: Path) -> None:
        (folder / _TREES).write_text(self.booster.model_to_string(), encoding="utf-8")


def build_model(settings: ModelSettings, inputs: Inputs) -> Network | Trees:
    return architecture(settings.architecture).build(settings, inputs)


def load_scorer(folder: Path, settings: ModelSettings, inputs: Inputs) -> Scorer:
    model = build_model(settings, inputs)
    if isinstance(model, Trees):
        text = (folder / _TREES).read_text(encoding="utf-8")
        return TreeScorer(model, library().Booster(model_str=text))
    model.load_state_dict(load_file(folder / WEIGHTS))
    return NetworkScorer(model)


def in_batches(rows: np.ndarray, size: int = _BATCH) -> list[np.ndarray]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def score_rows(
    scorer: Scorer, loader: Loader, table: Impressions, rows: np.ndarray, draws: int | None = None
) -> np.ndarray:
    """Click probabilities, averaged over draws of the neighbourhood."""
    draws = draws or loader.reads.scoring_draws

    def of_batch(part: np.ndarray) -> np.ndarray:
        batches = (loader.scoring(table, part, draw) for draw in range(draws))
        return np.sum([scorer.probabilities(batch) for batch in batches], axis=0) / draws

    return in_chunks(lambda at: np.concatenate([np.zeros(0), *map(of_batch, in_batches(at))]), rows)
