"""Train across two hosts, kill one, resume, and compare the weights with an unbroken job's.

sudo python scripts/check_hosts.py [model=deepfm data.simulate.rows=20000 ...]

The hosts are two network namespaces, which it makes, joins by a veth pair, and deletes afterwards.
They reach nothing else. Each has its own cache and its own folder. It needs Linux and `ip`.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from signal import SIGKILL

ADDRESSES, LINK = ("192.0.2.1", "192.0.2.2"), "veth0"  # a range that is reserved for examples
JOB = ["model=deepfm", "data=simulated", "data.simulate.rows=3000", "trainer.max_epochs=4"]
JOB += ["trainer.threads=1", "trainer.checkpoint_seconds=0", "resume=true"]
PATIENCE = 600  # seconds for any one stage

Node = subprocess.Popen[bytes]


def ip(*arguments: str) -> str:
    return subprocess.check_output(["ip", *arguments], text=True)


def kill(host: str) -> None:
    """Ends every process on a host at once, as a power cut would."""
    for process in ip("netns", "pids", host).split():
        with suppress(ProcessLookupError):
            os.kill(int(process), SIGKILL)


@contextmanager
def two_hosts() -> Iterator[list[str]]:
    hosts = [f"gmtctr-{os.getpid()}-{number}" for number in range(2)]
    with ExitStack() as stack:
        for host in hosts:
            ip("netns", "add", host)
            stack.callback(ip, "netns", "delete", host)
            stack.callback(kill, host)
        ip("-n", hosts[0], "link", "add", LINK, "type", "veth", "peer", LINK, "netns", hosts[1])
        for host, address in zip(hosts, ADDRESSES, strict=True):
            ip("-n", host, "address", "add", f"{address}/24", "dev", LINK)
            for link in ("lo", LINK):
                ip("-n", host, "link", "set", link, "up")
        yield hosts


def start(hosts: Sequence[str], folder: Path, job: Sequence[str]) -> list[Node]:
    nodes = []
    for number, host in enumerate(hosts):
        (home := folder / str(number)).mkdir(exist_ok=True)
        command = ["ip", "netns", "exec", host, sys.executable, "-m", "torch.distributed.run"]
        command += ["--nnodes=2", f"--node-rank={number}", f"--master-addr={ADDRESSES[0]}"]
        own = os.environ | {"GMTCTR_CACHE": str(home / "cache"), "GLOO_SOCKET_IFNAME": LINK}
        with (home / "output").open("wb") as output:
            nodes.append(
                subprocess.Popen(
                    [*command, "-m", "gmtctr", "train", *job],
                    cwd=home,
                    env=own,
                    stdout=output,
                    stderr=subprocess.STDOUT,
                )
            )
    return nodes


def require(holds: bool, claim: str, folder: Path) -> None:
    print(f"{'ok' if holds else 'FAILED'}: {claim}", flush=True)
    if not holds:
        sys.exit("\n".join(path.read_text() for path in sorted(folder.glob("*/output"))))


def check(hosts: Sequence[str], folder: Path, job: Sequence[str]) -> None:
    def train(out: str) -> bool:
        return [node.wait(PATIENCE) for node in start(hosts, folder, [*job, f"out={out}"])] == [
            0,
            0,
        ]

    whole, run = folder / "0" / "whole", folder / "0" / "run"
    require(train("whole"), "two hosts train a job to its end", folder)

    nodes, deadline = start(hosts, folder, [*job, "out=run"]), time.monotonic() + PATIENCE
    checkpoint = run / "checkpoint.safetensors"
    while not checkpoint.exists() and nodes[0].poll() is None and time.monotonic() < deadline:
        time.sleep(0.01)
    kill(hosts[1])
    failed = all([node.wait(PATIENCE) for node in nodes])  # noqa: C419
    require(failed and checkpoint.exists(), "when one is killed, the other ends too", folder)

    resumed = train("run") and "going on from step" in (folder / "0" / "output").read_text()
    require(resumed, "the same command goes on from the checkpoint", folder)
    weights = {(each / "weights.safetensors").read_bytes() for each in (whole, run)}
    require(len(weights) == 1, "the weights are those of the unbroken job", folder)
    written = {path.name for path in (folder / "1").iterdir()}
    require(written == {"cache", "output"}, "the second host has a cache, and no run", folder)


def main() -> None:
    if {"-h", "--help"} & set(sys.argv):
        return print(__doc__)
    with tempfile.TemporaryDirectory() as folder, two_hosts() as hosts:
        return check(hosts, Path(folder), [*JOB, *sys.argv[1:]])


if __name__ == "__main__":
    main()
