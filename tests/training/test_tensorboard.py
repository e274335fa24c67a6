import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from gmtctr import InputError
from tests.logs import planted, train_on


def logged(folder, tag):
    return [event.value for event in EventAccumulator(str(folder)).Reload().Scalars(tag)]


def test_each_job_gets_its_own_curves(tmp_path):
    option = f"trainer.tensorboard={tmp_path / 'my boards'}"
    _, network = train_on(planted(), tmp_path / "a", "model=fm", "trainer.max_steps=90", option)
    _, trees = train_on(planted(), tmp_path / "b", "model=lightgbm", "head.calibrate=false", option)
    curve = [step["auc"] for step in network["curve"]]
    assert len(curve) == 3
    assert logged(tmp_path / "my boards" / "run", "valid/auc") == pytest.approx(curve)
    best = min(logged(tmp_path / "my boards" / "run_2", "valid/logloss"))
    assert best == pytest.approx(trees["valid"]["logloss"], abs=1e-6)


@pytest.mark.parametrize("folder", [".", "run", "run/boards"])
def test_events_inside_the_run_are_refused_before_training(tmp_path, folder):
    with pytest.raises(InputError, match="the run's own folder"):
        train_on(planted(), tmp_path, "model=fm", f"trainer.tensorboard={tmp_path / folder}")
    assert not (tmp_path / "run").exists()
