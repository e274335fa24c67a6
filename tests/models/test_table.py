"""The table of every model: its experiment, its script and its page."""

import re
import runpy
from pathlib import Path

import gmtctr
from gmtctr.config.compose import compose_sweep, config_names
from gmtctr.runs.folder import Run

ROOT = Path(__file__).parents[2]


def test_the_experiment_and_the_page_have_every_model():
    jobs = compose_sweep({"experiment": ["baselines"], "seed": [0]})
    page = (ROOT / "docs" / "baselines.md").read_text(encoding="utf-8")
    assert {job.model.name for job in jobs.values()} == set(config_names("model"))
    assert set(re.findall(r"^\| `(\w+)` \|", page, re.MULTILINE)) >= set(config_names("model"))


def test_the_script_keeps_a_models_words_and_replaces_its_figures(tmp_path):
    script = runpy.run_path(str(ROOT / "scripts" / "baselines_table.py"))
    quick = "model=fm", "data.simulate.rows=1000", "trainer.max_steps=2"
    metrics = gmtctr.train(*quick, out=tmp_path / "run")
    cells = script["figures"](Run.skim(tmp_path / "run"))
    assert cells[0] == f"{metrics['test']['auc']:.4f}"
    assert cells[2] == f"{metrics['parameters']:,}"
    page = "Before\n| Config | Paper | Check | old |\n|-|-|-|-|\n| `fm` | FM | loops | 1 |\n\nAfter"
    lines = script["filled"](page, {"a": {"fm": cells}, "b": {"fm": list("xyz")}}).splitlines()
    assert lines[1].startswith("| Config | Paper | Check | a AUC | log loss |")
    assert lines[3] == f"| `fm` | FM | loops | {' | '.join(cells)} | x | y | z |"
    assert (lines[0], lines[4:]) == ("Before", ["", "After"])
