"""`gmtctr serve` in a process of its own, on a free loopback port, for scripts and tests."""

import json
import re
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx


@contextmanager
def served(
    run: Path, *settings: str, until: str = "Ready", **options: Any
) -> Iterator[tuple[subprocess.Popen, str]]:
    """The process and its URL, once it has logged a line that starts with `until`.

    The `options` are Popen's. With `cwd`, the process imports the gmtctr that is in that folder.
    """
    command = [sys.executable, "-m", "gmtctr", "serve", f"run={run}", "port=0", *settings]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options) as process:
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


class Wire:
    """A client that takes microseconds a request, for a load that shares the server's cores."""

    def __init__(self, url: str) -> None:
        self._socket = socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2])))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self._answers = self._socket.makefile("rb")

    @staticmethod
    def request(route: str, body: dict) -> bytes:
        content = json.dumps(body).encode()
        head = f"POST /v1/{route} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(content)}\r\n"
        return f"{head}Content-Type: application/json\r\n\r\n".encode() + content

    def ask(self, request: bytes) -> bytes:
        """The body of the answer, whose status must be 200."""
        self._socket.sendall(request)
        head = b"".join(iter(self._line, b"\r\n"))
        body = self._answers.read(int(re.search(rb"content-length: (\d+)", head)[1]))
        if not head.startswith(b"HTTP/1.1 200"):
            raise RuntimeError(head + body)
        return body

    def close(self) -> None:
        self._answers.close()
        self._socket.close()

    def _line(self) -> bytes:
        if not (line := self._answers.readline()):
            raise ConnectionError("The server closed the connection.")
        return line
