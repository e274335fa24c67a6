"""Large inputs are read in proportion to their size, or refused. A child process has the caps."""

import json
import os
import signal
import subprocess
import sys

import pytest

from gmtctr.errors import InputError

CAPS = """
import json, resource, sys, time
from pathlib import Path
import numpy as np, pandas as pd
from gmtctr.data.codecs.brackets import parse_list
from gmtctr.errors import InputError
from gmtctr.io.frames import Shared, cell_table
from gmtctr.io.reader import open_reader
from gmtctr.io.settings import FileSettings
from gmtctr.io.table import Origin

seconds = int(time.process_time()) + 15
resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
resource.setrlimit(resource.RLIMIT_DATA, (4 * 2**30, 4 * 2**30))  # DuckDB reserves much

def read(name, content):
    Path(name).write_text(content)
    return reader.read([Path(name)], FileSettings(path=""), [])

def refusal(action):
    try:
        action()
    except InputError as error:
        return str(error)
"""
LARGE = r"""
with open_reader({}) as reader:
    wide = pd.DataFrame(np.arange(120 * 4000).reshape(120, -1)).add_prefix("f")
    table = read("wide.csv", wide.to_csv(index=False))
    assert [int(table.text(name)[0].as_py()) for name in table.columns] == list(range(4000))
    keys = pd.DataFrame(np.arange(2000 * 204).reshape(2000, -1)).add_prefix("f")
    table = read("wide.jsonl", keys.to_json(orient="records", lines=True))
    assert table.text("f203")[1].as_py() == "407"

    long = "a,b\n" + "1,2\n" * 99 + "1," + "x" * 33_000_000 + "\n1,2\n"
    assert "line 101: longer than the limit" in refusal(lambda: read("long.csv", long))
    deep = '{"a": ' + "[" * 500_000 + "]" * 500_000 + "}"
    assert "nested deeper than the limit" in refusal(lambda: read("deep.jsonl", deep))
    assert refusal(lambda: read("deep.json", f"[{deep}]"))

    def shared(size, rows):
        columns = [("query", Shared("x" * size))]
        return cell_table(reader.connection, Origin("", rows), columns, {}, ["query"], [])

    assert "too long to repeat" in refusal(lambda: shared(10**6, 10_000))
    assert len(shared(1000, 10_000).text("query")) == 10_000
    assert len(shared(10**6, 10).text("query")) == 10

for piece in ["[", "'", "'a' ", "'a'x,", "1 ", "\\'", "(,", " ", "('", "np.a(", ",", '"\\']:
    parse_list("[x," + piece * 50_000 + "]")
"""
STOPPED = """
try:
    with open_reader({}) as reader:
        reader.connection.execute("SET threads = 1")  # another might keep this endless task
        print("ready", flush=True)
        reader.connection.execute("SELECT sum(hash(range)) FROM range(1e13::BIGINT)").fetchall()
except KeyboardInterrupt:
    sys.exit(130)
"""


def child(code, folder):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(
        [sys.executable, "-c", CAPS + code], cwd=folder, env=environment, **pipes
    )


@pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")
def test_large_inputs_stay_within_caps_on_memory_and_cpu_time(tmp_path):
    with child(LARGE, tmp_path) as process:
        assert (process.communicate()[1], process.returncode) == ("", 0)


@pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")
def test_ctrl_c_during_a_query_is_an_ordinary_interrupt(tmp_path):
    with child(STOPPED, tmp_path) as process:
        assert process.stdout.readline() == "ready\n"
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.3)
        process.send_signal(signal.SIGINT)
        assert (process.communicate()[1], process.returncode) == ("", 130)


def test_nesting_is_counted_outside_text_only(read):
    nested = json.loads('{"a":' * 32 + json.dumps("[{" * 99) + "}" * 32)
    assert read(json.dumps(nested), name="a.jsonl").columns == [".".join("a" * 32)]
    with pytest.raises(InputError, match="line 1: nested deeper than the limit, 32"):
        read(json.dumps({"a": nested}), name="a.jsonl")
