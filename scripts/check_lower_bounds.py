"""Installs the oldest libraries that pyproject.toml allows, and runs the main jobs on them.

    python scripts/check_lower_bounds.py [--instead torch==2.13.0] [--folder DIR]

On Linux, PyPI's torch is a CUDA build of several GB. To avoid it, point PIP_EXTRA_INDEX_URL at
PyTorch's index of CPU builds; or run this with a Python that has that version of torch, and
add --borrow; or name another version with --instead.
"""

import argparse
import json
import os
import re
import shutil
import socket
import subprocess
import tempfile
import time
import tomllib
import venv
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

ROOT = Path(__file__).parent.parent
SMALL = "data.simulate.rows=2000"
JOBS = [
    f"train -m model=gmt,lightgbm,deepfm {SMALL} trainer.max_steps=5 "
    "trainer.tensorboard=curves out=sweep",
    "predict run=sweep/gmt_seed-0 input=rows.csv output=scores.parquet",
    "explain run=sweep/gmt_seed-0 out=explained",
    "export run=sweep/deepfm_seed-0 out=exported",
    f"graph {SMALL} export=pyg,graphml out=graph",
    "init path=log.csv out=my.yaml",
    "train -m data=my.yaml model=lr trainer.max_steps=2 hydra/launcher=joblib out=own",
    f"tune model=deepfm {SMALL} trainer.max_steps=2 trials=2 out=tuned",
]
ROW = {"user_id": "someone", "video_id": "something", "surface": "feed"}


def lower_bounds() -> dict[str, str]:
    """A pin for each library that users get, with or without an extra."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = project["optional-dependencies"]
    wanted = [*project["dependencies"]]
    for extra in re.findall(r"[\w-]+", extras["all"][0].partition("[")[2]):
        wanted += extras[extra]
    pins = {}
    for requirement in wanted:
        if not (bound := re.match(r"([\w-]+)(\[.*\])?>=([\d.]+)", requirement)):
            raise SystemExit(f"{requirement} has no lower bound.")
        pins[bound[1]] = f"{bound[1]}=={bound[3]}"
    return pins


def install(folder: Path, pins: dict[str, str], borrow: bool) -> Path:
    """Returns the new environment's Python."""
    venv.create(
        folder / "env", system_site_packages=borrow, symlinks=os.name != "nt", with_pip=True
    )
    python = folder / "env" / ("Scripts" if os.name == "nt" else "bin") / "python"
    # From a copy, as setuptools would pack whatever an earlier build left in build/.
    shutil.rmtree(tree := folder / "tree", ignore_errors=True)
    for name in ("gmtctr", "conf", "graphs"):
        shutil.copytree(ROOT / name, tree / name)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tree)
    (folder / "pins.txt").write_text("\n".join(pins.values()), encoding="utf-8")
    pip = [python, "-m", "pip", "install", "--no-compile", "--prefer-binary"]
    if subprocess.run([*pip, "--constraint", folder / "pins.txt", f"{tree}[all]"]).returncode:
        raise SystemExit("The lower bounds cannot be installed together.")
    return python


def serves(program: list, work: Path, environment: dict[str, str]) -> bool:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    body, headers = json.dumps({"rows": [ROW]}).encode(), {"Content-Type": "application/json"}
    request = Request(f"http://127.0.0.1:{port}/v1/score", body, headers)
    command = [*program, "serve", "run=sweep/gmt_seed-0", f"port={port}"]
    with subprocess.Popen(command, cwd=work, env=environment) as server:
        try:
            deadline = time.monotonic() + 600
            while server.poll() is None and time.monotonic() < deadline:
                try:
                    with build_opener(ProxyHandler({})).open(request) as answer:
                        return 0 < json.load(answer)["scores"][0] < 1
                except OSError as error:  # It is not listening yet, or is warming up.
                    if getattr(error, "code", 503) != 503:
                        break
                    time.sleep(1)
            return False
        finally:
            server.terminate()


def failures_of(python: Path, folder: Path) -> list[str]:
    work = Path(tempfile.mkdtemp(dir=folder))
    (work / "rows.csv").write_text(f"{','.join(ROW)}\n{','.join(ROW.values())}\n", encoding="utf-8")
    lines = [f"u{k % 17},i{k % 23},{1_700_000_000 + 60 * k},{k * k % 7 % 2}\n" for k in range(500)]
    (work / "log.csv").write_text("".join(["user_id,item_id,time,click\n", *lines]), "utf-8")
    environment = os.environ | {"GMTCTR_CACHE": str(folder / "cache"), "PYTHONPATH": ""}
    program, failed = [python, "-m", "gmtctr"], []
    for job in JOBS:
        print(f"$ gmtctr {job}", flush=True)
        if subprocess.run([*program, *job.split()], cwd=work, env=environment).returncode:
            failed.append(job)
    return failed if serves(program, work, environment) else [*failed, "serve"]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--instead", action="append", default=[], metavar="NAME==VERSION")
    parser.add_argument("--borrow", action="store_true", help="use this Python's own libraries")
    parser.add_argument("--folder", type=Path, help="keep the environment and the cache here")
    options = parser.parse_args()
    pins = lower_bounds() | {pin.partition("==")[0]: pin for pin in options.instead}
    with tempfile.TemporaryDirectory() as temporary:
        folder = (options.folder or Path(temporary)).absolute()
        failed = failures_of(install(folder, pins, options.borrow), folder)
    if failed:
        raise SystemExit("These failed:\n" + "\n".join(failed))
    print(f"Every job works with {', '.join(pins.values())}.")


if __name__ == "__main__":
    main()
