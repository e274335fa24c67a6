"""Fuzzes the parsers that gmtctr has written itself, with atheris. Linux only.

    python scripts/fuzz.py                      # every target, for a minute each
    python scripts/fuzz.py --seconds 600 times lists

Each target has a process of its own. It may refuse its input, but must not crash, hang or break
the rule that it asserts. A find is saved in the folder `--finds`, and makes the exit status 1.
Mend it, and add the input to FINDS in tests/test_fuzz.py.
"""

import argparse
import json
import logging
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

Target = Callable[[str], None]

# Inputs to start from. A line is a cell, so one input tries many at little more cost than one.
SEEDS = {
    "times": [
        "\n1711368000\n1711368000000\n1711368000.5\n-1\n1.7E+12\n45376.5\n1,5e3",
        "\n2024-03-25T14:00+02:00\n2024/03/25 1:00 PM\n2024-03-25 12:00 CEST\n20240325T120000Z",
        "\n25/03/24 12:00\n3/25/2024, 12:00:00 PM\n24-03-01\nMon, 25 Mar 2024 12:00:00 GMT",
        "%y%m%d%H\n24030100\n14102123",
        "%d %b %Y %H:%M %Z\n25 Mar 2024 12:00 EDT",
        "ms\n0\n99999999999999999999\n1e-30",
        "spreadsheet\n45376\n-0.5",
    ],
    "durations": ["90s", "1.5 min", "0", "9" * 40 + "w"],
    "numbers": ["1,234.5\n1.234,5\n1 234\n$3\n12%\n(3)\n3-\nN/A\n−1e3\n1'000\n.5\n+1,5E-3\n１２"],
    "headers": ['Title\n\nuser,item\n1,"a\nb"\n', "a::b\n1::2", "User\titem:token\n", "sep=;\nx;y"],
    "lists": [
        """['a', "b's", np.str_('c'), None]""",
        '["a", 1.5, {"b": [null]}, "\\u00e9"]',
        "[1. 2 ... 3]",
        "array(['a' 'b\\x41'], dtype=object)",
        '{a,"b \\" c",NULL}',
        "WrappedArray(a, (b, c))",
    ],
    "overrides": [
        "seed=0,1\nmodel=lr,gmt\ndata.context=[a,'b c']\ndata.drop={x:[1]}",
        "seed=range(0,3)\n+trainer.lr=choice(1e-3,0.1)\nout='a,b'\ngraph.x=null",
    ],
    "csv": ['a,b\n1,"x\ny"\n\n2,"z\\""\n', 'a\tb\n1\t"x\n2\ty"\n', "a;b\n,\n1;2;\n"],
    "json": [
        '{"a": 1.5, "b": [1, "x", null], "c": {"d": {}}}\n{"a": "\\u00e9", "b": 2}',
        '[{"a": 1}]',
    ],
}


@contextmanager
def open_target(name: str) -> Iterator[Target]:
    """The function that tries one input. It imports only what it needs."""
    from gmtctr.errors import InputError

    with ExitStack() as stack:
        target = globals()[f"_{name}"](stack)

        def refusing(text: str) -> None:
            with suppress(InputError):
                target(text)

        yield refusing


def _columns(stack: ExitStack) -> Callable:
    """A function from cells to a table whose column `x` has them."""
    from gmtctr.io.frames import cell_table
    from gmtctr.io.reader import open_reader
    from gmtctr.io.table import Origin

    sql = stack.enter_context(open_reader({})).connection
    sql.execute("SET threads = 1")
    return lambda cells: cell_table(sql, Origin("", len(cells)), [("x", cells)], {}, ["x"], [])


def _times(stack: ExitStack) -> Target:
    """The first line is data.time_format. A codec never reads its training times as others."""
    from gmtctr.data.codecs.times import TimeCodec, fit_times
    from gmtctr.data.times import EARLIEST, LATEST

    column = _columns(stack)

    def target(text: str) -> None:
        time_format, *cells = text.split("\n")
        table = column(cells)
        if len(text) % 4 == 0:  # fitting stops at a bad cell, but this goes through them all
            TimeCodec(strict=True).decode(table, "x")
        codec, times = fit_times(table, "x", time_format or None)
        assert ((times > EARLIEST) & (times < LATEST)).all(), times
        assert (codec.decode(table, "x") == times).all()

    return target


def _durations(stack: ExitStack) -> Target:
    from gmtctr.data.times import LATEST, parse_duration

    def target(text: str) -> None:
        try:
            assert 0 <= parse_duration(text) < LATEST
        except ValueError as error:
            assert "is not a duration" in str(error)  # noqa: PT017

    return target


def _numbers(stack: ExitStack) -> Target:
    """A cell means the same alone as among others."""
    import numpy as np

    from gmtctr.data.codecs.numbers import NumberCodec

    column = _columns(stack)

    def target(text: str) -> None:
        cells, mark = text.split("\n"), (None, "point", "comma")[len(text) % 3]
        codec = NumberCodec.fit(table := column(cells), "x", mark)[0]
        among, alone = codec.parse(table, "x")[:1], codec.parse(column(cells[:1]), "x")
        assert np.array_equal(among, alone, equal_nan=True), (among, alone)

    return target


def _headers(stack: ExitStack) -> Target:
    from gmtctr.io.layout import find_layout
    from gmtctr.io.names import plain_name, tells_expiry

    file = Path(stack.enter_context(tempfile.TemporaryDirectory()), "rows.csv")

    def target(text: str) -> None:
        file.write_text(text, encoding="utf-8")
        wanted, names = ["user", "item"][: len(text) % 3], ["user", "item"] * (len(text) % 2)
        layout = find_layout(file, "", wanted, names, None)
        assert layout.line_of(file, 0) > layout.skip
        for name in layout.names:
            plain_name(name), tells_expiry(name)

    return target


def _lists(stack: ExitStack) -> Target:
    """The words of the input, printed as a list by Python or as JSON, read back the same."""
    from gmtctr.data.codecs.brackets import CutShortError, parse_list

    def target(text: str) -> None:
        with suppress(CutShortError):
            "".join(parse_list(text) or ()).encode()
        values = text.split(" ")[:4]
        assert parse_list(str(values)) == parse_list(json.dumps(values)) == values

    return target


def _overrides(stack: ExitStack) -> Target:
    from gmtctr.config.overrides import parse_overrides

    def target(text: str) -> None:
        assert all(parse_overrides(text.split("\n"), multirun=len(text) % 4 > 0).values())

    return target


def _files(stack: ExitStack, name: str) -> Target:
    """Each column of a file that is not refused has a cell for each row."""
    from gmtctr.io.reader import open_reader
    from gmtctr.io.settings import FileSettings

    held, readers = stack.enter_context(ExitStack()), []

    def target(text: str) -> None:
        if not readers:  # a reader keeps every table, so it is replaced now and then
            held.close()
            readers.extend([held.enter_context(open_reader({}))] * 100)
            readers[0].connection.execute("SET threads = 1")
        reader = readers.pop()
        (file := reader.scratch / name).write_bytes(text.encode())
        table = reader.read([file], FileSettings(path=""), [])
        assert {len(table.text(column)) for column in table.columns[:3]} <= {len(table)}

    return target


def _csv(stack: ExitStack) -> Target:
    return _files(stack, "rows.csv")


def _json(stack: ExitStack) -> Target:
    return _files(stack, "rows.jsonl")


def fuzz(name: str, seconds: int, finds: Path) -> None:
    """Ends the process, as libFuzzer does."""
    import atheris

    logging.disable()
    corpus = finds / f"{name}-corpus"  # a later run goes on from it
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(SEEDS[name]):
        (corpus / f"seed-{number}").write_bytes(seed.encode())
    with ExitStack() as stack:
        with atheris.instrument_imports(include=["gmtctr"], enable_loader_override=False):
            target = stack.enter_context(open_target(name))
        options = [f"-max_total_time={seconds}", "-max_len=400", "-timeout=10", "-verbosity=0"]
        options += [f"-artifact_prefix={finds}/{name}-", "-print_final_stats=1"]
        atheris.Setup(
            [name, str(corpus), *options], lambda data: target(data.decode(errors="ignore"))
        )
        atheris.Fuzz()


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("targets", nargs="*", help=f"of {', '.join(SEEDS)}; by default all")
    parser.add_argument("--seconds", type=int, default=60, help="for each target")
    parser.add_argument("--finds", type=Path, default=Path(tempfile.gettempdir(), "gmtctr-fuzz"))
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if set(given.targets) - set(SEEDS) or given.seconds < 1:
        parser.error(f"give one second or more, and targets among {', '.join(SEEDS)}")
    if given.here:
        fuzz(given.targets[0], given.seconds, given.finds)
    failed = False
    for name in given.targets or SEEDS:
        options = [f"--seconds={given.seconds}", f"--finds={given.finds}", "--here"]
        run = subprocess.run([sys.executable, __file__, name, *options], capture_output=True)
        said = (run.stdout + run.stderr).decode(errors="replace").splitlines()
        tried = next((line.split()[-1] for line in said if "number_of_executed_units" in line), "?")
        print(f"{name}: {tried} inputs, {'FAILED' if run.returncode else 'no find'}", flush=True)
        if run.returncode:
            failed = True
            print(*(line for line in said[-60:] if not line.startswith(("INFO", "stat"))), sep="\n")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
