import numpy as np
import pytest
from scipy.special import expit, logit

import gmtctr
from gmtctr.cli import main
from gmtctr.experiments.cautions import miscalibrated, too_few
from gmtctr.inference.judged import EvaluationRows
from tests.logs import planted


def warned(change, rows, seed=0, burst=1):
    """The `burst` rows of each user share their label."""
    random, user = np.random.default_rng(seed), np.arange(rows) // burst
    truth = expit(random.normal(-2, 1, rows))
    label = (random.random(rows) < truth).astype(int)
    return bool(
        miscalibrated(EvaluationRows(label[user], user + 1), [change(truth[user])], "it", "")
    )


@pytest.mark.parametrize(("rows", "burst"), [(50, 1), (500, 1), (5000, 1), (5000, 10)])
def test_true_probabilities_are_seldom_called_poorly_calibrated(rows, burst):
    assert sum(warned(lambda p: p, rows, seed, burst) for seed in range(200)) <= 3


def test_a_wrong_level_and_a_wrong_slope_are():
    def steep(truth):
        score = expit(3 * logit(truth) + 2.5)
        return score * truth.mean() / score.mean()

    assert warned(lambda p: p / 100, 50)
    assert warned(lambda p: p * 0.8, 20_000)
    assert warned(lambda p: steep(p).clip(max=0.999), 20_000)
    assert not warned(lambda p: p * 0.95, 200_000)


@pytest.mark.parametrize(
    ("clicks", "others", "pages", "words"),
    [
        (1, 99, None, "only 1 positive."),
        (99, 29, None, "only 29 negatives."),
        (30, 30, 4, "only 4 pages with both labels."),
        (30, 30, 30, None),
    ],
)
def test_either_label_and_pages_can_be_too_few(clicks, others, pages, words):
    label, row = np.repeat([1, 0], [clicks, others]), np.arange(clicks + others)
    found = too_few(EvaluationRows(label, row, pages and row % pages), "test", "")
    assert words in found[0] if words else found == []


def test_train_prints_the_span_and_warns_as_the_report_does(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rows = planted(1000)
    rows.loc[905:, "click"] = 0
    rows.to_csv("log.csv", index=False)
    data = ["data.path=log.csv", "data.item=item", "data.label=click", "data.time=time"]
    assert main(["train", *data, "model=lr", "trainer.max_steps=5", "out=run"]) == 0
    printed = capsys.readouterr()
    assert "train: 2023-11-14 22:13:20 to 2023-11-15 11:32:20 UTC" in printed.err
    assert "test: 2023-11-15 13:13:20 to 2023-11-15 14:52:20 UTC" in printed.err
    few, poor = (line for line in printed.out.splitlines() if line.startswith("Warning"))
    assert f"the test rows hold only {rows['click'][900:].sum()} positives" in few
    assert "lr is poorly calibrated" in poor
    assert {few, poor} < set(gmtctr.report("run").summary.splitlines())
