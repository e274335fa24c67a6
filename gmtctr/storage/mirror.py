"""Local copies of what lies under a URL, so that the rest of the program sees only paths.

Each is an entry of the cache. Its record holds the version of every object that it has.
"""

import logging
import os
import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from gmtctr.errors import InputError
from gmtctr.storage.access import PRIVATE
from gmtctr.storage.entry import Entry, stamp_of
from gmtctr.storage.eviction import evict
from gmtctr.storage.formats import read_json
from gmtctr.storage.keys import cache_root, fingerprint
from gmtctr.storage.objects import Objects, StrPath, url_of

log = logging.getLogger(__name__)

MANIFEST = "manifest.json"  # makes a folder a run
FAILED = ".failed"  # ends the name of the file that a sweep's job leaves in place of its folder
CHECKPOINT = "checkpoint.safetensors"
INCOMPLETE = "_INCOMPLETE"  # A folder that has this object counts as empty.
_KIND, _POINTER_BYTES = "remote", 2000
_in_use: dict[str, "Mirror"] = {}  # they hold leases; by the name that was asked for


def shown(text: object) -> str:
    """The text, with URLs in place of the paths of their copies."""
    copy = re.escape(f"{cache_root().resolve() / _KIND}{os.sep}") + r"(\w+)-\w{20}[\\/]"
    return re.sub(copy, r"\1://", str(text))


def is_copy(path: Path) -> bool:
    return shown(path) != str(path)


class Mirror:
    def __init__(self, url: str, lease: str | None = None) -> None:
        scheme, _, rest = url.partition("://")
        self.url, self.objects, self._lease = url, Objects(url), lease or url
        self._entry = Entry(cache_root().resolve() / _KIND / f"{scheme}-{fingerprint(url)}")
        self.path = self._entry.folder / rest

    def versions(self) -> dict[str, str]:
        """The version of each object, but for those of a transfer that has not ended."""
        found = self.objects.versions()
        broken = _folders_of(INCOMPLETE, found)
        return {n: found[n] for n in found if not (n.startswith(broken) or _is_hidden(n))}

    def fetch(self, wanted: Callable[[str], object] = lambda name: True) -> list[str]:
        """Brings the `wanted` files up to date, and returns their names. Unsent files stay."""
        with self._record() as known:
            found, files = self.versions(), self._files()
            names = sorted(filter(wanted, found))
            stale = {name for name in known if known[name] != [files.get(name), found.get(name)]}
            new = [name for name in names if name in stale or name not in known]
            runs = _folders_of(MANIFEST, new)  # what we had begun there must not mix with them
            for name in stale | {name for name in files.keys() - known if name.startswith(runs)}:
                known.pop(name, None)
                with suppress(OSError):
                    (self.path / name).unlink()
                    os.removedirs((self.path / name).parent)

            def get(name: str) -> None:
                self.objects.get(name, self.path / name)
                known[name] = [stamp_of((self.path / name).stat()), found[name]]

            if len(new) > 1:
                log.info(f"Fetching {len(new):,} files from {self.url}")
            _transfer(get, new)
            self.path.parent.mkdir(parents=True, exist_ok=True)
        if new:
            evict()
        return names

    def send(self) -> None:
        """Uploads what has changed here. Of objects, it deletes only checkpoints and markers."""
        with self._record() as known:
            files = self._files()
            new = [name for name in files if name not in known or known[name][0] != files[name]]
            gone = [name for name in known.keys() - files if name.endswith((FAILED, CHECKPOINT))]
            if not new and not gone:
                return
            if new and (found := self.versions()):
                for name in (n for n in new if found.get(n) != known.get(n, [0, None])[1]):
                    raise InputError(f"Someone else has written {self.path / name} meanwhile.")
            runs = _folders_of(MANIFEST, new)
            with self.hiding(runs):
                _transfer(lambda name: self.objects.put(name, self.path / name), new)
            for name in gone:
                self.objects.delete(name)
                del known[name]
            found = self.versions()
            known |= {name: [files[name], found.get(name)] for name in new}

    @contextmanager
    def hiding(self, folders: tuple[str, ...]) -> Iterator[None]:
        """Goes around the filling of `folders`, and first clears what a broken transfer left."""
        found = self.objects.versions() if folders else {}
        broken = tuple(set(folders) & set(_folders_of(INCOMPLETE, found)))
        left = [name for name in found if name.startswith(broken) and not name.endswith(INCOMPLETE)]
        _transfer(self.objects.delete, left)
        for folder in folders:
            self.objects.put(folder + INCOMPLETE, b"gmtctr has not finished writing this folder.\n")
        yield
        for folder in folders:
            self.objects.delete(folder + INCOMPLETE)

    def _files(self) -> dict[str, list[int]]:
        """The stamp of each local file. Hidden ones are locks and drafts."""
        found = {}
        for file in [self.path, *self.path.rglob("*")]:
            parts = file.relative_to(self.path).parts
            with suppress(FileNotFoundError):
                if file.is_file() and not _is_hidden("/".join(parts)):
                    found["/".join(parts)] = stamp_of(file.stat())
        return found

    @contextmanager
    def _record(self) -> Iterator[dict[str, list]]:
        """By name, each file's stamp and its object's version, when the two were last alike."""
        entry, known = self._entry, {}
        entry.folder.parent.mkdir(PRIVATE, parents=True, exist_ok=True)
        with FileLock(entry.lock):
            with suppress(OSError, ValueError):
                known = read_json(entry.record)
            try:
                yield known
            finally:
                entry.store(known)
                entry.lease()
                _in_use[self._lease] = self


def _is_hidden(name: str) -> bool:
    return "/." in f"/{name}"


def _folders_of(file: str, names: Iterable[str]) -> tuple[str, ...]:
    """The prefixes of the folders that hold a file of this name."""
    return tuple(name.removesuffix(file) for name in names if name.split("/")[-1] == file)


def _transfer(move: Callable[[str], None], names: list[str]) -> None:
    """Several at once, and manifests only after all the others."""
    with ThreadPoolExecutor(8) as pool:
        for last in (False, True):
            list(pool.map(move, [name for name in names if name.endswith(MANIFEST) == last]))


def fetched(path: StrPath, lease: str | None = None) -> Path:
    """A local path as it is, or an up-to-date copy of what a URL holds."""
    if not (url := url_of(path)):
        return Path(path).expanduser()
    if not (mirror := Mirror(url, lease)).fetch():
        raise InputError(f"There is nothing at {url}. Check the URL.")
    return mirror.path


def run_at(path: StrPath) -> Path:
    """The local folder of a run. An object that holds a run's URL stands for that run."""
    return followed(fetched(path))


def followed(link: Path) -> Path:
    """The run that the copy of such an object names. Any other path is returned as it is."""
    if not (is_copy(link) and link.is_file()):
        return link
    with link.open(encoding="utf-8", errors="replace") as file:
        if not (url := url_of(file.read(_POINTER_BYTES).strip())):
            raise InputError(f"{shown(link)} is neither a run nor a file with a run's URL.")
    return fetched(url, lease=str(link))  # so a server lets go of each run as it takes the next


@contextmanager
def staging(path: StrPath, is_folder: bool = False) -> Iterator[Path]:
    """A local path to write to. For a URL, it has what is there, and its changes are uploaded.

    They are uploaded after a failure too, so that finished jobs and checkpoints are kept.
    """
    if not (url := url_of(path)):
        yield Path(path).expanduser()
        return
    if (mirror := Mirror(url)).objects.is_web:
        raise InputError(f"{url} can only be read. Write to s3://, gs://, az:// or a path.")
    if is_folder and mirror.path.suffix != ".yaml":  # before any long work is done for it
        mirror.objects.put(".probe", b"")
        mirror.objects.delete(".probe")
    mirror.fetch()
    try:
        yield mirror.path
    except BaseException:
        with suppress(InputError):
            mirror.send()
        raise
    try:
        mirror.send()
    except InputError as error:
        raise InputError(
            f"{error} The results are kept in the cache. To upload them, run the command again; "
            "for a single job, add resume=true."
        ) from None


def send(path: Path) -> None:
    """If `path` lies in the copy of a URL, uploads the changes to that copy."""
    for mirror in _holding(path):
        mirror.send()


def refresh(path: Path) -> None:
    """If `path` lies in the copy of a URL, fetches what other machines have added."""
    for mirror in _holding(path):
        mirror.fetch()


def _holding(path: Path) -> list[Mirror]:
    return [mirror for mirror in _in_use.values() if path.is_relative_to(mirror.path)][:1]
