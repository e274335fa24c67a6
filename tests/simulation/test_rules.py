import pytest

from gmtctr.config.compose import compose_job
from gmtctr.data.dataset import Dataset
from gmtctr.experiments.prepare import prepare
from gmtctr.metrics import auc
from gmtctr.simulation.rules import rule_rows
from gmtctr.simulation.settings import SimulatorSettings


@pytest.mark.parametrize(
    ("rule", "match", "fires"),
    [
        (1, 0.1, "f1 == 'b1'"),
        (2, 0.5, "f3 == 'b3' and f4 == 'b4'"),
        (3, 0.5, "f5 == 'b5' and f6 == 'b6' and f7 == 'b7'"),
    ],
)
def test_the_true_chance_has_the_best_possible_auc(rule, match, fires):
    rows = rule_rows(SimulatorSettings(rows=50_000, rule=rule, match=match), seed=0)
    assert rows.query(fires).index.equals(rows.query("truth == 0.9").index)
    assert rows["f10"].nunique() == 10
    rate = match**rule
    clicks = 0.9 * rate + 0.2 * (1 - rate)
    best = 0.5 + (0.9 * rate / clicks - 0.1 * rate / (1 - clicks)) / 2
    measured = auc(rows["click"].to_numpy(), rows["truth"].to_numpy())
    assert measured == pytest.approx(best, abs=0.006)


def test_the_preset_hides_the_true_chance_from_the_model():
    data = compose_job({"data": "simulated_rule", "data.simulate.rows": 500}).data
    assert [f.name for f in Dataset.load(prepare(data)).fields] == [f"f{k}" for k in range(1, 11)]
