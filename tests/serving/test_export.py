"""An exported model, used as examples/score_onnx.py shows: with nothing of gmtctr."""

import json
import os
import runpy
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch

import gmtctr
from gmtctr import InputError
from gmtctr.cli import main
from gmtctr.models.tabular.lr import LR
from gmtctr.runs.calibration import Calibration
from gmtctr.runs.fitted import FittedNetwork
from gmtctr.serving.export import feed, write_onnx
from tests.logs import planted, planted_items, train_on
from tests.models.cases import MIXED, TABULAR, build, random_batch

EXAMPLE = Path(__file__).parents[2] / "examples" / "score_onnx.py"
ROWS = planted(600).assign(
    seen=lambda rows: np.where(rows.index % 5, rows["surface"] + ";" + rows["item"], ""),
    taste=lambda rows: [str([k % 3, k % 7 / 2, 0.5]) if k % 4 else "" for k in rows.index],
)
QUICK = [
    ("autoint", MIXED, {"layers": 1}),
    ("dnn", MIXED[5:], {"batch_norm": True, "embedding": {"numeric": "autodis"}}),
]
EVERY = [(name, MIXED, {}) for name in TABULAR if "GMTCTR_TEST_ALL" in os.environ]


@pytest.mark.parametrize(("name", "fields", "settings"), QUICK + EVERY)
def test_onnx_runtime_agrees_at_any_batch_size_and_list_length(name, fields, settings, tmp_path):
    scorer = FittedNetwork(build(name, fields, **settings), Calibration())
    for key, weights in scorer.network.named_parameters():
        weights.data += torch.randn_like(weights) * (0.3 if key.endswith("table") else 0.03)
    write_onnx(scorer, fields, ["score"], tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    for rows in (1, 2, 300):
        batch = random_batch(fields, rows, torch.float32)
        expected = scorer.probabilities(batch)[:, 0]
        np.testing.assert_allclose(
            session.run(None, feed(batch.fields, fields))[0], expected, 0, 2e-6
        )
    assert expected.std() > 1e-4


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    items = planted_items().assign(title=lambda rows: "On " + rows["tags"])
    later = items.assign(tags="t0|t9", length=items["length"][::-1].to_numpy())
    versions = [items.assign(since=1_600_000_000), later.assign(since=ROWS["time"][560])]
    pd.concat(versions).to_csv(folder / "items.csv", index=False)
    data = {
        "context": ["surface", "price", "seen", "hour", "initial", "taste"],
        "text": ["title"],
        "derive": {
            "hour": {"source": "time", "divisor": 3600},
            "initial": {"source": "surface", "pattern": "^(.)"},
        },
        "lists": {"seen": ";"},
        "items": {"path": folder / "items.csv", "valid_from": "since"},
    }
    settings = ("model=deepfm", "trainer.max_steps=5", "model.embedding.init_std=0.2")
    return train_on(ROWS, folder, *settings, **data)[0]


def test_the_example_of_the_docs_scores_raw_rows(run, tmp_path, capsys):
    assert main(["export", f"run={run}", f"out={tmp_path / 'onnx'}"]) == 0
    assert capsys.readouterr().err == ""
    assert b"embedding.py" not in (tmp_path / "onnx" / "model.onnx").read_bytes()
    example = EXAMPLE.read_text(encoding="utf-8")
    assert "gmtctr" not in example
    script = tmp_path / "example.py"
    script.write_text(example, encoding="utf-8")
    score = runpy.run_path(str(script))["score"]

    rows = ROWS[540:].astype(str)
    rows.loc[541, ["user", "item", "surface", "price", "seen"]] = "new", "new", "tv", "", "odd"
    rows.loc[542, ["user", "price"]] = "", "1e9"
    expected = gmtctr.predict(run, rows)["score"].to_numpy()
    times = ROWS["time"][540:] * 1_000_000
    assert expected.std() > 0.01
    for part in (slice(None), slice(0, 1)):  # the first row's list is empty
        found = score(tmp_path / "onnx", rows[part].to_dict("records"), list(times[part]))
        np.testing.assert_allclose(found, expected[part], atol=1e-5)
    assert json.loads((tmp_path / "onnx" / "inputs.json").read_text())["format_version"] == 2
    with pytest.raises(InputError, match="never overwritten"):
        gmtctr.export(run, out=tmp_path / "onnx")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["model=gmt"], "model=gmt reads the graph"),
        (["model=lr", "features.history=true"], "model=lr with features.history=true reads"),
        (["model=lightgbm", "model.counters=false"], "model=lightgbm is not a neural model"),
    ],
)
def test_other_models_are_refused(settings, message, tmp_path):
    run, _ = train_on(ROWS, tmp_path, *settings, "trainer.max_steps=1", context=["surface"])
    with pytest.raises(InputError, match=message):
        gmtctr.export(run, out=tmp_path / "onnx")
    assert not (tmp_path / "onnx").exists()


def test_a_model_that_traces_wrongly_is_not_kept(tmp_path, monkeypatch):
    run, _ = train_on(ROWS, tmp_path, "model=lr", "trainer.max_steps=1")
    forward = LR.forward

    def shifted(self, batch):
        output = forward(self, batch)
        return type(output)(output.logits + float(torch.compiler.is_exporting()))

    monkeypatch.setattr(LR, "forward", shifted)
    with pytest.raises(InputError, match="scores differ"):
        gmtctr.export(run, out=tmp_path / "onnx")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["log.csv", "run"]
