"""The example of docs/extending.md, and what a stored run cannot make us import."""

import json
import re
import sys
import tomllib
from pathlib import Path

import pytest

import gmtctr
from gmtctr.cli import main
from gmtctr.extending import Network, NetworkSettings, register
from gmtctr.models import registry
from gmtctr.runs.manifest import Manifest

PAGE = (Path(__file__).parents[2] / "docs" / "extending.md").read_text(encoding="utf-8")
SMALL = ["data.simulate.rows=4000", "trainer.max_epochs=2"]


def install(folder):
    """Writes the metadata that pip would."""
    project = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
    info = folder / "my_models-0.1.dist-info"
    info.mkdir(exist_ok=True)
    (info / "METADATA").write_text(f"Name: {project['name']}\nVersion: {project['version']}\n")
    ((group, points),) = project["entry-points"].items()
    lines = [f"[{group}]", *(f"{name} = {module}" for name, module in points.items())]
    (info / "entry_points.txt").write_text("\n".join(lines))
    return info


def forget():
    """As in a new process."""
    registry._ARCHITECTURES.pop("gated", None)
    for module in ("my_models", "my_models.gated"):
        sys.modules.pop(module, None)


@pytest.fixture(autouse=True)
def package(tmp_path, monkeypatch):
    for name, text in re.findall(r"`([\w/.]+)`:\n\n```\w+\n(.*?)```", PAGE, re.DOTALL):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    info = install(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield info
    forget()


def test_the_example_trains_and_its_run_is_scored_by_another_process(capsys):
    train, evaluate = (line.split()[1:] for line in re.findall(r"^gmtctr .*", PAGE, re.MULTILINE))
    assert main([*train, *SMALL]) == 0
    metrics = json.loads(Path("RUN/metrics.json").read_text())
    assert (metrics["model"], metrics["data"]) == ("gated", "simulated")
    capsys.readouterr()
    forget()
    assert main(evaluate) == 0
    assert f"{metrics['test']['logloss']:.4f}" in capsys.readouterr().out


@pytest.mark.parametrize("stored", ["gated", "my_models.gated", "my_models.gated:Gated"])
def test_a_run_imports_no_module_that_is_merely_on_the_path(package, stored):
    gmtctr.train("model=configs/gated.yaml", *SMALL, "trainer.max_steps=1", out="RUN")
    forget()
    (package / "entry_points.txt").unlink()
    config = Path("RUN/config.yaml")
    config.write_text(config.read_text().replace("architecture: gated", f"architecture: {stored}"))
    Path("RUN/manifest.json").unlink()
    Manifest.write(Path("RUN"), "data")
    with pytest.raises(gmtctr.InputError, match=f"no '{stored}'. If it is your own, install"):
        gmtctr.evaluate("RUN")
    assert "my_models" not in sys.modules


@pytest.mark.parametrize(
    ("source", "message"),
    [("import absent_library", "cannot be imported: .*absent_library"), ("", "does not register")],
)
def test_a_broken_package_is_named_and_spares_other_models(source, message):
    Path("my_models/gated.py").write_text(source)
    assert registry.architecture("fm").build.__name__ == "FM"
    with pytest.raises(gmtctr.InputError, match=message):
        gmtctr.train("model=configs/gated.yaml", out="RUN")


def test_a_built_in_name_cannot_be_taken():
    with pytest.raises(gmtctr.InputError, match="both register the architecture 'fm'"):
        register("fm", NetworkSettings)(type("Mine", (Network,), {"__module__": "mine"}))
