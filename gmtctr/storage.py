"""Folders and files that appear whole or not at all, and the cache made of them."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from platformdirs import user_cache_path

from gmtctr.errors import InputError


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
def staged(target: Path) -> Iterator[Path]:
    """A path beside `target` to write a file or folder at. It becomes `target` on success."""
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".partial-{uuid.uuid4().hex[:8]}-{target.name}")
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


def cached(kind: str, key: str, build: Callable[[Path], None]) -> Path:
    """The cache folder for `key`, which `build` fills once, however many processes ask."""
    target = cache_root() / kind / key
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(target.with_suffix(".lock")):
            if not target.exists():
                with staged(target) as draft:
                    draft.mkdir()
                    build(draft)
    return target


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
        np.save(folder / f"{name}.npy", np.ascontiguousarray(array), allow_pickle=False)


def map_arrays(folder: Path) -> dict[str, np.ndarray]:
    """Every array in `folder`, read-only and mapped from disk."""
    files = folder.glob("[!.]*.npy")  # a copy through macOS may have a ._name beside each file
    return {path.stem: np.asarray(np.load(path, mmap_mode="r")) for path in files}


def write_json(path: Path, content: Any) -> None:
    path.write_text(json.dumps(content, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))
