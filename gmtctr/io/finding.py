"""Which files a path, a pattern or a URL stands for."""

import glob
import re
from fnmatch import fnmatchcase
from pathlib import Path

import pandas as pd

from gmtctr.errors import InputError
from gmtctr.io.frames import GIVEN
from gmtctr.io.lakes import live_parts, pinned_value, refuse_piece_of_table
from gmtctr.storage.mirror import Mirror
from gmtctr.storage.objects import located, url_of

_BESIDE = (".", "_", "~$")  # start what tools put beside parts, as _SUCCESS and .ipynb_checkpoints


def find_files(path: str, root: str | None = None, pipes: bool = False) -> list[Path]:
    """The files that `path` stands for: itself, a folder's parts, or a pattern's matches.

    Only a caller that gives them to one `Reader`, and opens none itself, may allow `pipes`.
    """
    if parts := live_parts(address := located(path, root)):
        return parts
    if url_of(address):
        return pinned_value("files", address, lambda: _fetched(address))
    base = Path(root or ".").expanduser()
    full = base / Path(path).expanduser()
    if full.is_file() or full in GIVEN:
        return [full]
    pattern = str(Path(path).expanduser())
    matches = [full] if full.is_dir() else [base / p for p in glob.glob(pattern, root_dir=base)]  # noqa: PTH207
    found = [file for match in matches for file in _files_in(match)]
    if not found:
        hint = "The folder is empty." if full.is_dir() else "Check the path."
        raise InputError(f"No file at {full}. {hint}")
    if not pipes and (pipe := next((f for f in found if f.exists() and not f.is_file()), None)):
        raise InputError(f"{pipe} is a pipe, which can be read only once. Save it as a file first.")
    refuse_piece_of_table(address, {file.absolute().parent for file in found if file != full})
    return sorted(found)


def files_of(source: str | Path | pd.DataFrame | None) -> list[Path | pd.DataFrame]:
    """What an `input=` stands for: its files, which may be pipes, or else the DataFrame."""
    if isinstance(source, str | Path):
        return [*find_files(str(source), pipes=True)]
    return [] if source is None else [source]


def _files_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    shown = (entry for entry in path.iterdir() if not entry.name.startswith(_BESIDE))
    return [file for entry in shown for file in _files_in(entry)]


def find_objects(url: str) -> tuple[Mirror, list[str]]:
    """The folder of a URL or a pattern, and the names of its parts, which are not fetched."""
    folder = re.split(r"/[^/]*[*?[]", url)[0]
    patterns, mirror = url[len(folder) :].split("/")[1:], Mirror(folder)

    def is_part(steps: list[str]) -> bool:
        fits = len(steps) >= len(patterns) and all(map(fnmatchcase, steps, patterns))
        return fits and not any(step.startswith(_BESIDE) for step in steps[len(patterns) :])

    listed = mirror.versions()
    if not (names := sorted((name for name in listed if is_part(name.split("/"))), key=Path)):
        raise InputError(f"No file at {url}. Check the URL.")
    marks = (re.match(r"(.*)/(_delta_log|metadata)/", name) for name in listed)
    folders = {folder for name in names for folder in Path(name).parents}
    tables = folders & {Path(mark[1]) for mark in marks if mark}
    if names != [""]:
        refuse_piece_of_table(url, [Path(folder, table) for table in (Path(), *tables)])
    return mirror, names


def _fetched(url: str) -> list[Path]:
    mirror, names = find_objects(url)
    mirror.fetch(set(names).__contains__)
    return [mirror.path / name for name in names]
