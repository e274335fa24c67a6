import pytest

import gmtctr
from gmtctr.config.compose import compose_job
from tests.data.samples import write


@pytest.fixture
def init(tmp_path):
    """Writes `files`, describes them, and returns the settings as training reads them back."""

    def run(log, files=None, out="my.yaml", **given):
        for name, content in {"log.csv": log, **(files or {})}.items():
            if content is not None:
                write(tmp_path / name, content)
        gmtctr.init(out=tmp_path / out, **{"path": "log.csv", "root": str(tmp_path), **given})
        return compose_job({"data": str(tmp_path / out)}).data

    return run


@pytest.fixture
def said(tmp_path):
    """The comments of the config that `init` wrote, as one line."""

    def read(name="my.yaml"):
        lines = (tmp_path / name).read_text().splitlines()
        return " ".join(line.strip("# ") for line in lines if line.startswith("#"))

    return read
