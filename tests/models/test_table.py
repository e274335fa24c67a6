"""The table of every model: its experiment, its script and its page."""

import re
from pathlib import Path

import numpy as np

from gmtctr.config.compose import compose_sweep, config_names
from gmtctr.runs.folder import Run
from scripts import results

ROOT = Path(__file__).parents[2]


def test_the_experiment_and_the_page_have_every_model():
    jobs = compose_sweep({"experiment": ["baselines"], "seed": [0]})
    page = (ROOT / "docs" / "models.md").read_text(encoding="utf-8")
    assert {job.model.name for job in jobs.values()} == set(config_names("model"))
    assert set(re.findall(r"^\| `(\w+)` \|", page, re.MULTILINE)) >= set(config_names("model"))


def test_the_script_writes_a_tables_figures_and_keeps_the_words(tmp_path, monkeypatch):
    quick = ["data=simulated", "data.simulate.rows=1000", "trainer.max_steps=2"]
    cells = {"Rows": results.Cell("tiny", "fm", "rows.test", 1)}
    cells["AUC"] = results.Cell("tiny", "fm", "test.auc", 2)
    (page := tmp_path / "page.md").write_text("Before\n<!-- table: own -->\n| old |\n\nAfter")
    for name, value in {"LOGS": {"tiny": quick}, "TABLES": {"own": {"fm": cells}}}.items():
        monkeypatch.setattr(results, name, value)
    monkeypatch.setattr(results, "PAGE", page)
    monkeypatch.setattr("sys.argv", ["results", str(tmp_path), str(tmp_path)])
    results.main()
    areas = [Run.skim(run).metrics["test"]["auc"] for run in tmp_path.glob("tiny/*/fm_seed-?")]
    line = f"| fm | 100.0000 | {np.mean(areas):.4f} ± {np.std(areas, ddof=1):.4f} |"
    assert page.read_text().splitlines()[4:] == [line, "", "After"]
