"""Runs commands in one child process, under caps on memory and CPU time."""

import json
import os
import subprocess
import sys

_CHILD = """
import contextlib, io, json, resource, sys, time
import gmtctr.api, gmtctr.memory
from gmtctr.cli import main

# The same machine everywhere: 2 GB to use. The cap is higher, since DuckDB reserves much.
gmtctr.memory.usable_memory = lambda: 2e9
resource.setrlimit(resource.RLIMIT_DATA, (5 * 2**30, 5 * 2**30))
given = json.load(sys.stdin)
seconds = int(time.process_time()) + given["seconds"]
resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
for command in given["commands"]:
    out = io.StringIO()
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(out):
        status = main(command)
    print(json.dumps([status, out.getvalue().strip().rpartition("\\n")[2]]), flush=True)
"""


def run_capped(commands, folder, seconds):
    """The exit status of each command, and the last line of its standard error."""
    child = subprocess.run(
        [sys.executable, "-c", _CHILD],
        input=json.dumps({"commands": commands, "seconds": seconds}),
        cwd=folder,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
        text=True,
    )
    results = [tuple(json.loads(line)) for line in child.stdout.splitlines()]
    assert child.returncode == 0, (str(commands[len(results)])[:300], child.stderr[-2000:])
    return results
