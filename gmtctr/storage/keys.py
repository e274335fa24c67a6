"""Where the cache is, and the digests that name what is in it."""

import hashlib
import json
import os
import re
from functools import cache
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

_PACKAGE = Path(__file__).parent.parent


def cache_root() -> Path:
    return Path(os.environ.get("GMTCTR_CACHE") or user_cache_path("gmtctr")).expanduser().absolute()


def fingerprint(*parts: Any) -> str:
    """A short digest of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:20]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def source_code(file: str) -> tuple[str, ...]:
    """The text of one of our modules, and of all those of ours that it imports in turn."""
    texts, waiting = {}, [Path(file)]
    while waiting:
        if (path := waiting.pop()) not in texts and (found := _read_module(path)):
            texts[path] = found[0]
            waiting += found[1]
    return tuple(texts.values())


@cache
def _read_module(path: Path) -> tuple[str, list[Path]] | None:
    """A module's text, and the files that its imports may stand for."""
    if not path.is_file():
        return None
    text, imported = path.read_text(encoding="utf-8"), []
    for module, names in re.findall(r"from gmtctr\.([\w.]+) import (.*)", text):
        place = _PACKAGE.joinpath(*module.split("."))
        imported += [place.with_suffix(".py"), place / "__init__.py"]
        imported += [place / f"{name}.py" for name in names.split(", ") if name.islower()]
    return text, imported


def key_of(folder: Path) -> str:
    """The `key` that a folder was cached under, which is the same in every release."""
    return folder.name.partition("-")[0]
