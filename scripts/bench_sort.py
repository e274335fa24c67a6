"""Times gmtctr's out-of-core sort against DuckDB's, on simulated columns. Linux only.

    python scripts/bench_sort.py
    python scripts/bench_sort.py --rows 50 --shapes history

The shapes are those that preparing and graph building sort. Both sorts take and give chunks of
NumPy arrays, and must give the same rows in the same order. DuckDB has the reader's memory limit
and threads. Each sort has a process of its own, whose memory apart from mapped files (RssAnon) is
read 50 times a second.
"""

import argparse
import multiprocessing
import os
import re
import time
import zlib
from concurrent.futures import ProcessPoolExecutor, wait
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa

from gmtctr.cli.tables import print_table
from gmtctr.io.chunks import CHUNK, chunks_of, joined, spans
from gmtctr.io.reader import open_reader
from gmtctr.io.sorting import in_order

SHAPES = {  # the keys, and the columns that are carried along
    "log": (["time", "user", "item"], ["row", "label", "part", "is_edge"]),
    "impressions": (
        ["time", "user_hash", "item_hash", "content"],
        ["row", "user", "item", "label", "signal"],
    ),
    "edges": (["user"], ["item", "time", "label", "row"]),
    "neighbours": (["user", "item"], ["row"]),
    "history": (["item"], ["user", "time", "row", "signal"]),
}


def simulated(span: slice, rows: int, shape: str) -> dict[str, np.ndarray]:
    """A chunk of a log, with eight rows a second and some users and items much more active."""
    random, row = np.random.default_rng(span.start), np.arange(span.start, span.stop)
    user, item = (random.random((2, len(row))) ** 2 * (rows // 28)).astype(np.int32)
    if shape == "neighbours":  # These come from the sort of the edges.
        user = (row // 28).astype(np.int32)
    columns = {
        "row": row,
        "time": row // 8 * 10**6,
        "user": user,
        "item": item,
        "label": random.integers(2, size=len(row), dtype=np.int8),
        "part": (row * 3 // rows).astype(np.int8),
        "is_edge": np.ones(len(row), bool),
        "signal": random.random((len(row), 2), np.float32),
        "user_hash": user * np.int64(0x5851F42D4C957F2D),
        "item_hash": item * np.int64(0x2545F4914F6CDD1D),
        "content": random.integers(2**63, size=len(row)),
    }
    return {name: columns[name] for name in chain(*SHAPES[shape])}


def duckdb_in_order(pieces, *keys):
    """`in_order` in DuckDB, whose sort is stable only with each row's position as the last key."""

    def batches():
        start = 0
        for piece in pieces:
            if (signal := piece.pop("signal", None)) is not None:
                piece |= {"signal_0": signal[:, 0], "signal_1": signal[:, 1]}
            position = np.arange(start, start := start + len(piece[keys[0]]))
            yield pa.record_batch(piece | {"position": position})

    first = next(rest := batches())
    with open_reader({}) as reader:
        stream = pa.RecordBatchReader.from_batches(first.schema, chain([first], rest))
        reader.connection.register("unsorted", stream)
        order = ", ".join(f'"{key}"' for key in (*keys, "position"))
        query = f"SELECT * EXCLUDE (position) FROM unsorted ORDER BY {order}"
        for batch in reader.connection.sql(query).to_arrow_reader(CHUNK):
            piece = {n: batch[n].to_numpy(zero_copy_only=False) for n in batch.schema.names}
            if "signal_0" in piece:
                piece["signal"] = np.column_stack([piece.pop("signal_0"), piece.pop("signal_1")])
            yield piece


def timed(sort, shape: str, rows: int) -> dict:
    columns = joined(simulated(span, rows, shape) for span in spans(rows))
    checksums = dict.fromkeys(columns, 0)
    wall, cpu = time.perf_counter(), time.process_time()
    for piece in sort(chunks_of(columns), *SHAPES[shape][0]):
        checksums = {name: zlib.crc32(piece[name], so_far) for name, so_far in checksums.items()}
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    return {"cpu": cpu, "wall": wall, "checksums": checksums}


def measured(*arguments) -> dict:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        status = Path(f"/proc/{pool.submit(os.getpid).result()}/status")
        task, kilobytes = pool.submit(timed, *arguments), 0
        while not task.done():
            if found := re.search(r"RssAnon:\s*(\d+)", status.read_text()):
                kilobytes = max(kilobytes, int(found[1]))
            wait([task], timeout=0.02)
        return task.result() | {"memory": kilobytes * 1024 / 1e9}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=float, default=20, help="in millions")
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    arguments = parser.parse_args()
    rows, lines = round(arguments.rows * 1e6), []
    for shape in arguments.shapes:
        ours, theirs = (measured(sort, shape, rows) for sort in (in_order, duckdb_in_order))
        if ours["checksums"] != theirs["checksums"]:
            raise SystemExit(f"The two sorts disagree on {shape}.")
        pairs = [(ours[key], theirs[key]) for key in ("cpu", "wall", "memory")]
        lines.append([shape, *(f"{a:.2f}, {b:.2f} ({b / a:.1f}x)" for a, b in pairs)])
    print(f"{rows:,} simulated rows: ours, DuckDB's, and the ratio of DuckDB's to ours")
    print_table(["", "CPU s", "wall s", "memory GB"], lines)


if __name__ == "__main__":
    main()
