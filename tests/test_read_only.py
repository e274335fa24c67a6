"""A cache that cannot be written, as in a container."""

import errno
import importlib
import os
import sys
import tempfile

import numba
import pytest

from gmtctr import InputError, compiled
from gmtctr.storage import scratch_folder

KERNEL = "from gmtctr.compiled import kernel\n\n@kernel\ndef double(x):\n    return 2 * x\n"


def test_kernels_are_read_from_a_cache_that_cannot_be_written(tmp_path, monkeypatch, caplog):
    def fresh():
        monkeypatch.delitem(sys.modules, "doubling", raising=False)
        return importlib.import_module("doubling").double

    def refuse(*arguments, **more):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    (tmp_path / "doubling.py").write_text(KERNEL)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("GMTCTR_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(numba.config, "CACHE_LOCATOR_CLASSES", "", raising=False)
    assert fresh()(2) == 4
    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)  # with which numba tries a folder
    compiled._warn_of_unsaved.cache_clear()
    double = fresh()
    assert (double(2), sum(double.stats.cache_hits.values()), caplog.text) == (4, 1, "")
    assert double(0.25) == 0.5  # a type that it was not compiled for
    assert "gmtctr compile" in caplog.text


@pytest.mark.parametrize("damaged", ["*.nbc", "*.nbi"])
def test_a_damaged_kernel_is_compiled_again_once(tmp_path, monkeypatch, damaged):
    def hits():
        monkeypatch.delitem(sys.modules, "doubling", raising=False)
        double = importlib.import_module("doubling").double
        assert double(2) == 4
        return sum(double.stats.cache_hits.values())

    (tmp_path / "doubling.py").write_text(KERNEL)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("GMTCTR_CACHE", str(tmp_path / "cache"))
    hits()
    next(tmp_path.rglob(damaged)).write_bytes(b"")
    assert [hits(), hits()] == [0, 1]


def test_scratch_files_go_elsewhere_or_the_remedy_is_named(tmp_path, monkeypatch):
    def missing():
        raise FileNotFoundError

    (tmp_path / "file").touch()  # Not even root can write below a file.
    monkeypatch.setenv("GMTCTR_CACHE", str(tmp_path / "file" / "cache"))
    with scratch_folder() as folder:
        (folder / "rows").touch()
    assert not folder.exists()
    monkeypatch.setattr(tempfile, "gettempdir", missing)
    with pytest.raises(InputError, match="Set TMPDIR"), scratch_folder():
        pass
