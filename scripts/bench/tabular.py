"""Train DeepFM and AutoInt beside DeepCTR-Torch's, on the same fields and sizes, on one core.

python -m scripts.bench tabular data=kuairand data.root=DIR [--steps 100] [--rounds 3]
"""

import io
import sys
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import numpy as np

from gmtctr.data.dataset import TRAIN
from gmtctr.experiments.job import Job, open_loader
from scripts.bench.timing import compare, job_of, job_parser, pin_to_one_core, training_rate

# DeepCTR's AutoInt divides the embedding among its heads, so ours is given those widths.
MODELS = {"deepfm": [], "autoint": ["model.head_dim=8"]}


def deepctr_rate(job: Job, steps: int) -> Callable[[], float]:
    """Its own `fit`, with no penalty and no metrics, on rows that are already encoded."""
    # The real module asks PyPI for the newest version as soon as the package is imported.
    sys.modules["deepctr_torch.utils"] = SimpleNamespace(check_version=lambda version: None)
    inputs, models = map(import_module, ("deepctr_torch.inputs", "deepctr_torch.models"))
    loader, size, ours = open_loader(job)[0], job.trainer.batch_size, job.model
    rows = np.random.default_rng(0).permutation(loader.dataset.log.rows_of(TRAIN))[: steps * size]
    batch = loader.training(rows, 0, None)
    given = [*batch.fields.categories.T, *batch.fields.lists, *batch.fields.numbers.T]
    columns, x = [], {}
    for number, (field, values) in enumerate(zip(loader.inputs.fields, given, strict=True)):
        name, listed = f"field{number}", field.kind == "list"
        x[name] = values.numpy() + listed  # its padding is 0
        column: Any = inputs.DenseFeat(name)
        if field.kind != "numeric":
            column = inputs.SparseFeat(name, field.size + listed, ours.embedding.dim)
        columns.append(inputs.VarLenSparseFeat(column, values.shape[1]) if listed else column)
    shared = {"dnn_hidden_units": ours.hidden, "dnn_dropout": ours.dropout, "l2_reg_embedding": 0}
    if ours.architecture == "deepfm":
        model = models.DeepFM(columns, columns, l2_reg_linear=0, **shared)
    else:
        model = models.AutoInt([], columns, ours.layers, ours.heads, **shared)
    model.compile("adam", "binary_crossentropy")

    def rate() -> float:
        start = time.perf_counter()
        with redirect_stdout(io.StringIO()):
            model.fit(x, batch.label.numpy(), size, verbose=0)
        return len(rows) / (time.perf_counter() - start)

    rate()
    return rate


def main() -> None:
    parser = job_parser(__doc__)
    options = parser.parse_args()
    pin_to_one_core()
    for name, sizes in MODELS.items():
        overrides = [*options.overrides, f"model={name}", *sizes]
        peer = deepctr_rate(job_of(overrides), options.steps)
        ours = partial(training_rate, overrides, options.steps)
        compare(f"{name}, rows/s", ours, peer, options.rounds)
