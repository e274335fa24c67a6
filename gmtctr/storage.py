"""Folders and files that appear whole or not at all, and the cache made of them."""

import errno
import glob
import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from functools import cache
from pathlib import Path
from typing import IO, Any

import numpy as np
from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from gmtctr.errors import InputError

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class FullDiskError(OSError):
    def __str__(self) -> str:
        return str(self.strerror)


def cache_root() -> Path:
    return Path(os.environ.get("GMTCTR_CACHE") or user_cache_path("gmtctr")).expanduser().absolute()


def fingerprint(*parts: Any) -> str:
    """A short digest of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:20]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_writable(target: Path) -> None:
    """So that no long work is done for a place that cannot take it."""
    above = next(path for path in target.absolute().parents or [target] if path.exists())
    if not above.is_dir() or not os.access(above, os.W_OK):
        raise InputError(f"Cannot write {target}: {above} is not a folder that you may write to.")


def refuse_occupied(target: Path) -> None:
    check_writable(target)
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise InputError(f"{target} already exists and is never overwritten. Choose another out=.")


def _flush(path: Path) -> None:
    if os.name == "posix":  # Windows flushes neither a folder nor a file opened for reading
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def naming_full_disk(place: Path) -> Iterator[None]:
    """Adds the place and the remedy to the error of a write that finds no room."""
    try:
        yield
    except OSError as error:
        if error.errno not in NO_ROOM or isinstance(error, FullDiskError):
            raise
        remedy = "Free some space, or name a place on another disk."
        if place.resolve().is_relative_to(cache_root().resolve()):
            place, remedy = cache_root(), "Free some space, or set GMTCTR_CACHE to another disk."
        message = f"No room to write {place}: {os.strerror(error.errno)}. {remedy}"
        raise FullDiskError(error.errno, message) from None


def _draft_of(target: Path) -> Path:
    return target.with_name(f".partial-{uuid.uuid4().hex[:8]}-{target.name}")


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """A path beside `target` to write a file or folder at. It becomes `target` on success."""
    target = target.resolve()
    draft = _draft_of(target)
    with naming_full_disk(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            # Unflushed, the new name may outlast a power cut and the content not.
            with ThreadPoolExecutor(16) as pool:  # flushes that overlap share one wait for the disk
                list(pool.map(_flush, [*draft.rglob("*"), draft]))
            draft.replace(target)  # fails rather than replace a folder that has content
            _flush(target.parent)
        finally:
            if draft.is_dir():
                shutil.rmtree(draft)
            draft.unlink(missing_ok=True)


@cache
def source_code(file: str) -> tuple[str, ...]:
    """The text of one of our modules, and of all those of ours that it imports in turn."""
    texts, waiting = {}, [Path(file)]
    while waiting:
        if (path := waiting.pop()) not in texts and path.is_file():
            texts[path] = text = path.read_text(encoding="utf-8")
            for module, names in re.findall(r"from gmtctr\.([\w.]+) import (.*)", text):
                place = Path(__file__).parent.joinpath(*module.split("."))
                waiting += [
                    place.with_suffix(".py"),
                    *(place / f"{n}.py" for n in names.split(", ")),
                ]
    return tuple(texts.values())


def key_of(folder: Path) -> str:
    """The `key` that a folder was cached under, which is the same in every release."""
    return folder.name.partition("-")[0]


def cached(kind: str, key: str, build: Callable[[Path], None], code: str | None = None) -> Path:
    """The cache folder for `key`, which `build` fills once, however many processes ask.

    It is filled again after any change to the `source_code` of the file `code`.
    """
    target = cache_root() / kind / (f"{key}-{fingerprint(source_code(code))}" if code else key)
    if not target.exists():
        with naming_full_disk(target):
            target.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(target.with_suffix(".lock")):
                if not target.exists():
                    _clear_abandoned(held=target)
                    with staged(target) as draft:
                        draft.mkdir()
                        build(draft)
    return target


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """An empty folder in the cache, which is deleted afterwards."""
    name = cache_root() / "scratch" / uuid.uuid4().hex
    folder, lock = _draft_of(name), name.with_suffix(".lock")
    with naming_full_disk(folder):
        folder.parent.mkdir(parents=True, exist_ok=True)
        _clear_abandoned(kinds="scratch")
        with FileLock(lock):
            try:
                folder.mkdir()
                yield folder
            finally:
                shutil.rmtree(folder, ignore_errors=True)
                lock.unlink(missing_ok=True)


def _clear_abandoned(kinds: str = "*", held: Path | None = None) -> None:
    """Deletes the drafts of killed processes: those whose lock is free, or is `held` by us."""
    root = cache_root()
    # Unlike `Path.glob`, this passes over a folder that another process deletes meanwhile.
    for name in glob.glob(f"{kinds}/.partial-*-*", root_dir=root):  # noqa: PTH207
        draft = root / name
        target = draft.with_name(draft.name.split("-", 2)[2])
        lock = target.with_suffix(".lock")
        if lock.exists():
            with suppress(Timeout), nullcontext() if target == held else FileLock(lock, timeout=0):
                shutil.rmtree(draft, ignore_errors=True)


def link_tree(source: Path, target: Path) -> None:
    """Give `target` the immutable files of `source`, without copying where the disk allows."""

    def link(old: str, new: str) -> None:
        try:
            os.link(old, new)
        except OSError:
            shutil.copyfile(old, new)

    shutil.copytree(source, target, copy_function=link)


def save_arrays(folder: Path, arrays: Mapping[str, np.ndarray]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, array in arrays.items():
        path = folder.absolute() / f"{name}.npy"
        base = array.base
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
