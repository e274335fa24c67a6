"""The table of every model: its experiment, its script and its page."""

import re
import runpy
from pathlib import Path

import gmtctr
from gmtctr.config.compose import compose_sweep, config_names

ROOT = Path(__file__).parents[2]


def test_the_experiment_and_the_page_have_every_model():
    jobs = compose_sweep({"experiment": ["baselines"], "seed": [0]})
    page = (ROOT / "docs" / "baselines.md").read_text(encoding="utf-8")
    assert {job.model.name for job in jobs.values()} == set(config_names("model"))
    assert set(re.findall(r"^\| `(\w+)` \|", page, re.MULTILINE)) >= set(config_names("model"))


def test_the_script_prints_a_line_a_model_and_a_block_a_sweep(tmp_path):
    quick = ("experiment=baselines", "data.simulate.rows=1000", "trainer.max_steps=2")
    first = gmtctr.sweep(*quick, "model=fm,lr", "seed=0,1", out=tmp_path / "a").table
    gmtctr.sweep(*quick, "model=lr", "seed=0", "data.seed=1", "data.name=x", out=tmp_path / "b")
    table = runpy.run_path(str(ROOT / "scripts" / "baselines_table.py"))["table"]
    text = table([tmp_path / "a", tmp_path / "b"])
    header, _, fm, lr = ([c.strip() for c in line.split("|")[1:-1]] for line in text.splitlines())
    own = first.set_index("model").loc["fm"]
    assert (header[1], header[5]) == ("simulated AUC", "x AUC")
    assert fm[:3] == ["`fm`", f"{own.auc:.4f} ± {own.auc_sd:.4f}", f"{own.logloss:.4f}"]
    assert fm[3] == f"{own.parameters:,.0f}"
    assert fm[5:] == [""] * 4
    assert all(lr)
