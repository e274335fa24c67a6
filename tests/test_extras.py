"""A feature whose extra is missing gives the command that installs it."""

import shlex
import sys
import tomllib
from pathlib import Path

import pytest

from gmtctr.cli import main

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))
EXTRAS = PROJECT["project"]["optional-dependencies"]
SMALL = "data.simulate.rows=1000 trainer.max_steps=1 out=out"
USES = {
    "joblib": ("hydra_plugins.hydra_joblib_launcher", f"train -m hydra/launcher=joblib {SMALL}"),
    "submitit": (
        "hydra_plugins.hydra_submitit_launcher",
        f"train -m hydra/launcher=submitit_local {SMALL}",
    ),
    "cloud": ("obstore", "predict run=s3://bucket/run input=rows.csv output=scores.csv"),
    "delta": ("deltalake", "init path=delta"),
    "iceberg": ("pyiceberg.table", "init path=iceberg"),
    "ray": ("ray", f"train -m hydra/launcher=ray {SMALL}"),
    "lightgbm": ("lightgbm", f"train model=lightgbm model.counters=false {SMALL}"),
    "mlflow": ("mlflow", f"train tracking=runs.db {SMALL}"),
    "onnx": ("onnxscript", "export run=run out=out"),
    "postgres": ("psycopg", "events status events=postgresql://127.0.0.1/none"),
    "serve": ("uvicorn", "serve run=run port=0"),
    "tensorboard": ("torch.utils.tensorboard", f"train model=lr trainer.tensorboard=b {SMALL}"),
    "text": ("huggingface_hub", f"train data=simulated_articles_text data.text_model=a/b {SMALL}"),
    "tune": ("optuna", f"tune model=lr {SMALL}"),
}


@pytest.mark.parametrize("extra", sorted(EXTRAS.keys() - {"all", "dev"}))
def test_the_command_installs_the_extras_libraries(extra, tmp_path, monkeypatch, capsys):
    library, use = USES[extra]
    monkeypatch.chdir(tmp_path)
    for mark in ("delta/_delta_log/0.json", "iceberg/metadata/00000-a.metadata.json"):
        Path(mark).parent.mkdir(parents=True)
        Path(mark).write_text("{}")
    monkeypatch.setitem(sys.modules, library, None)
    for module in ("gmtctr.serving.server", "gmtctr.live.store.postgres"):
        monkeypatch.delitem(sys.modules, module, raising=False)
    assert main(use.split()) == 1
    command = shlex.split(capsys.readouterr().err.split("Install it with: ")[1].splitlines()[0])
    libraries = [line.replace("'", '"') for line in EXTRAS[extra]]
    assert command == [sys.executable, "-m", "pip", "install", *libraries]
