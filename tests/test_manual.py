"""The manual's examples run, its links lead somewhere, and its reference is current.

Blocks of `sh` and `python` run in one folder, after the tutorial's. Those of `console` need an
outside service, an install or further processes, and other tests run their like.
"""

import json
import re
import shlex
import subprocess
from contextlib import ExitStack, chdir
from pathlib import Path

import pandas as pd
import pytest
import yaml

from gmtctr.cli import main
from scripts import reference
from tests.serving.clients import app_client

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
QUICK = ["trainer.max_epochs=2"]


def follow(page):
    """Runs each example in turn, and returns the variables of its scripts."""
    text, variables = (ROOT / "docs" / f"{page}.md").read_text(encoding="utf-8"), {}
    with ExitStack() as stack:
        for language, block in re.findall(r"```(python|sh)\n(.*?)```", text, re.DOTALL):
            if language == "python":
                exec(block, variables)
            for command in re.split(r"\n| && ", block.strip()) if language == "sh" else ():
                program, *words = shlex.split(command)
                if words[-1] == "&":  # The server runs in this process.
                    given = dict(word.split("=") for word in words[1:-1])
                    client = app_client(Path(given["run"]).absolute(), events=given["events"])
                    stack.enter_context(client)
                elif program == "post":
                    answer = client.post(f"/v1/{words[0]}", json=json.loads(words[1]))
                    assert answer.is_success, (command, answer.text)
                elif program == "gmtctr":
                    assert main(quickened(words)) == 0, command
                elif program != "post()":
                    subprocess.run([program, *words], check=True)
    return variables


def quickened(words):
    if words[0] not in ("train", "tune", "backtest") or "refit=first" in words:
        return words
    return [words[0], *QUICK, *(word.replace("seed=0,1", "seed=0") for word in words[1:])]


@pytest.fixture(scope="module")
def tutorial(tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("manual")):
        yield follow("tutorial")


def test_init_tells_context_from_outcomes(tutorial):
    config = yaml.safe_load(Path("shop.yaml").read_text(encoding="utf-8"))
    assert (config["context"], config["outcomes"]) == (["device"], ["seconds"])


def test_the_sweep_finds_each_customers_department(tutorial):
    assert 0.65 < pd.read_csv("sweep/report.csv").set_index("model").loc["gmt", "auc"] < 0.8
    assert pd.read_csv("scores.csv")["score"].count() == 1000


def test_the_shop_gets_its_three_lists(tutorial):
    assert (tutorial["home_page"]["item"].astype(int) % 4 == 7 % 4).mean() > 0.5
    assert (tutorial["product_page"]["item"].astype(int) % 4 == 3).all()
    assert pd.read_csv("picks.csv").groupby("customer").size().tolist() == [10] * 150


def test_raw_events_become_a_ranking_by_two_targets(tutorial):
    config, page = yaml.safe_load(Path("funnel.yaml").read_text(encoding="utf-8")), tutorial["page"]
    assert (config["impression"], config["positive"], config["window"]) == (["view"], ["buy"], "1d")
    assert config["targets"] == [{"name": "cart", "positive": ["cart"], "window": "15m"}]
    worth = (page.score + page.score_cart / 10) * page["item"].map({"p3": 2.5, "p18": 11})
    assert page.utility.tolist() == pytest.approx(sorted(worth, reverse=True))


@pytest.mark.parametrize(
    ("page", "result"),
    [
        ("data", "guessed.yaml"),
        ("time", "sweep/gmt_seed-0/evaluations"),
        ("models", "graph/pyg.json"),
        ("training", "tuned-sweep/report.html"),
        ("comparing", "backtest/backtest.html"),
        ("recommending", "picks.parquet"),
        ("production", "runs/monday/manifest.json"),
    ],
)
def test_a_pages_examples_run(tutorial, page, result):
    follow(page)
    assert Path(result).exists()


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            if not (target := page.parent / (file or page.name)).exists():
                broken.append((page.name, file))
            elif anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
                if anchor not in (re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles):
                    broken.append((page.name, file, anchor))
    assert broken == []


def test_the_reference_is_current():
    assert reference.PAGE.read_text("utf-8") == reference.page(), "python -m scripts.reference"
