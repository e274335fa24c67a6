"""Downloads, from a server on the loopback interface that each test starts."""

import hashlib
import shutil
import tarfile
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from gmtctr.config.compose import compose_job, config_names
from gmtctr.data.dataset import Dataset
from gmtctr.errors import InputError
from gmtctr.experiments.prepare import prepare
from gmtctr.storage import cache_root
from tests.logs import COLUMNS, planted


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("GMTCTR_CACHE", str(tmp_path / "cache"))
    folder, requests = tmp_path / "served", []
    (folder / "set" / "data").mkdir(parents=True)
    planted(50).to_csv(folder / "set" / "data" / "log.csv", index=False)

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            if self.headers["User-Agent"].startswith("gmtctr/"):
                super().do_GET()
            else:  # as Zenodo has been reported to answer the default of requests
                self.send_error(403)

        def log_request(self, code="-", size="-"):
            requests.append(self.path)

    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,)).start()
        url = f"http://127.0.0.1:{running.server_port}"
        yield SimpleNamespace(folder=folder, url=url, requests=requests)
        running.shutdown()


def described(server, name, folder=".", **values):
    """The settings of a data file that downloads `name`."""
    digest = hashlib.md5((server.folder / name).read_bytes()).hexdigest()
    files = [{"url": f"{server.url}/{name}?raw=1", "checksum": f"md5:{digest}"}]
    config = {"path": "log.csv", **COLUMNS, "download": {"files": files, "folder": folder}}
    (path := server.folder.parent / "mine.yaml").write_text(yaml.safe_dump(config))
    return compose_job({"data": str(path), **values}).data


@pytest.mark.parametrize("form", ["zip", "gztar", None])
def test_files_are_fetched_once_and_read_as_if_given(server, form):
    name, folder = "set/data/log.csv", "."
    if form:
        archive = shutil.make_archive(str(server.folder / "set"), form, server.folder, "set")
        name, folder = Path(archive).name, "set/data"
    given = described(server, name, folder, **{"data.root": str(server.folder / "set" / "data")})
    expected = prepare(given)
    assert (len(Dataset.load(expected).log), server.requests) == (50, [])
    assert [prepare(described(server, name, folder)) for _ in range(2)] == [expected] * 2
    assert server.requests == [f"/{name}?raw=1"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [(lambda file: file.write_text("cut"), "checksum"), (Path.unlink, "Cannot download .*404")],
)
def test_a_failed_download_says_what_to_do_and_can_be_tried_again(server, damage, message):
    data, file = described(server, "set/data/log.csv"), server.folder / "set" / "data" / "log.csv"
    whole = file.read_bytes()
    damage(file)
    with pytest.raises(InputError, match=f"{message}.* data.root=FOLDER"):
        prepare(data)
    assert [path for path in (cache_root() / "downloads").iterdir() if path.is_dir()] == []
    file.write_bytes(whole)
    assert len(Dataset.load(prepare(data)).log) == 50


def test_an_archive_is_unpacked_by_a_python_that_has_no_filter(server, monkeypatch):
    monkeypatch.delattr(tarfile.TarFile, "extractall")
    shutil.make_archive(str(server.folder / "set"), "gztar", server.folder, "set")
    assert len(Dataset.load(prepare(described(server, "set.tar.gz", "set/data"))).log) == 50


def test_an_archive_writes_nothing_outside_its_folder(server):
    with tarfile.open(server.folder / "set.tar", "w") as archive:
        archive.add(server.folder / "set" / "data" / "log.csv", "../../outside.csv")
    with pytest.raises(InputError, match="outside its folder"):
        prepare(described(server, "set.tar"))
    assert not list(cache_root().rglob("outside.csv"))


def test_each_preset_names_a_download_or_says_where_its_files_are():
    """Settings only: nothing is fetched."""
    downloads, hints = set(), {}
    for name in config_names("data"):
        try:
            if name != "log" and compose_job({"data": name}).data.download:
                downloads.add(name)
        except InputError as error:
            hints[name] = "Get them from" in str(error)
    assert downloads == {"frappe", "kuairand", "lastfm", "ml-1m", "movietweetings"}
    assert hints == dict.fromkeys(
        ["avazu", "book", "criteo", "ebnerd", "mind", "ml-100k", "music", "ranklens"], True
    )
