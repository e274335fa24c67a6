import json
import os
import random
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path

import pandas as pd
import psutil
import pytest
import torch
from safetensors.torch import load_file
from sklearn.metrics import roc_auc_score

import gmtctr
from gmtctr import InputError
from gmtctr.config.compose import compose_job
from gmtctr.experiments.job import order_of
from gmtctr.experiments.prepare import prepare
from gmtctr.experiments.settings import Job
from tests.logs import planted
from tests.training import forked

LOG = ["data.path=log.csv", "data.user=user", "data.item=item", "data.label=click"]
LOG += ["data.time=time", "data.context=[surface,price]", "trainer.threads=1"]
NOISY = [*LOG, "model=deepfm", "model.hidden=[8]", "model.dropout=0.3", "model.batch_norm=true"]
NOISY += ["trainer.max_epochs=2", "trainer.processes=2"]
OFTEN = "trainer.checkpoint_seconds=0"
TORCHRUN = ["-m", "torch.distributed.run", "--master-addr=127.0.0.1"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    planted(682).to_csv("log.csv", index=False)  # 545 training rows: the last step has one


@contextmanager
def started(*arguments):
    command, environment = [sys.executable, *arguments], os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    with psutil.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=environment
    ) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                process.kill()


def await_checkpoint():
    """Until a further one has been written, or the run."""

    def written():
        with suppress(FileNotFoundError):
            return Path("run/checkpoint.safetensors").stat().st_mtime_ns

    before, deadline = written(), time.monotonic() + 120
    while written() == before and not Path("run/manifest.json").exists():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def result(run):
    curve = json.loads(Path(run, "metrics.json").read_text())["curve"]
    return curve, Path(run, "weights.safetensors").read_bytes(), len(list(Path(run).iterdir()))


def supervisor(settings):
    """A process that runs a job as `train` does, without most of its imports."""
    order = asdict(order_of(forked.job_of(settings), Path("run"), False, 1))
    code = f"from gmtctr.experiments.processes import *; run_processes(Order(**{order}))"
    return started("-c", code)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def test_two_ranks_learn_what_one_does_from_the_same_steps():
    plain = [*LOG, "model=fm", "trainer.id_dropout=0", "trainer.value_dropout=0"]
    plain += ["trainer.max_epochs=2", "trainer.recency=1"]
    one = gmtctr.train(*plain, "trainer.batch_size=16", out="one")
    ranks = forked.start([*plain, "trainer.batch_size=8", "trainer.processes=2"], "two")
    assert forked.ended(ranks) == [0, 0]
    two = json.loads(Path("two/metrics.json").read_text())
    weights = [load_file(f"{run}/weights.safetensors") for run in ("one", "two")]
    torch.testing.assert_close(*weights, atol=1e-5, rtol=0)
    assert two["curve"] == [pytest.approx(point, abs=1e-5) for point in one["curve"]]
    assert two["train_rows_per_second"] * two["train_seconds"] == pytest.approx(2 * 545)
    scored = pd.read_parquet("two/predictions.parquet")
    pd.testing.assert_frame_equal(scored, pd.read_parquet("one/predictions.parquet"), atol=1e-5)
    assert two["test"]["auc"] == pytest.approx(roc_auc_score(scored["label"], scored["score"]))


def test_a_signal_to_one_rank_stops_all_and_they_resume_exactly():
    job = [*NOISY, "model=fnn", "trainer.sparse_updates=true", "trainer.processes=3"]
    assert forked.ended(forked.start(job, "whole")) == [0] * 3
    assert forked.ended(forked.start(job, "run", stop=(2, 9))) == [-signal.SIGTERM] * 3
    assert forked.ended(forked.start([*job, "trainer.processes=2"], "run")) == [0] * 2
    for rank in range(2):  # of which the leader alone has read the checkpoint
        assert "trainer.processes=3, not 2" in Path(f"error{rank}").read_text()
    assert forked.ended(forked.start(job, "run")) == [0] * 3
    assert result("run") == result("whole")


def test_kills_at_random_moments_change_nothing():
    job, moments = [*NOISY, "trainer.processes=1"], random.Random(0)
    gmtctr.train(*job, out="whole")
    for _ in range(4):
        (rank,) = forked.start([*job, OFTEN], "run")
        await_checkpoint()
        time.sleep(moments.uniform(0, 0.05))
        rank.kill()
        rank.join()
    gmtctr.train(*job, resume=True, out="run")
    assert result("run") == result("whole")


@pytest.mark.skipif(sys.platform != "linux", reason="it names Linux's loopback interface")
def test_a_dead_rank_ends_the_job_and_two_torchrun_nodes_finish_it():
    assert forked.ended(forked.start(NOISY, "whole")) == [0, 0]

    def kill_one():
        await_checkpoint()
        ranks = [
            p for p in psutil.Process().children() if "gmtctr.experiments.worker" in p.cmdline()
        ]
        addresses = {end.laddr.ip for rank in ranks for end in rank.net_connections()}
        ranks[1].kill()
        return addresses

    with ThreadPoolExecutor() as pool:
        addresses = pool.submit(kill_one)
        with pytest.raises(ChildProcessError, match="has ended with SIGKILL"):
            gmtctr.train(*NOISY, OFTEN, out="run")
    assert addresses.result() == {"127.0.0.1"}

    nodes = [*TORCHRUN, f"--master-port={free_port()}", "--nnodes=2", "--nproc-per-node=1"]
    job = ["-m", "gmtctr", "train", *NOISY[:-1], "resume=true"]
    with (
        started(*nodes, "--node-rank=0", *job, "out=run") as first,
        started(*nodes, "--node-rank=1", *job, "out=on/another/machine") as second,
    ):
        printed = [node.communicate(timeout=180)[0] for node in (first, second)]
        assert (first.returncode, second.returncode) == (0, 0), printed
    assert "going on from step" in printed[0]
    assert "AUC" not in printed[1]
    assert "find_unused_parameters" not in printed[1]
    assert not Path("on").exists()
    assert result("run") == result("whole")


def test_ctrl_c_reaches_the_ranks_which_save():
    with supervisor([*LOG, "model=fm", "trainer.patience=1000", OFTEN]) as parent:
        await_checkpoint()
        parent.send_signal(signal.SIGINT)
        printed = parent.communicate(timeout=60)[0]
    assert "resume=true to go on" in printed
    assert printed.endswith("KeyboardInterrupt\n")


def test_the_ranks_end_with_their_parent():
    with supervisor(NOISY) as parent:
        while len(parent.children()) < 2:
            assert parent.poll() is None
        parent.kill()
        assert parent.communicate(timeout=60)[0] == ""  # which is open until the last has ended
    assert not Path("run").exists()


def test_torchrun_spreads_one_neural_job_only(monkeypatch):
    place = {"RANK": 0, "LOCAL_RANK": 0, "WORLD_SIZE": 2, "LOCAL_WORLD_SIZE": 2}
    for name, value in (place | {"TORCHELASTIC_RUN_ID": "none"}).items():
        monkeypatch.setenv(name, str(value))
    for command in (gmtctr.sweep, gmtctr.tune, gmtctr.train):
        with pytest.raises(InputError, match="eave torchrun out"):
            command(*LOG, "model=lightgbm", out="run")


def test_trees_need_no_further_process(monkeypatch):
    monkeypatch.delattr(subprocess, "Popen")
    assert gmtctr.train(
        *LOG, "model=lightgbm", "model.counters=false", "trainer.processes=2", out="run"
    )["test"]["auc"]


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="there are not two GPUs")
def test_two_gpus_learn_too():
    metrics = gmtctr.train(*LOG, "trainer.processes=2", "trainer.device=cuda", out="run")
    assert metrics["test"]["auc"] > 0.7


@pytest.mark.parametrize("given", [{}, {"data.simulate.rows_per_video": 30}])
def test_another_process_prepares_the_same_simulated_data(tmp_path, given):
    """Otherwise a sweep that a launcher began would be refused when it is resumed."""
    job = compose_job({"model": "lr", "data.simulate.rows": 500, **given})
    theirs = Job.parse(order_of(job, tmp_path, True, 1).job)
    assert prepare(theirs.data) == prepare(job.data)
