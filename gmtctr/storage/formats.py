"""Arrays and descriptions as files."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

from gmtctr.errors import InputError


def save_arrays(folder: Path, arrays: Mapping[str, np.ndarray]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, array in arrays.items():
        path = folder.absolute() / f"{name}.npy"
        base = array.base
        while type(base) is np.ndarray:  # a view of a view
            base = base.base
        if isinstance(base, np.memmap) and (base.filename, base.shape) == (str(path), array.shape):
            continue  # it was built in its place
        with path.open("wb") as file:
            write_header(file, array.dtype, array.shape)
            write_all(file, array)


def write_header(file: IO[bytes], dtype: np.dtype, shape: tuple[int, ...]) -> None:
    """Starts a .npy file."""
    header = {"descr": dtype.str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)


def write_all(file: IO[bytes], array: np.ndarray) -> None:
    """Unlike NumPy's own writer, this says why a write fails."""
    rest = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    while len(rest):
        rest = rest[file.write(rest.data) :]


def map_arrays(folder: Path) -> dict[str, np.ndarray]:
    """Every array in `folder`, read-only and mapped from disk."""
    files = folder.glob("[!.]*.npy")  # a copy through macOS may have a ._name beside each file
    return {path.stem: np.asarray(np.load(path, mmap_mode="r")) for path in files}


def write_json(path: Path, content: Any) -> None:
    path.write_text(json.dumps(content, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def check_format(description: Mapping[str, Any], known: int, subject: str) -> None:
    if (version := description.get("format_version")) != known:
        newer = isinstance(version, int) and version > known
        raise InputError(
            f"{subject} of format {version!r}, and this gmtctr reads format {known}. "
            f"{'Upgrade gmtctr.' if newer else 'Make it again.'}"
        )
