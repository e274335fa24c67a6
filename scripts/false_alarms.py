"""How often the audit acts on honest simulated logs: python -m scripts.false_alarms [LOGS]"""

import sys
import tempfile
from pathlib import Path

from gmtctr.errors import InputError
from gmtctr.inspection.audit import audited
from gmtctr.io.reader import open_reader
from tests.audit_logs import honest


def main(logs: int, first: int = 0) -> None:
    alarms = 0
    for seed in range(first, first + logs):
        with tempfile.TemporaryDirectory() as folder, open_reader({}) as reader:
            data, names = honest(seed).written(Path(folder))
            try:
                dataset = audited(reader, data)[0]
                said = [] if dataset.settings == data else list(dataset.notes)
            except InputError as error:
                said = [str(error)] * ("data.known" in str(error))  # or else it is too small
        alarms += bool(said)
        for text in said:
            for plain, name in names.items():
                text = text.replace(name, plain)
            print(f"Seed {seed}: {text}", flush=True)
    print(f"The audit acted on {alarms} of {logs} honest logs.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:] or [1000]))
