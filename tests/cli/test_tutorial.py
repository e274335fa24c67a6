import re
import runpy
import shlex
from pathlib import Path

import pandas as pd
import yaml

from gmtctr.cli import main

TUTORIAL = (Path(__file__).parents[2] / "docs" / "tutorial.md").read_text(encoding="utf-8")


def blocks(language):
    return "".join(re.findall(rf"```{language}\n(.*?)```", TUTORIAL, re.DOTALL))


def test_the_tutorial_does_what_it_says(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("simulate.py").write_text(blocks("python"), encoding="utf-8")
    runpy.run_path("simulate.py")
    for command in blocks("sh").splitlines():
        quick = ["trainer.max_epochs=2", "seed=0"] if command.startswith("gmtctr train") else []
        assert main([*shlex.split(command)[1:], *quick]) == 0, command

    config = yaml.safe_load(Path("shop.yaml").read_text(encoding="utf-8"))
    assert (config["context"], config["outcomes"]) == (["Device"], ["Seconds"])
    assert 0.65 < pd.read_csv("sweep/report.csv").set_index("model").loc["gmt", "auc"] < 0.8
    assert Path("sweep/report.html").is_file()
    assert len(pd.read_csv("scores.csv")["score"].dropna()) == 8000
    assert list(Path("why").glob("*.html"))
