"""A real S3 server and a real Ray cluster on loopback, for tests and for scripts.

Neither they nor their clients ask any other host for anything.
"""

import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

import psutil
import pytest

BUCKET = "team"
NO_CALLS = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # or Ray looks for its outside address
}


def free_ports(count):
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [own.getsockname()[1] for own in held]


def wait_until(is_so, seconds=180):
    deadline = time.monotonic() + seconds
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def kill(process):
    """With all that it started, and as in a crash."""
    if process.poll() is None:
        for own in [parent := psutil.Process(process.pid), *parent.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                own.send_signal(signal.SIGKILL)
    process.wait()


def _start(stack, command, log, **options):
    with log.open("a") as file:
        process = subprocess.Popen(command, stdout=file, stderr=file, cwd=log.parent, **options)
    stack.callback(kill, process)
    return process


@pytest.fixture(scope="module")
def s3():
    """A client of an empty bucket. Meanwhile the environment has the server's address and keys."""
    obstore = pytest.importorskip("obstore")
    weed = shutil.which("weed", path=f"{os.environ['PATH']}{os.pathsep}{Path(sys.prefix, 'bin')}")
    if not weed:
        pytest.skip("weed, the S3 server of SeaweedFS, is not installed")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gmtctr-s3-")))
        secret, ports = secrets.token_hex(16), free_ports(8)
        rights = {
            "ownerkey": "Admin",
            "userkey": f"Admin:{BUCKET}",
        }  # Only the first makes buckets.
        users = [
            {"name": k, "credentials": [{"accessKey": k, "secretKey": secret}], "actions": [right]}
            for k, right in rights.items()
        ]
        (folder / "s3.json").write_text(json.dumps({"identities": users}))
        names = [f"{n}.port{g}" for n in ("s3", "master", "volume", "filer") for g in ("", ".grpc")]
        options = dict(zip(names, ports, strict=True)) | {
            **{"ip": "127.0.0.1", "ip.bind": "127.0.0.1", "master.telemetry": "false"},
            **{"master.peers": "none", "master.volumeSizeLimitMB": 200, "volume.max": 30},
            **{"s3": "true", "s3.config": "s3.json", "s3.port.iceberg": 0, "dir": "."},
            **{"s3.localSocket": "s3.sock", "filer.localSocket": "filer.sock"},
        }
        _start(stack, [weed, "server", *(f"-{k}={v}" for k, v in options.items())], folder / "log")
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        profile = f"[default]\naws_access_key_id=userkey\naws_secret_access_key={secret}\n"
        (folder / "aws").write_text(profile)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_ENDPOINT_URL", endpoint := f"http://127.0.0.1:{ports[0]}")
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(folder / "aws"))
        patch.setenv("AWS_CONFIG_FILE", str(folder / "none"))
        keys = {"access_key_id": "ownerkey", "secret_access_key": secret}
        store = obstore.store.S3Store(
            BUCKET, endpoint=endpoint, client_options={"allow_http": True}, **keys
        )

        def is_up():
            with suppress(obstore.exceptions.BaseError, OSError):
                store.put("up", b"up")  # which also makes the bucket
                store.delete("up")
                return True

        wait_until(is_up)
        yield store


@contextmanager
def ray_cluster():
    """Starts a head node. Gives a function that adds a node, and returns its raylet's process.

    Each node has one CPU. Meanwhile RAY_ADDRESS is set.
    """
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ray-", dir="/tmp")))
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        own = {"HOME": home, "RAY_TMPDIR": home, "RAY_AUTH_MODE": "token"}
        for name, value in (NO_CALLS | own | {"RAY_AUTH_TOKEN": secrets.token_hex(32)}).items():
            patch.setenv(name, str(value))
        # Without this file, the head asks the clouds' metadata addresses which one it is in, even
        # when it reports no usage.
        (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
        from ray._private.ray_constants import ENABLE_RAY_CLUSTER
        from ray.cluster_utils import Cluster

        assert not ENABLE_RAY_CLUSTER, "Ray was imported before it was confined to loopback."
        cluster = Cluster()
        stack.callback(cluster.shutdown)
        add = partial(cluster.add_node, node_ip_address="127.0.0.1")
        add(include_dashboard=False)
        patch.setenv("RAY_ADDRESS", cluster.address)
        yield lambda: add().all_processes["raylet"][0].process
