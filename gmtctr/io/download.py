"""Fetches a public data set into the cache, for a preset that is given no data.root."""

import logging
import shutil
import tarfile
from importlib.metadata import version
from pathlib import Path, PurePosixPath
from typing import IO, Annotated, cast
from urllib.parse import urlsplit

from pydantic import Field

from gmtctr.errors import InputError
from gmtctr.settings import Settings
from gmtctr.storage import PUBLIC, cached, fingerprint

log = logging.getLogger(__name__)


class RemoteFile(Settings):
    # Where the file is published.
    url: Annotated[str, Field(pattern=r"^https?://[^/]+/.*[^/]$")]
    # What it must match, as md5:HEX or sha256:HEX.
    checksum: Annotated[str, Field(pattern=r"^(md5:[0-9a-f]{32}|sha256:[0-9a-f]{64})$")]


class DownloadSettings(Settings):
    files: Annotated[tuple[RemoteFile, ...], Field(min_length=1)]  # archives are unpacked
    folder: str = "."  # where the data set then lies


def downloaded(settings: DownloadSettings) -> Path:
    """The folder that stands in for data.root."""

    def fetch_all(folder: Path) -> None:
        for file in settings.files:
            _fetch(file, folder)

    key = fingerprint([file.model_dump() for file in settings.files])
    return cached("downloads", key, fetch_all, access=PUBLIC) / settings.folder


def _fetch(file: RemoteFile, folder: Path) -> None:
    import pooch

    log.info(f"Downloading {file.url}. Its publisher's terms apply.")
    pooch.get_logger().setLevel(logging.WARNING)
    path = folder / PurePosixPath(urlsplit(file.url).path).name
    remedy = "Get the files yourself, and give their folder as data.root=FOLDER."
    # Zenodo has been reported to refuse the default User-Agent of requests.
    agent = {"User-Agent": f"gmtctr/{version('gmtctr')}"}
    downloader = pooch.HTTPDownloader(headers=agent, timeout=30)  # Older ones wait for ever.
    try:
        pooch.retrieve(file.url, file.checksum, path.name, folder, downloader=downloader)
    except OSError as error:
        raise InputError(f"Cannot download {file.url} ({error}). {remedy}") from None
    except ValueError:
        raise InputError(f"{file.url} does not have the checksum expected. {remedy}") from None
    path.chmod(folder.stat().st_mode & 0o666)  # it began as a private temporary file
    if path.name.endswith(".zip"):
        shutil.unpack_archive(path, folder)
    elif path.name.endswith((".tar", ".tar.gz", ".tgz")):
        _untar(path, folder)
    else:
        return
    path.unlink()


def _untar(path: Path, folder: Path) -> None:
    """Unpacks only plain files, and only into `folder`. Python has a filter for it from 3.11.4."""
    with tarfile.open(path) as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            if not (target := folder / member.name).resolve().is_relative_to(folder.resolve()):
                raise InputError(f"{path.name} would write {member.name}, outside its folder.")
            target.parent.mkdir(parents=True, exist_ok=True)
            with cast(IO[bytes], archive.extractfile(member)) as old, target.open("wb") as new:
                shutil.copyfileobj(old, new)
