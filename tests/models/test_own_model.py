"""The models of docs/extending.md, and what a stored run cannot make us import."""

import json
import sys
from pathlib import Path

import pytest

import gmtctr
from gmtctr.cli import main
from gmtctr.config.compose import compose_job
from gmtctr.extending import Network, NetworkSettings, Reads, register
from gmtctr.models import registry
from gmtctr.runs.manifest import Manifest
from tests.own_package import COMMANDS, SMALL, forget

pytestmark = pytest.mark.usefixtures("package")


def test_the_example_trains_and_its_run_is_scored_by_another_process(capsys):
    train, evaluate = COMMANDS[:2]
    assert main([*train, *SMALL]) == 0
    metrics = json.loads(Path("RUN/metrics.json").read_text())
    assert (metrics["model"], metrics["data"]) == ("gated", "simulated")
    capsys.readouterr()
    forget()
    assert main(evaluate) == 0
    assert f"{metrics['test']['logloss']:.4f}" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["mean_click", "mean_neighbour"])
def test_the_examples_that_read_history_train_and_depend_on_it(name):
    gmtctr.train(f"model=configs/{name}.yaml", *SMALL, "trainer.max_steps=5", out="RUN")
    stored = json.loads(Path("RUN/metrics.json").read_text())["test"]["logloss"]
    forget()
    assert gmtctr.evaluate("RUN")["logloss"] == pytest.approx(stored, abs=1e-7)
    assert gmtctr.evaluate("RUN", delay="1000d")["logloss"] != pytest.approx(stored, abs=1e-7)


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


def test_a_sequence_beside_a_neighbourhood_is_refused():
    with pytest.raises(gmtctr.InputError, match="not both"):
        Reads(sequence=5, neighbourhood=True)


def test_a_built_in_name_cannot_be_taken():
    with pytest.raises(gmtctr.InputError, match="both register the architecture 'fm'"):
        register("fm", NetworkSettings)(type("Mine", (Network,), {"__module__": "mine"}))


def test_a_model_keeps_a_setting_of_its_own_called_features():
    source = Path("my_models/gated.py")
    source.write_text(source.read_text().replace("units", "features"))
    Path("wide.yaml").write_text("architecture: gated\nfeatures: 7\n")
    assert compose_job({"model": "wide.yaml"}).model.features == 7
