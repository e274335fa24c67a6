"""The package that docs/extending.md describes, written from the page and installed."""

import re
import sys
import tomllib
from pathlib import Path

import pytest

from gmtctr.features.block import ROW_BLOCKS
from gmtctr.models import registry

PAGE = (Path(__file__).parents[1] / "docs" / "extending.md").read_text(encoding="utf-8")
COMMANDS = [line.split()[1:] for line in re.findall(r"^gmtctr .*", PAGE, re.MULTILINE)]
SMALL = ["data.simulate.rows=4000", "trainer.max_epochs=2"]


def install(folder):
    """Writes the metadata that pip would."""
    project = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
    info = folder / "my_models-0.1.dist-info"
    info.mkdir(exist_ok=True)
    (info / "METADATA").write_text(f"Name: {project['name']}\nVersion: {project['version']}\n")
    lines = []
    for group, points in project["entry-points"].items():
        lines += [f"[{group}]", *(f"{name} = {module}" for name, module in points.items())]
    (info / "entry_points.txt").write_text("\n".join(lines))
    return info


def forget():
    """As in a new process."""
    for name in ("gated", "mean_click", "mean_neighbour", "streak"):
        registry._ARCHITECTURES.pop(name, None)
        ROW_BLOCKS.pop(name, None)
        sys.modules.pop(f"my_models.{name}", None)
    sys.modules.pop("my_models", None)


@pytest.fixture
def package(tmp_path, monkeypatch):
    for name, text in re.findall(r"`([\w/.]+)`:\n\n```\w+\n(.*?)```", PAGE, re.DOTALL):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    info = install(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield info
    forget()
