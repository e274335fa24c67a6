import pandas as pd

import gmtctr
from gmtctr.cli import main
from tests.logs import COLUMNS, planted, planted_items


def test_init_then_train(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    planted().rename(columns={"watched": "x", "click": "ok"}).to_csv("log (1).csv", index=False)
    planted_items().to_csv("t.csv", index=False)
    assert main(["init", "path=log (1).csv"]) == 1
    assert "Add label=COLUMN" in capsys.readouterr().err
    assert main(["init", "path=log (1).csv", "data.label=ok", "items=t.csv", "items.key=item"]) == 0
    assert "gmtctr train data=data.yaml" in capsys.readouterr().out
    metrics = gmtctr.train(data="data.yaml", model="lightgbm", out="run")
    assert 0.75 < metrics["test"]["auc"] < 0.95  # x would give 1


def test_data_frames_stand_for_files(tmp_path):
    rows, items = planted(), planted_items()
    rows.to_csv(tmp_path / "log.csv", index=False)
    items.to_csv(tmp_path / "items.csv", index=False)
    sources = {
        "files": {"path": tmp_path / "log.csv", "items": tmp_path / "items.csv"},
        "frames": {"path": rows, "items": items.set_index("item")},
    }
    for name, source in sources.items():
        data = {**source, **COLUMNS, "time": "time", "context": ["price"]}
        gmtctr.train(data=data, model="lr", trainer={"max_epochs": 1}, out=tmp_path / name)
    files, frames = (pd.read_parquet(tmp_path / name / "predictions.parquet") for name in sources)
    assert files.score.equals(frames.score)
