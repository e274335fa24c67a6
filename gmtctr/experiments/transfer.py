"""Starts a network from the weights of an earlier run, whose vocabularies are not the same."""

import logging
import shlex
from itertools import zip_longest

import numpy as np
import pyarrow as pa
import torch
from safetensors.torch import load_file
from torch import Tensor

from gmtctr.data.building.examples import read_log
from gmtctr.data.codecs.texts import TextCodec
from gmtctr.data.codecs.vectors import lists_setting
from gmtctr.data.content.reduction import Reduction
from gmtctr.data.dataset import TEST, TRAIN, Dataset
from gmtctr.data.fields import NUMERIC_BOUND, UNKNOWN, Field
from gmtctr.data.labels.history import learnt_until
from gmtctr.data.lookup import positions_in
from gmtctr.data.new_rows import labelled_rows, used_rows
from gmtctr.data.schema import DataSettings
from gmtctr.errors import InputError
from gmtctr.experiments.prepare import with_root
from gmtctr.io.reader import open_reader
from gmtctr.models.base import Network
from gmtctr.nn.embedding import FieldEmbedding
from gmtctr.runs.fitted import WEIGHTS
from gmtctr.runs.folder import Run

log = logging.getLogger(__name__)

_DRIFT = 0.1  # how far a number's rank, from 0 to 1, may move without a warning


def carry_over(
    run: Run, network: Network, dataset: Dataset, data: DataSettings, data_key: str
) -> None:
    """Copies `run`'s weights. A value that it had no embedding for starts as unknown."""
    earlier, source = run.dataset(), f"init_from={run.folder}"
    old, new = _fitted(earlier), _fitted(dataset)
    _refuse_new_vectors([f for f, _ in old.values()], dataset, source)
    for was, now in zip_longest(old, new, fillvalue="nothing"):
        if was != now:
            raise InputError(f"{source} has {was} where this data has {now}. Describe them alike.")
    if _text_revisions(earlier) != _text_revisions(dataset):
        raise InputError(
            f"{source} read its text with another data.text_model, or another revision of it. "
            "Give the same model, or train without init_from."
        )
    if data_key != run.data_key:
        _check_held_out(earlier, dataset, with_root(data), source)
    codes, turns = {}, {}
    for name, (field, fitted) in new.items():
        known = old[name][1]
        if field.kind == "vector":  # its principal components were fitted anew
            turns[field] = Reduction.from_table(fitted).change_to(Reduction.from_table(known))
        elif field.kind != "numeric":
            found = positions_in(fitted["value"].combine_chunks(), known["value"].combine_chunks())
            codes[field] = np.r_[UNKNOWN, found + (UNKNOWN + 1)], len(known) + 1
            if field.owner == "outcome" and (found != np.arange(len(found))).any():
                log.warning(f"  Warning: the values of {name} have changed order since {source}.")
        elif (drift := _drift(known, fitted)) > _DRIFT:
            log.warning(
                f"  Warning: ranks of {name} have moved by up to {drift:.0%} since {source}."
            )

    weights = load_file(run.folder / WEIGHTS)
    for name, module in network.named_modules():
        if isinstance(module, FieldEmbedding) and (key := f"{name}.table") in weights:
            weights[key] = _rearranged(weights[key], module, codes)
            for number, turn in enumerate(turns[f] for f in module.fields if f.kind == "vector"):
                projection = weights.get(key := f"{name}.projections.{number}")
                if projection is not None and len(projection) == turn.shape[1]:
                    weights[key] = torch.from_numpy(turn).to(projection.dtype) @ projection
    wanted = network.state_dict()
    for key in sorted(wanted.keys() | weights.keys()):
        if key not in wanted or key not in weights or wanted[key].shape != weights[key].shape:
            raise InputError(
                f"{source} has a model of another shape, at {key}. "
                "Leave its model, graph and features settings as they were."
            )
    network.load_state_dict(weights)


def _fitted(dataset: Dataset) -> dict[str, tuple[Field, pa.Table]]:
    """Every field with its vocabulary or scale, by a description of it."""
    owners = [dataset.context, dataset.outcomes, *(e.encoders for e in dataset.entities.values())]
    return {
        f"the {field.kind} {field.owner} column '{field.name}'"
        + (f" in {field.buckets} buckets" if field.buckets else ""): (field, fitted)
        for encoders in owners
        for field, fitted in zip(encoders.fields, encoders.fitted, strict=True)
    }


def _refuse_new_vectors(old: list[Field], dataset: Dataset, source: str) -> None:
    """A column's kind may be guessed otherwise than in the earlier run's files."""
    data = dataset.settings
    vectors = {(f.owner, f.name) for f, _ in _fitted(dataset).values() if f.kind == "vector"}
    changed = [f for f in old if (f.owner, f.name) in vectors and not data.declared_kind(f.name)]
    remedy = [lists_setting(f.name) for f in changed if f.kind == "list"]
    if names := [f.name for f in changed if f.kind == "categorical"]:
        remedy.append(shlex.quote(f"data.categorical=[{','.join((*data.categorical, *names))}]"))
    if remedy:
        raise InputError(
            f"{source} read as categories what this data reads as vectors. Train without "
            f"init_from, or add {' '.join(remedy)}"
        )


def _text_revisions(dataset: Dataset) -> set[str | None]:
    """A model's folder may have moved, and its name may now stand for other weights."""
    owners = (dataset.codecs.context, *dataset.codecs.features.values())
    texts = (
        codec
        for codecs_of in owners
        for codec in codecs_of.values()
        if isinstance(codec, TextCodec)
    )
    return {codec.model.revision if codec.model else None for codec in texts}


def _drift(old: pa.Table, new: pa.Table) -> float:
    values, scaled = (new[column].to_numpy() for column in ("value", "scaled"))
    before = np.interp(values, old["value"].to_numpy(), old["scaled"].to_numpy())
    return float(np.abs(scaled - before).max() / (2 * NUMERIC_BOUND))


def _rearranged(
    table: Tensor, embedding: FieldEmbedding, codes: dict[Field, tuple[np.ndarray, int]]
) -> Tensor:
    """`codes` hold, for each field, the old code of each new one, and the number of old ones."""
    same = np.arange(embedding.buckets), embedding.buckets
    rows, start = [np.zeros(0, np.int64)], 0
    for field in (field for field in embedding.fields if field.kind != "vector"):
        old, count = codes.get(field, same)
        rows.append(start + old)
        start += count
    return table[torch.from_numpy(np.concatenate(rows))] if start == len(table) else table[:0]


def _check_held_out(earlier: Dataset, dataset: Dataset, data: DataSettings, source: str) -> None:
    """Refuses held-out rows that the earlier run has learnt from."""
    if not (held_out := dataset.log.part > TRAIN).any():
        return
    if earlier.settings.timed and dataset.settings.timed:
        if count := int((held_out & (dataset.log.time <= learnt_until(earlier))).sum()):
            known = "labels" if earlier.settings.has_late_labels else "rows"
            raise InputError(
                f"{count:,} validation or test rows are no later than the {known} that {source} "
                "was trained on, so their figures would be too good. Give newer data, or set "
                "data.split.dates."
            )
        return
    data = dataset.settings.model_copy(update={"root": data.root, "added": data.added})
    with open_reader(data.derive, data.encoding) as reader:
        raw = read_log(reader, data)
        tested = labelled_rows(raw.table.take(raw.part == TEST), earlier)
    if count := int(used_rows(earlier, tested, timed=False).sum()):
        raise InputError(
            f"{count:,} test rows are rows that {source} was trained or validated on, so their "
            "figures would be too good. Hold out only new rows, with data.split.column."
        )
