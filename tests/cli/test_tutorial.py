import re
import runpy
import shlex
from pathlib import Path

import pandas as pd
import pytest
import yaml

from gmtctr.cli import main

TUTORIAL = (Path(__file__).parents[2] / "docs" / "tutorial.md").read_text(encoding="utf-8")


CLICKS, SHOP = TUTORIAL.split("## A shop's raw events")


def follow(text):
    """Runs each script and command in turn, and returns the variables of the last script."""
    variables = {}
    for language, block in re.findall(r"```(python|sh)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            Path("script.py").write_text(block, encoding="utf-8")
            variables = runpy.run_path("script.py")
        for command in block.splitlines() if language == "sh" else ():
            quick = ["trainer.max_epochs=2", "seed=0"] if command.startswith("gmtctr train") else []
            assert main([*shlex.split(command)[1:], *quick]) == 0, command
    return variables


def test_the_tutorial_does_what_it_says(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    follow(CLICKS)

    config = yaml.safe_load(Path("shop.yaml").read_text(encoding="utf-8"))
    assert (config["context"], config["outcomes"]) == (["Device"], ["Seconds"])
    assert 0.65 < pd.read_csv("sweep/report.csv").set_index("model").loc["gmt", "auc"] < 0.8
    assert Path("sweep/report.html").is_file()
    assert len(pd.read_csv("scores.csv")["score"].dropna()) == 8000
    assert list(Path("why").glob("*.html"))


def test_the_shop_goes_from_raw_events_to_a_ranking(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = follow(SHOP)["page"]
    config = yaml.safe_load(Path("funnel.yaml").read_text(encoding="utf-8"))
    assert (config["impression"], config["positive"], config["window"]) == (["view"], ["buy"], "1d")
    assert config["targets"] == [{"name": "cart", "positive": ["cart"], "window": "15m"}]
    margin = page["item"].map({"p3": 2.5, "p18": 11, "p172": 6})
    assert page.utility.tolist() == pytest.approx(
        list((page.score + page.score_cart / 10) * margin)
    )
    assert page.utility.is_monotonic_decreasing
