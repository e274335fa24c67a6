"""A sentence-transformers model, which is loaded only for a text that the cache does not have."""

import hashlib
import sqlite3
from base64 import b64decode, b64encode
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self

import numpy as np
from filelock import FileLock
from numpy.typing import ArrayLike

from gmtctr.errors import InputError
from gmtctr.extras import needs_extra
from gmtctr.progress import counted
from gmtctr.storage import PRIVATE, cache_root, file_digest, fingerprint
from gmtctr.storage.entry import Entry
from gmtctr.storage.writing import can_write

_BATCH = 256  # texts; an interrupted job loses no more work than this
_TABLE = "CREATE TABLE IF NOT EXISTS vectors (key PRIMARY KEY, vector)"
_MODULES = "modules.json"  # every sentence-transformers model has this file
VECTORS = "#vectors"  # the cell in which a stored row keeps those of its texts, by `vector_key`
# The vectors that came with the rows that are being read, for which no model has to be loaded.
stored_vectors = ContextVar[Mapping[str, str]]("stored_vectors")


def vector_key(revision: str, text: str) -> str:
    return fingerprint(revision, text)


def vector_text(vector: ArrayLike) -> str:
    return b64encode(np.asarray(vector, "<f4").tobytes()).decode()


@dataclass(frozen=True)
class TextModel:
    name: str  # on the Hugging Face Hub, or an absolute folder
    revision: str  # the Hub's commit, or a digest of the folder's files

    @staticmethod
    def folder_of(name: str, root: str | None) -> Path | None:
        folders = (Path(base).expanduser() / Path(name).expanduser() for base in (root or ".", "."))
        return next((folder.resolve() for folder in folders if folder.is_dir()), None)

    @classmethod
    def find(cls, name: str, root: str | None) -> Self:
        """A folder, under `root` or the current one; or else a revision from the Hub.

        That is the one after an @, or the one that this machine has already, or the latest.
        """
        if folder := cls.folder_of(name, root):
            return cls(str(folder), _digest(folder))
        if Path(name).is_absolute() or name.startswith((".", "~")):
            raise InputError(
                f"data.text_model: there is no folder {name}. Give the model's folder."
            )
        with needs_extra("text", "data.text_model"):
            from huggingface_hub import hf_hub_download, try_to_load_from_cache
        with _naming_failure(name):
            name, _, revision = name.partition("@")
            file = try_to_load_from_cache(name, _MODULES, revision=revision or None)
            if not isinstance(file, str):
                file = hf_hub_download(name, _MODULES, revision=revision or None)
            return cls(name, Path(file).parent.name)

    def embed(self, texts: list[str]) -> Iterator[np.ndarray]:
        """The vectors of the texts, in order and a batch at a time."""
        starts = range(0, len(texts), _BATCH)
        for start in counted(starts, len(starts), "Embedding text") if starts[1:] else starts:
            yield self._batch(texts[start : start + _BATCH])

    def _batch(self, texts: list[str]) -> np.ndarray:
        given = [stored_vectors.get({}).get(vector_key(self.revision, text), "") for text in texts]
        if all(given):
            return np.stack([np.frombuffer(b64decode(vector), "<f4") for vector in given])
        keys = [hashlib.sha256(text.encode()).digest() for text in texts]
        query = f"SELECT key, vector FROM vectors WHERE key IN ({', '.join('?' * len(keys))})"
        with self._cache() as store:
            known = dict(store.execute(query, keys))
        if new := {key: text for key, text in zip(keys, texts, strict=True) if key not in known}:
            vectors = _loaded(self).encode(
                list(new.values()), normalize_embeddings=True, show_progress_bar=False
            )
            rows = zip(new, map(np.ndarray.tobytes, vectors.astype("<f4")), strict=True)
            with self._cache() as store:  # if another process was quicker, its vectors count
                store.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)
                known |= store.execute(query, keys)
        return np.stack([np.frombuffer(known[key], "<f4") for key in keys])

    @contextmanager
    def _cache(self) -> Iterator[sqlite3.Connection]:
        """An entry of the cache that grows, so its record lists no files and only tells its use."""
        entry = Entry(cache_root() / "embeddings" / fingerprint(self.name, self.revision))
        if not (can_write(entry.lock) and can_write(entry.folder / "any")):  # Nothing is kept.
            with closing(sqlite3.connect(":memory:")) as store:
                yield store.execute(_TABLE).connection
            return
        for path in (entry.lock, entry.record):
            path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(entry.lock):
            entry.folder.mkdir(PRIVATE, exist_ok=True)
            entry.record.touch()
            try:
                with closing(sqlite3.connect(entry.folder / "vectors.sqlite")) as store, store:
                    store.execute(_TABLE)
                    yield store
            except sqlite3.DatabaseError as error:
                raise InputError(
                    f"{entry.folder} cannot be used: {error}. Run: gmtctr cache clear=embeddings"
                ) from None


@cache
def _loaded(model: TextModel) -> Any:
    is_folder = (folder := Path(model.name)).is_absolute()
    if is_folder and not (folder.is_dir() and _digest(folder) == model.revision):
        raise InputError(
            f"{folder} no longer holds the text model that this data was prepared with. "
            "Put that model back, or a symbolic link to it, or train again."
        )
    with needs_extra("text", "data.text_model"):
        from sentence_transformers import SentenceTransformer
    with _naming_failure(model.name):
        revision = None if is_folder else model.revision
        # A GPU would give other vectors, and could not be used after a server forks.
        options: dict[str, Any] = {"device": "cpu", "trust_remote_code": False}
        return SentenceTransformer(model.name, revision=revision, **options)


def _digest(folder: Path) -> str:
    if not (folder / _MODULES).is_file():
        raise InputError(
            f"data.text_model: {folder} has no {_MODULES}. Give a folder that "
            "SentenceTransformer.save() has written."
        )
    names = (path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
    shown = sorted(name for name in names if "/." not in f"/{name}")
    return fingerprint([(name, file_digest(folder / name)) for name in shown])


@contextmanager
def _naming_failure(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the Hub, transformers and safetensors each raise their own kinds
        cause = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise InputError(
            f"data.text_model={name} cannot be loaded: {cause} Give a model's folder or its full "
            "name, such as sentence-transformers/all-MiniLM-L6-v2, or leave the setting out."
        ) from None
