"""Weighs what the sources and the model say of a candidate.

A model that was trained on impressions knows who clicks what an earlier ranker showed, but not
what is worth showing. So the order of a list also has a *prior*, from the sources' scores alone. It
picks the shortlist that the model scores. Both weights are fitted to validation requests.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch
from scipy.special import logit
from torch import Tensor

from gmtctr.storage import read_json, staged, write_json

FORMAT_VERSION = 1  # It must change with the features of a `Proposal`.
_HIDDEN, _STEPS, _BATCH, _RATE = 32, 300, 48, 0.03
# Penalties on the squared distance of weights from where they start, against a sum over requests.
_ON_LINEAR, _ON_HIDDEN, _ON_FEATURES = 5.0, 1.0, 100.0
_LEAST_SLOPE = 0.1  # of the model's logit


@dataclass(frozen=True)
class Prior:
    """A linear term and one hidden layer, on standardised features."""

    centre: np.ndarray
    spread: np.ndarray
    linear: np.ndarray
    inner: np.ndarray
    bias: np.ndarray
    outer: np.ndarray

    def __call__(self, features: np.ndarray) -> np.ndarray:
        x = (features - self.centre) / self.spread
        return x @ self.linear + np.tanh(x @ self.inner + self.bias) @ self.outer


@dataclass(frozen=True)
class Blend:
    prior: Prior
    weights: np.ndarray  # of the `terms`
    popular: int  # which window of popularity is best by itself, for figures to stand beside
    valid_ndcg: float = 0.0

    def save(self, path: Path, access: int) -> None:
        arrays = {name: array.tolist() for name, array in vars(self.prior).items()}
        record = vars(self) | {"prior": arrays, "weights": self.weights.tolist()}
        with staged(path, access) as draft:
            write_json(draft, record | {"format_version": FORMAT_VERSION})

    @classmethod
    def load(cls, path: Path) -> Self | None:
        """None if it is missing, damaged or of another format, since it can be fitted again."""
        with suppress(OSError, ValueError, KeyError, TypeError):
            if (record := read_json(path)).pop("format_version") == FORMAT_VERSION:
                prior = Prior(**{name: np.array(array) for name, array in record["prior"].items()})
                return cls(**record | {"prior": prior, "weights": np.array(record["weights"])})
        return None


def fit_prior(
    features: Sequence[np.ndarray], answers: Sequence[np.ndarray], start: np.ndarray
) -> Prior:
    """Fits a prior to each request's candidates' `features`, and which are its `answers`.

    With few requests, the weights stay near the linear ones that they `start` from.
    """
    width, random = len(start), torch.Generator().manual_seed(0)
    every = np.vstack([np.zeros((0, width)), *features]) if features else np.zeros((1, width))
    centre, spread = every.mean(axis=0), every.std(axis=0) + 0.1
    first = torch.from_numpy(start * spread).float()
    weights = [
        first.clone(),
        torch.randn(width, _HIDDEN, generator=random) / width**0.5,
        torch.randn(_HIDDEN, generator=random) / 2,
        torch.zeros(_HIDDEN),
    ]
    if features:
        x, wanted, padding = _padded([(request - centre) / spread for request in features], answers)
        linear, inner, bias, outer = (each.requires_grad_() for each in weights)
        optimiser = torch.optim.Adam(weights, _RATE)
        schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, _STEPS)
        for _ in range(min(_STEPS, 30 + len(x))):
            at = torch.randperm(len(x), generator=random)[:_BATCH]
            z = (batch := x[at]) @ linear + torch.tanh(batch @ inner + bias) @ outer
            size = _ON_LINEAR * (linear - first).square().sum()
            size += _ON_HIDDEN * (inner.square().sum() + outer.square().sum())
            optimiser.zero_grad()
            (_loss(z + padding[at], wanted[at]) + size / len(x)).backward()
            optimiser.step()
            schedule.step()
    return Prior(centre, spread, *(each.detach().double().numpy() for each in weights))


def terms(prior: np.ndarray, scores: np.ndarray, features: np.ndarray) -> np.ndarray:
    """What the final weights multiply: the model's logit, the prior, and each feature."""
    return np.column_stack([logit(scores.clip(1e-12, 1 - 1e-12)), prior, features])


def fit_weights(
    terms: Sequence[np.ndarray], answers: Sequence[np.ndarray], width: int
) -> np.ndarray:
    """With few requests, they stay near 1 for the model, a half for the prior, and 0."""
    start = torch.tensor([1.0, 0.5, *[0.0] * (width - 2)])
    if not terms:
        return start.double().numpy()
    x, wanted, padding = _padded([request - request.mean(axis=0) for request in terms], answers)
    weights = start.clone().requires_grad_()
    strength = torch.tensor([_ON_LINEAR] * 2 + [_ON_FEATURES] * (width - 2))
    optimiser = torch.optim.LBFGS([weights], max_iter=40, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        total = _loss(x @ weights + padding, wanted) + strength @ (weights - start) ** 2 / len(x)
        total.backward()
        return total

    optimiser.step(loss)
    weights.data[0].clamp_(_LEAST_SLOPE)
    return weights.detach().double().numpy()


def _padded(rows: Sequence[np.ndarray], answers: Sequence[np.ndarray]) -> tuple[Tensor, ...]:
    """The rows as one tensor, each candidate's share of its request's loss, and a padding mask."""

    def pad(arrays: Sequence[np.ndarray], value: float = 0.0) -> Tensor:
        tensors = [torch.from_numpy(array.astype(np.float32)) for array in arrays]
        return torch.nn.utils.rnn.pad_sequence(tensors, True, value)

    shares = [hits / np.sqrt(hits.sum()) for hits in answers]
    return pad(rows), pad(shares), pad([np.zeros(len(request)) for request in rows], -1e4)


def _loss(z: Tensor, wanted: Tensor) -> Tensor:
    return -(z.log_softmax(dim=1) * wanted).sum() / len(z)
