"""Fetches a public data set into the cache, for a preset that is given no data.root."""

import logging
import shutil
from importlib.metadata import version
from pathlib import Path, PurePosixPath
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import Field

from gmtctr.errors import InputError
from gmtctr.settings import Settings
from gmtctr.storage import cached, fingerprint

log = logging.getLogger(__name__)


class RemoteFile(Settings):
    url: Annotated[str, Field(pattern=r"^https?://[^/]+/.*[^/]$")]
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
    return cached("downloads", key, fetch_all) / settings.folder


def _fetch(file: RemoteFile, folder: Path) -> None:
    import pooch

    log.info(f"Downloading {file.url}. Its publisher's terms apply.")
    pooch.get_logger().setLevel(logging.WARNING)
    path = folder / PurePosixPath(urlsplit(file.url).path).name
    remedy = "Get the files yourself, and give their folder as data.root=FOLDER."
    # Zenodo has been reported to refuse the default User-Agent of requests.
    downloader = pooch.HTTPDownloader(headers={"User-Agent": f"gmtctr/{version('gmtctr')}"})
    try:
        pooch.retrieve(file.url, file.checksum, path.name, folder, downloader=downloader)
    except OSError as error:
        raise InputError(f"Cannot download {file.url} ({error}). {remedy}") from None
    except ValueError:
        raise InputError(f"{file.url} does not have the checksum expected. {remedy}") from None
    if path.name.endswith(".zip"):
        shutil.unpack_archive(path, folder)
    elif path.name.endswith((".tar", ".tar.gz", ".tgz")):
        shutil.unpack_archive(path, folder, filter="data")
    else:
        return
    path.unlink()
