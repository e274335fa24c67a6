"""Object storage: which paths are URLs, and the calls that list, get and put their objects."""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import cache, lru_cache
from pathlib import Path, PurePosixPath
from typing import Any

from gmtctr.errors import InputError
from gmtctr.extras import needs_extra
from gmtctr.storage.access import PRIVATE
from gmtctr.storage.writing import staged

StrPath = str | os.PathLike[str]
_SCHEMES = ("s3", "s3a", "gs", "az", "abfs", "abfss", "https", "http")
_SECRET = re.compile(r"://[^/]*:[^/]*@|^(?!az|abfs)\w+://[^/]*@|\?[\w-]+=")


def url_of(path: StrPath) -> str | None:
    """The URL that `path` spells, also where a Path has joined its two slashes. Or else None."""
    text = path.as_posix() if isinstance(path, Path) else os.fspath(path)
    if not (match := re.fullmatch(r"([a-zA-Z][\w+]+):/+(.*)", text)):
        return None
    if (scheme := match[1].lower()) not in _SCHEMES:
        if Path(f"{match[1]}:").is_dir():
            return None
        raise InputError(f"{scheme}:// is not read or written. Use s3://, gs://, az:// or a path.")
    if _SECRET.search(url := f"{scheme}://{match[2].rstrip('/')}"):
        raise InputError(
            "A URL has a password or a ?query, which would be stored and printed. Leave that out, "
            "and put any credentials where the cloud's own tools look for them."
        )
    if {"", ".", ".."} & set(url.split("/")[2:]):
        raise InputError(f"{url} must name a bucket, and have no //, . or .. in its path.")
    return url


def located(path: StrPath, root: StrPath | None = None) -> str:
    """The URL or the absolute path of `path`. A relative one starts from `root`."""
    if url := url_of(path):
        return url
    local = Path(path).expanduser()
    if not local.is_absolute() and (base := url_of(root or "")):
        return "/".join([base, *local.parts])
    return str((Path(root or ".").expanduser() / local).absolute())


@dataclass(frozen=True)
class Objects:
    """The objects under a URL, by their names from there. The name of its own object is empty."""

    url: str

    @property
    def is_web(self) -> bool:
        return self.url.startswith("http")

    def versions(self) -> dict[str, str]:
        """For each object, a text that changes whenever the object does."""
        with self._opened("") as (store, key):
            found = [] if self.is_web else store.list(key or None).collect()
            # A console or Hadoop marks a folder with an empty object.
            found = [
                entry
                for entry in found
                if entry["size"] or "." in PurePosixPath(entry["path"]).name
            ]
            if not found and (key or self.is_web):
                with suppress(FileNotFoundError):
                    found = [store.head(key)]
        return {
            entry["path"][len(key) :].lstrip("/"): entry["e_tag"] or uuid.uuid4().hex
            for entry in found
        }

    def get(self, name: str, file: Path) -> None:
        with staged(file, PRIVATE) as draft, draft.open("wb") as new:
            new.writelines(self._chunks(name))

    def put(self, name: str, content: Path | bytes) -> None:
        """The object appears whole or not at all."""
        with self._opened(name) as (store, key):
            store.put(key, content)

    def delete(self, name: str) -> None:
        with self._opened(name) as (store, key), suppress(FileNotFoundError):
            store.delete(key)

    def _chunks(self, name: str) -> Iterator[bytes]:
        with self._opened(name) as (store, key):
            yield from store.get(key).stream()

    @contextmanager
    def _opened(self, name: str) -> Iterator[tuple[Any, str]]:
        """The client and the object's key. The library's errors become ours."""
        with needs_extra("cloud", self.url):
            import botocore.session
            import obstore  # noqa: F401
        scheme, _, bucket, *parts = self.url.split("/")
        try:
            if self.is_web:
                yield _client(self.url), ""
            else:
                settings = _aws(botocore.session.Session) if scheme.startswith("s3") else {}
                key = "/".join(filter(None, [*parts, name]))
                yield _client(f"{scheme}//{bucket}", **settings), key
        except Exception as error:
            raise InputError(f"{self.url}: {_cause(error)}") from None


@lru_cache(16)
def _client(url: str, **settings: Any) -> Any:
    from obstore.store import HTTPStore, from_url

    plain = str(settings.get("endpoint", url)).startswith("http://")
    options: Any = {"timeout": "1d", "read_timeout": "60s"} | (
        {"allow_http": True} if plain else {}
    )
    retries: Any = {"max_retries": 6, "retry_timeout": timedelta(minutes=2)}
    make: Any = HTTPStore.from_url if url.startswith("http") else from_url
    return make(url, client_options=options, retry_config=retries, **settings)


def _aws(new_session: Any) -> dict[str, Any]:
    """What the AWS tools would use. obstore by itself reads no profile and no single sign-on."""
    session = _once(new_session, *sorted(p for p in os.environ.items() if p[0].startswith("AWS_")))
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    found = {"endpoint": endpoint or session.get_scoped_config().get("endpoint_url")}
    found["region"] = os.environ.get("AWS_REGION") or session.get_config_variable("region")
    if credentials := session.get_credentials():
        key, secret, token, *_ = credentials.get_frozen_credentials()
        found |= {"access_key_id": key, "secret_access_key": secret, "token": token}
    found["skip_signature"] = not credentials  # as for a public bucket
    return {name: value for name, value in found.items() if value}


@cache
def _once(make: Any, *environment: object) -> Any:
    return make()


def _cause(error: Exception) -> str:
    """The server's own words, or the error's first line. The rest may repeat a signed request."""
    if said := re.search(r"<Code>(.*?)</Code>\s*<Message>([^<\n]*)", text := str(error)):
        return f"{said[2].rstrip('.')} ({said[1]})."
    return re.sub(r"\?\S+", "", text.partition("\n")[0]) or type(error).__name__
