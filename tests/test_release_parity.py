"""Today's code must train as release 9fe4eb0 did: the same batches, losses and scores.

The record holds a simulated log, each job's full settings, and what that release made of them.
`scripts/record_parity.py` wrote it. If these tests fail, mend the code and keep the record.
Of what that script uses, only `watching_steps` and `scoring_batches` read the package's internals.
"""

import json
import shutil
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from pathlib import Path
from unittest.mock import patch

import lightgbm
import numpy as np
import pandas as pd
import pytest
import torch

import gmtctr
from gmtctr.experiments.settings import Job
from gmtctr.runs.upgrade import upgraded_config

RECORD = Path(__file__).parent / "fixtures" / "parity.zip"
MODELS = ("gmt", "lightgbm", "din", "deepfm")
TRAINING_BATCHES, SCORING_ROWS = 2, 48
# Absolute and relative. Other CPUs add floats in another order, and training magnifies that.
TOLERANCES = {"batches": 1e-5, "losses": 1e-4, "scores": 1e-4}
RELEASE_TREES = {  # what the release passed to LightGBM for the recorded job
    "objective": "binary", "learning_rate": 0.1, "num_leaves": 7, "min_data_in_leaf": 24,
    "feature_fraction": 0.5, "cat_smooth": 100, "cat_l2": 100, "seed": 0, "deterministic": True,
    "force_col_wise": True, "num_threads": 1, "verbose": -1,
}  # fmt: skip


@contextmanager
def watching_steps():
    """Gives a list that receives the batch and the loss of each training step of a network."""
    from gmtctr.training.step import Stepper

    steps, real = [], Stepper.loss

    def watched(stepper, batch, *others):
        loss = real(stepper, batch, *others)
        if stepper.network.training:  # the pass that compiles the kernels is not a step
            steps.append((arrays_of(batch), loss.item()))
        return loss

    with patch.object(Stepper, "loss", watched):
        yield steps


def job_of(config):
    return Job.parse(upgraded_config(config))


def scoring_batches(config):
    """The scoring batches of the last training rows, which trees learn from, and test rows."""
    from gmtctr.data.dataset import TEST, TRAIN
    from gmtctr.experiments.job import open_loader

    loader = open_loader(job_of(config))[0]
    log = loader.dataset.log
    return {
        name: arrays_of(loader.scoring(log, log.rows_of(part)[-SCORING_ROWS:]))
        for name, part in (("train_rows", TRAIN), ("test_rows", TEST))
    }


@contextmanager
def watching_rounds():
    """Gives a dictionary that receives LightGBM's validation loss after each round."""
    history, real = {}, lightgbm.train

    def watched(*arguments, callbacks=(), **options):
        callbacks = [*callbacks, lightgbm.record_evaluation(history)]
        return real(*arguments, callbacks=callbacks, **options)

    with patch.object(lightgbm, "train", watched):
        yield history


def arrays_of(value, name=""):
    """Copies of the arrays in nested dataclasses, tuples and dictionaries, by dotted name."""
    if value is None:
        return {}
    if is_dataclass(value):
        parts = [(field.name, getattr(value, field.name)) for field in fields(value)]
    elif isinstance(value, tuple | dict):
        parts = value.items() if isinstance(value, dict) else enumerate(value)
    else:
        return {name: np.array(value.numpy() if torch.is_tensor(value) else value)}
    found = {}
    for key, part in parts:
        found |= arrays_of(part, f"{name}.{key}" if name else str(key))
    return found


def observe(config, folder):
    """Train the job on the files in `folder`, and return its batches, losses and scores."""
    config = config | {"data": config["data"] | {"root": str(folder)}}
    settings = job_of(config).model_dump(mode="json")
    settings_of = dict(settings)
    for group in ("data", "model", "graph", "trainer"):
        # A file takes the place of the packaged config, so today's YAML defaults play no part.
        settings[group] = folder / f"{group}.yaml"
        settings[group].write_text(json.dumps(settings_of[group]))
    with watching_steps() as steps, watching_rounds() as rounds:
        metrics = gmtctr.train(**settings, out=folder / "run")
    first = {f"step_{k}": batch for k, (batch, _) in enumerate(steps[:TRAINING_BATCHES])}
    losses = {
        "steps": [loss for _, loss in steps],
        "rounds": rounds.get("valid_0", {}).get("binary_logloss", []),
        "validations": [point["logloss"] for point in metrics["curve"]],
        "held_out": [metrics[part]["logloss"] for part in ("valid", "test")],
    }
    scores = pd.read_parquet(folder / "run" / "predictions.parquet")["score"]
    batches = first | scoring_batches(config)
    return arrays_of({"batches": batches, "losses": losses, "scores": scores})


def differences(found, recorded):
    """A line for each recorded array that is missing or has changed. New arrays are allowed."""
    lines = []
    for name, old in recorded.items():
        new, exact = found.get(name), old.dtype.kind != "f"
        tolerance = TOLERANCES[name.partition(".")[0]]
        if new is None:
            lines.append(f"{name} is missing.")
        elif new.shape != old.shape:
            lines.append(f"{name} has the shape {new.shape}, not {old.shape}.")
        elif not (new == old if exact else np.isclose(new, old, tolerance, tolerance)).all():
            lines.append(f"{name} differs by up to {np.abs(new.astype(float) - old).max():.3g}.")
    return lines


def unpack(model, folder):
    """Put the log's files in `folder`, and return the model's settings and recorded arrays."""
    shutil.unpack_archive(RECORD, folder)
    with np.load(folder / f"{model}.npz") as recorded:
        return json.loads((folder / f"{model}.json").read_text()), dict(recorded)


@pytest.mark.parametrize("model", [model for model in MODELS if model != "lightgbm"])
def test_a_job_gives_the_recorded_batches_losses_and_scores(model, tmp_path):
    config, recorded = unpack(model, tmp_path)
    changed = differences(observe(config, tmp_path), recorded)
    assert not changed, "\n".join(changed)


def test_trees_get_the_recorded_batches_and_are_trained_as_they_were(tmp_path):
    """A last bit that another CPU rounds otherwise moves a split, also in the release itself.

    So the scores are held to the release's call of LightGBM on this machine, and to the record
    only roughly.
    """
    from gmtctr.data.dataset import TEST, TRAIN, VALID
    from gmtctr.experiments.job import open_loader
    from gmtctr.models.lightgbm import Trees

    config, recorded = unpack("lightgbm", tmp_path)
    found = observe(config, tmp_path)
    batches = {name: old for name, old in recorded.items() if name.startswith("batches")}
    assert batches
    assert not differences(found, batches)
    np.testing.assert_allclose(found["losses.held_out"], recorded["losses.held_out"], atol=0.01)

    job = job_of(config | {"data": config["data"] | {"root": str(tmp_path)}})
    loader = open_loader(job)[0]
    log, trees = loader.dataset.log, Trees(job.model, loader.inputs)
    train, valid, test = (
        (trees.matrix(loader.scoring(log, rows)), log.label[rows])
        for rows in map(log.rows_of, (TRAIN, VALID, TEST))
    )
    fitted = lightgbm.Dataset(*train, categorical_feature=[0, 1])
    stop = lightgbm.early_stopping(job.model.patience, verbose=False)
    booster = lightgbm.train(
        RELEASE_TREES, fitted, job.model.trees, [fitted.create_valid(*valid)], callbacks=[stop]
    )
    np.testing.assert_allclose(np.sort(found["scores"]), np.sort(booster.predict(test[0])), 0, 1e-6)


def test_a_slightly_different_learning_rate_is_noticed(tmp_path):
    config, recorded = unpack("deepfm", tmp_path)
    config["trainer"]["learning_rate"] *= 1.02
    changed = {line.split()[0] for line in differences(observe(config, tmp_path), recorded)}
    assert {"losses.steps", "scores"} <= changed
    assert not any(name.startswith("batches") for name in changed)
