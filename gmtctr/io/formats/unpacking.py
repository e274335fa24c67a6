"""Compressed files, and text in other encodings than UTF-8."""

import lzma
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO

import pyarrow as pa

from gmtctr.errors import InputError
from gmtctr.io.names import plain_name
from gmtctr.storage import NO_ROOM

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}  # by Arrow's names for them
PACKED = (*COMPRESSIONS, ".xz", ".zip")
# What the libraries raise for a file that is cut short, locked or of another kind.
_DAMAGE = (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)


def unpack(source: Path, target: Path, label: str) -> str:
    """Writes the content of a compressed file to `target`, and returns the content's name."""
    try:
        with _opened(source, label) as (name, old), target.open("wb") as new:
            shutil.copyfileobj(old, new)
    except _DAMAGE as error:
        if getattr(error, "errno", None) in NO_ROOM:
            raise
        raise InputError(f"{label} cannot be read: {str(error).rstrip('.')}.") from None
    return name


@contextmanager
def _opened(source: Path, label: str) -> Iterator[tuple[str, IO[bytes]]]:
    stem, suffix = Path(label).stem, Path(label).suffix.lower()
    if suffix == ".zip":
        with zipfile.ZipFile(source) as archive:
            name = _only_member(archive, label)
            with archive.open(name) as file:
                yield name, file
    elif suffix == ".xz":
        with lzma.open(source) as file:
            yield stem, file
    else:
        with pa.input_stream(source, compression=COMPRESSIONS[suffix]) as file:
            yield stem, file


def _only_member(archive: zipfile.ZipFile, label: str) -> str:
    """Leaves out what tools put beside a file, such as __MACOSX/ and .DS_Store."""
    names = [
        name
        for name in archive.namelist()
        if not name.endswith("/")
        and not any(part.startswith((".", "_")) for part in PurePosixPath(name).parts)
    ]
    if len(names) != 1:
        raise InputError(
            f"{label} holds {len(names):,} files, and only an archive of one is read. "
            "Unpack it, and name the file or the folder."
        )
    return names[0]


def packing(target: Path, suffix: str) -> IO[bytes]:
    """A new file, which compresses what is written to it if its `suffix` says so."""
    if suffix == ".xz":
        return lzma.open(target, "wb")
    return pa.output_stream(target, COMPRESSIONS.get(suffix), buffer_size=2**16)


def decode(source: Path, target: Path, encoding: str, label: str) -> None:
    """Copies `source` to `target` in UTF-8, with plain line ends."""
    codec = "utf-8-sig" if plain_name(encoding) in ("utf_8", "utf8") else encoding
    try:
        with (
            source.open(encoding=codec) as old,
            target.open("w", encoding="utf-8", newline="\n") as new,
        ):
            shutil.copyfileobj(old, new)
    except UnicodeError:
        raise InputError(
            f"{label} is not {encoding} text or Parquet. Save it as UTF-8, or name its "
            "encoding, as in data.encoding=cp1252 or utf-16 (encoding=... when scoring)."
        ) from None
    except LookupError as error:
        raise InputError(f"{label} cannot be read: {error}.") from None
