import os
import sys
from pathlib import Path

import pytest
import torch

import gmtctr
from gmtctr import InputError
from gmtctr.cli import main
from gmtctr.config import launchers
from tests.logs import planted

JOB = ["data.path=log (1).csv", "data.user=user", "data.item=item", "data.label=click"]
JOB += ["model=deepfm", "trainer.max_steps=5"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    planted(600).to_csv("log (1).csv", index=False)


def names(folder):
    return sorted(path.name for path in Path(folder).iterdir())


def weights(run):
    return Path(run, "weights.safetensors").read_bytes()


def test_joblib_skips_the_finished_and_isolates_the_failed(capsys):
    gmtctr.train(*JOB, "trainer.learning_rate=0.02", out="alone")
    gmtctr.train(*JOB, "trainer.learning_rate=0.01", out="sweep/deepfm_learning_rate-0.01_seed-0")
    before = Path("sweep/deepfm_learning_rate-0.01_seed-0").stat().st_mtime_ns
    launcher = ["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"]
    rates = "trainer.learning_rate=1e30,0.01,0.02"
    assert main(["train", "-m", *JOB, rates, *launcher, "out=sweep"]) == 1
    assert "deepfm_learning_rate-1e+30_seed-0 failed: The loss" in capsys.readouterr().out
    assert weights("sweep/deepfm_learning_rate-0.02_seed-0") == weights("alone")
    assert Path("sweep/deepfm_learning_rate-0.01_seed-0").stat().st_mtime_ns == before
    assert names(".") == ["alone", "log (1).csv", "sweep"]
    assert len(names("sweep")) == 3 + 3  # the jobs and the report


def test_submitit_runs_a_job_and_keeps_its_files_in_the_sweep():
    gmtctr.train(*JOB, out="alone")
    launcher = ["hydra/launcher=submitit_local", "hydra.launcher.timeout_min=5"]
    assert not gmtctr.sweep(*JOB, *launcher, out="my sweep (100%)").failures
    assert weights("my sweep (100%)/deepfm_seed-0") == weights("alone")
    assert names(".") == ["alone", "log (1).csv", "my sweep (100%)"]
    assert names("my sweep (100%)")[:2] == [".submitit", "deepfm_seed-0"]


def test_slurm_is_asked_for_what_was_typed(monkeypatch):
    Path("bin").mkdir()
    for name in ("srun", "sbatch"):  # stand-ins that keep the script, and refuse it
        Path("bin", name).write_text('#!/bin/sh\ncp "$1" asked.sh\necho full >&2\nexit 1\n')
        Path("bin", name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path('bin').absolute()}{os.pathsep}{os.environ['PATH']}")
    launcher = ["hydra/launcher=submitit_slurm", "hydra.launcher.partition=long"]
    launcher.append("+hydra.launcher.additional_parameters.nice=5")
    with pytest.raises(InputError, match="submitit_slurm has given up"):
        gmtctr.sweep(*JOB, "seed=0,1,2", *launcher, out="sweep")
    for option in ("--partition=long", "--nice=5", "--array=0-2"):
        assert f"#SBATCH {option}" in Path("asked.sh").read_text()


def test_jobs_that_run_at_once_share_the_threads(monkeypatch):
    seen = []

    monkeypatch.setattr(torch, "get_num_threads", lambda: 12)
    monkeypatch.setattr(
        launchers.Plugins,
        "instantiate_launcher",
        lambda _, c, task, config: seen.extend(task.args[0]),
    )
    launcher = ["hydra/launcher=joblib", "hydra.launcher.n_jobs=3"]
    with pytest.raises(InputError, match="given up"):
        gmtctr.sweep(*JOB, "seed=0,1", "trainer.processes=1,2", *launcher, out="sweep")
    assert [order.threads for order in seen] == [4, 2, 4, 2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["hydra/launcher=jobilb"], "Did you mean 'joblib'?"),
        (["hydra.launcher.n_jobs=2"], "needs a launcher"),
        (["hydra/launcher=joblib", "hydra.launcher.njobs=2"], "Did you mean 'n_jobs'?"),
        (["hydra/launcher=joblib", "hydra.launcher.n_jobs=many"], "n_jobs=many"),
        (["hydra/launcher=joblib", "hydra.launcher.n_jobs=1,2"], "n_jobs=1,2"),
        (["hydra/launcher=joblib", "hydra.launcher.n_jobs=0"], "cannot be 0"),
        (["hydra/launcher=submitit_slurm", "hydra.launcher.nodes=2"], "trainer.processes"),
        (["hydra/launcher=joblib", "model.hidden=[8],wide"], "model.hidden"),
        (["hydra.job.chdir=true"], "do not apply"),
    ],
)
def test_a_mistake_stops_the_sweep_before_any_job(capsys, arguments, message):
    assert main(["train", "-m", *JOB, *arguments, "out=sweep"]) == 1
    assert message in capsys.readouterr().err
    assert names(".") == ["log (1).csv"]


def test_a_launcher_needs_a_sweep_and_its_plug_in(monkeypatch):
    with pytest.raises(InputError, match="only to train -m"):
        gmtctr.train(*JOB, "hydra/launcher=joblib", out="run")
    monkeypatch.setitem(sys.modules, "hydra_plugins.hydra_joblib_launcher", None)
    with pytest.raises(InputError, match=r"'joblib' extra.*pip install"):
        gmtctr.sweep(*JOB, "hydra/launcher=joblib", out="sweep")
