"""The list of a run's files, by which a damaged, partial or newer run is told from a sound one."""

from contextlib import suppress
from importlib.metadata import version
from pathlib import Path, PurePosixPath
from typing import Self

from pydantic import BaseModel, PositiveInt, ValidationError

from gmtctr.errors import InputError
from gmtctr.storage import cache_root, file_digest, fingerprint, write_json
from gmtctr.storage.mirror import FAILED as FAILED
from gmtctr.storage.mirror import MANIFEST as MANIFEST

FORMAT_VERSION = 2
CORRECTION = "correction.json"  # read wherever it is present, as the arrays are
_LARGE = 2**22  # bytes, from which a file's check is remembered


class _Version(BaseModel):
    """What the manifest of every format has."""

    format_version: PositiveInt


class _Entry(BaseModel):
    bytes: int
    sha256: str


class Manifest(_Version):
    gmtctr: str  # the release that wrote it
    data: str  # a fingerprint of the source files and their description
    files: dict[str, _Entry]

    @classmethod
    def write(cls, folder: Path, data: str) -> None:
        files = {
            path.relative_to(folder).as_posix(): _Entry(
                bytes=path.stat().st_size, sha256=file_digest(path)
            )
            for path in sorted(folder.rglob("*"))
            if path.is_file()
        }
        made = cls(format_version=FORMAT_VERSION, gmtctr=version("gmtctr"), data=data, files=files)
        write_json(folder / MANIFEST, made.model_dump())

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Checks that every file is there, with its size, and reads none of them."""
        text = (folder / MANIFEST).read_bytes()
        try:
            if (found := _Version.model_validate_json(text).format_version) > FORMAT_VERSION:
                raise InputError(
                    f"{folder} has format {found}, which needs a newer gmtctr: this one reads "
                    f"formats up to {FORMAT_VERSION}."
                )
            manifest = cls.model_validate_json(text)
        except ValidationError:
            raise damaged(folder, f"{MANIFEST} cannot be read") from None
        for name, entry in manifest.files.items():
            if not (folder / name).is_file():
                raise damaged(folder, f"{name} is missing")
            if (size := (folder / name).stat().st_size) != entry.bytes:
                raise damaged(folder, f"{name} has {size:,} bytes, not {entry.bytes:,}")
        return manifest

    def place(self, part: str) -> str:
        """The name of the folder with the "data" or the "graph". A shared one has a suffix."""
        folders = (name.partition("/")[0] for name in self.files if "/" in name)
        return next((name for name in folders if name.partition("-")[0] == part), part)

    def refuse_leftovers(self, folder: Path) -> None:
        """Refuses files that would be read as this run's, though they are an overwritten run's."""
        parents = {PurePosixPath(name).parent for name in self.files if name.endswith(".npy")}
        arrays = [path for parent in parents for path in (folder / parent).glob("[!.]*.npy")]
        for path in [*arrays, *folder.glob(CORRECTION)]:
            if (name := path.relative_to(folder).as_posix()) not in self.files:
                raise InputError(
                    f"{folder} is damaged: {name} is left from another run. "
                    "Copy the run again, into an empty folder."
                )

    def check(self, folder: Path, prefixes: str | tuple[str, ...]) -> None:
        """Checks the content of the files whose names start with one of `prefixes`."""
        for name, entry in self.files.items():
            if name.startswith(prefixes) and not _has_digest(folder / name, entry.sha256):
                raise damaged(folder, f"{name} does not match its checksum")


def damaged(folder: Path, cause: str) -> InputError:
    return InputError(f"{folder} is damaged: {cause}. Copy the run again, or train it again.")


def _has_digest(path: Path, digest: str) -> bool:
    """A large file is read once on a machine, and again only if it is written to or replaced."""
    now = path.stat()
    if now.st_size < _LARGE:
        return file_digest(path) == digest
    state = fingerprint(digest, now.st_dev, now.st_ino, now.st_mtime_ns, now.st_ctime_ns)
    mark = cache_root() / "checked" / state
    if not mark.exists():
        if file_digest(path) != digest:
            return False
        with suppress(OSError):  # a cache that cannot be written only costs time
            mark.parent.mkdir(parents=True, exist_ok=True)
            mark.touch()
    return True
