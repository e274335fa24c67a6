"""A tabular model as ONNX, checked against PyTorch before it is kept."""

import logging
import warnings
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from gmtctr.batches.batch import Batch
from gmtctr.batches.loader import Loader
from gmtctr.data.fields import KINDS, PADDING, Field
from gmtctr.errors import InputError
from gmtctr.extras import needs_extra
from gmtctr.inference.scorer import Scorer
from gmtctr.nn.embedding import FieldValues
from gmtctr.runs.fitted import FittedNetwork
from gmtctr.runs.setup import Setup
from gmtctr.serving.export_inputs import describe_inputs, input_name
from gmtctr.storage import refuse_occupied, staged

MODEL = "model.onnx"
_OPSET, _TOLERANCE = 18, 1e-4
_TRACED_ROWS, _CHECKED_ROWS = 5, (1, 2, 257)
_EXPORTABLE = "Only neural tabular models can be exported; gmtctr serve takes any model."


def export_run(folder: Path, out: Path) -> float:
    """Returns the largest difference between ONNX Runtime's scores and the run's own."""
    refuse_occupied(out)
    with needs_extra("onnx", "gmtctr export"):
        for library in ("onnx", "onnxscript", "onnxruntime"):
            import_module(library)
    scorer = Scorer(folder)
    setup = scorer.setup
    _refuse_history(setup)
    model, loader = scorer.model_on(scorer.trained)
    if not isinstance(model, FittedNetwork):
        raise InputError(f"model={setup.model.name} is not a neural model. {_EXPORTABLE}")
    with staged(out, scorer.run.access) as draft:
        draft.mkdir()
        try:
            write_onnx(
                model, loader.inputs.fields, loader.dataset.settings.score_columns(), draft / MODEL
            )
        except torch.onnx.OnnxExporterError as error:  # a model from another package
            cause = str(error.__cause__ or error).strip().splitlines()[0]
            raise InputError(f"model={setup.model.name} cannot be exported: {cause}") from None
        difference = _difference(model, loader, draft / MODEL)
        if not difference <= _TOLERANCE:
            raise InputError(
                f"model={setup.model.name} cannot be exported: ONNX Runtime's scores differ from "
                f"its own by {difference:.1e}."
            )
        describe_inputs(loader.dataset, draft)
    return difference


def _refuse_history(setup: Setup) -> None:
    if setup.reads().page:
        raise InputError(f"model={setup.model.name} reads whole pages here. {_EXPORTABLE}")
    if setup.reads().graph:
        reader = f"model={setup.model.name}"
        reader += "" if setup.model.reads().graph else " with features.history=true"
        raise InputError(f"{reader} reads the graph, which ONNX cannot hold. {_EXPORTABLE}")


class _ByField(nn.Module):
    """Takes one tensor for each field, and gives probabilities."""

    def __init__(self, model: FittedNetwork, fields: Sequence[Field]) -> None:
        super().__init__()
        self.network, self.kinds = model.network, [field.kind for field in fields]
        self.scores = model.scores

    def forward(self, columns: list[Tensor]) -> tuple[Tensor, ...]:
        categories, lists, vectors, numbers = (
            [
                column
                for column, its_kind in zip(columns, self.kinds, strict=True)
                if its_kind == kind
            ]
            for kind in KINDS
        )
        none = (columns[0].shape[0], 0)
        values = FieldValues(
            torch.stack(categories, 1) if categories else torch.zeros(none, dtype=torch.long),
            tuple(lists),
            torch.stack(numbers, 1) if numbers else torch.zeros(none),
            tuple(vectors),
        )
        return self.scores(Batch(values)).float().unbind(1)


def write_onnx(
    model: FittedNetwork, fields: Sequence[Field], outputs: Sequence[str], path: Path
) -> None:
    rows, example, shapes = torch.export.Dim("rows"), [], []
    for number, field in enumerate(fields):
        lengths = {1: torch.export.Dim(f"length_{number}")} if field.kind == "list" else {}
        kind = torch.float32 if field.kind in ("numeric", "vector") else torch.long
        shape = {"list": [3], "vector": [field.size]}.get(field.kind, [])
        example.append(torch.zeros(_TRACED_ROWS, *shape, dtype=kind))
        shapes.append({0: rows} | lengths)
    logging.disable(logging.WARNING)  # the exporter's remarks are for its own developers
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                _ByField(model, fields).eval(),
                (example,),
                input_names=[input_name(field) for field in fields],
                output_names=outputs,
                dynamic_shapes=(shapes,),
                opset_version=_OPSET,
                dynamo=True,
                verbose=False,
            )
    finally:
        logging.disable(logging.NOTSET)
    assert program
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    program.save(path)


def feed(values: FieldValues, fields: Sequence[Field]) -> dict[str, np.ndarray]:
    lists = (nn.functional.pad(codes, (0, 1), value=PADDING) for codes in values.lists)
    columns = [*values.categories.T, *lists, *values.vectors, *values.numbers.T]
    return {input_name(f): column.numpy() for f, column in zip(fields, columns, strict=True)}


def _difference(model: FittedNetwork, loader: Loader, path: Path) -> float:
    session = import_module("onnxruntime").InferenceSession(path)
    vectors = {input_name(field) for field in loader.inputs.fields if field.kind == "vector"}
    free = (given.shape[: 1 if given.name in vectors else 2] for given in session.get_inputs())
    if any(isinstance(size, int) for sizes in free for size in sizes):
        return np.inf  # the model's code fixed a size while it was traced
    log, gaps = loader.dataset.log, []
    for rows in _CHECKED_ROWS:
        batch = loader.scoring(log, np.random.default_rng(rows).integers(len(log), size=rows))
        scores = np.column_stack(session.run(None, feed(batch.fields, loader.inputs.fields)))
        gaps.append(np.abs(scores - model.probabilities(batch)).max())
    return float(np.max(gaps))
