"""`gmtctr serve` in a process of its own, on a free loopback port, for scripts and tests."""

import re
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx


@contextmanager
def served(
    run: Path, *settings: str, until: str = "Ready"
) -> Iterator[tuple[subprocess.Popen, str]]:
    """The process and its URL, once it has logged a line that starts with `until`."""
    command = [sys.executable, "-m", "gmtctr", "serve", f"run={run}", "port=0", *settings]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        relay = threading.Thread(target=sys.stderr.writelines, args=[process.stderr])
        try:
            lines = []
            for line in process.stderr:
                lines.append(line)
                if line.startswith(until):
                    break
            else:
                raise RuntimeError(f"The server did not start:\n{''.join(lines)}")
            relay.start()
            yield process, re.search(r"http://[\d.]+:\d+", "".join(lines))[0]
        finally:
            process.terminate()
            process.wait()
            if relay.is_alive():
                relay.join()


def client(url: str) -> httpx.Client:
    return httpx.Client(base_url=url, timeout=120, trust_env=False)  # never through a proxy
