"""Times `gmtctr report` over 20 runs with 100,000 simulated test rows each.

    python scripts/bench_report.py

The runs are barely trained: the report's time depends on their number and size alone. Rows with
no user are the slow case, since each is then resampled on its own.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import gmtctr

TARGET = 60  # seconds
SWEEP = (
    *("model=lr,fm", "model.embedding.dim=2,4", "seed=0,1,2,3,4", "trainer.max_steps=2"),
    *("data.simulate.rows=125000", "data.split.fractions=[0.19,0.01,0.8]"),
)
CASES = {"with users": ("simulated", "surface"), "without users": ("simulated_rule", "f1")}


def main() -> None:
    slowest = 0.0
    for case, (data, column) in CASES.items():
        with tempfile.TemporaryDirectory() as folder:
            table = gmtctr.sweep(*SWEEP, data=data, out=folder).table
            command = [sys.executable, "-m", "gmtctr", "report", f"runs={folder}", f"by={column}"]
            started, before = time.perf_counter(), sum(os.times()[2:4])
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            seconds, busy = time.perf_counter() - started, sum(os.times()[2:4]) - before
            size = Path(folder, "report.html").stat().st_size
        slowest = max(slowest, seconds)
        print(
            f"{case}: {table['seeds'].sum()} runs of {table['test_rows'].max():,} test rows, "
            f"{seconds:.1f} s ({busy:.1f} s of CPU), a page of {size / 1000:.0f} kB"
        )
    sys.exit(f"Slower than the target of {TARGET} s." if slowest > TARGET else None)


if __name__ == "__main__":
    main()
