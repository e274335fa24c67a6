"""Choosing blocks, and the block of docs/extending.md."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import gmtctr
from gmtctr.batches.batch import Reads
from gmtctr.cli import main
from gmtctr.config.compose import compose_job
from gmtctr.data.dataset import NOBODY
from gmtctr.experiments.tuning import _as_model_config
from gmtctr.extending import row_block
from gmtctr.features.block import ROW_BLOCKS
from gmtctr.reporting.collect import contests
from gmtctr.runs.folder import Run
from gmtctr.training.checkpoint import refuse_other_job
from tests.batches.snapshot import EVERYTHING, arrays, differences, loader_of
from tests.graph.worlds import RELATIONS, ROLLING, random_world
from tests.own_package import COMMANDS, SMALL, forget


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return random_world(0).build(tmp_path_factory.mktemp("world"), relations=RELATIONS)


@pytest.fixture
def probe():
    """A function that offers a block under the name "probe"."""
    yield row_block("probe", ["value"], length=500)
    del ROW_BLOCKS["probe"]


def scored(built, reads, visibility=ROLLING):
    loader, log = loader_of(built, reads, visibility), built.dataset.log
    return loader.inputs, loader.scoring(log, np.arange(len(log)))


def columns(built, *blocks, visibility=ROLLING):
    inputs, batch = scored(built, Reads(history=True, blocks=blocks), visibility)
    numeric = [field for field in inputs.fields if field.kind == "numeric"]
    values = zip(numeric, batch.fields.numbers.T.tolist(), strict=True)
    return {field.name: column for field, column in values if field.owner == "history"}


def test_a_block_gives_the_same_columns_whatever_stands_beside_it(built):
    tally, window = columns(built, "tally"), columns(built, "window")
    both = columns(built, "window", "tally")
    assert list(both) == sorted([*window, *tally], key=lambda name: name.startswith("item."))
    for name, values in (tally | window).items():
        np.testing.assert_allclose(both[name], values, atol=1e-6)


def test_node_blocks_keep_their_order_however_they_are_listed(built):
    backwards = replace(EVERYTHING, node_features=EVERYTHING.node_features[::-1])
    assert not differences(*(arrays(scored(built, r)[1]) for r in (EVERYTHING, backwards)))


@pytest.mark.parametrize("delay", [0, 5])
def test_a_past_is_the_visible_impressions_latest_first(built, probe, delay):
    pasts, log = [], built.dataset.log
    probe(lambda past: pasts.append(past) or past.age[:, :1])
    columns(built, "probe", visibility=replace(ROLLING, delay=delay))
    for past, own, other in zip(pasts, (log.user, log.item), (log.item, log.user), strict=True):
        assert past.same_pair.any()
        for row in range(len(log)):
            seen = (own == own[row]) & (own != NOBODY) & (log.time < log.time[row] - delay)
            ages, count = (log.time[row] - log.time[seen]) / 1e6, seen.sum()
            same = (other[seen] == other[row]) & (other[row] != NOBODY)
            found = (part[row, :count] for part in (past.age, past.clicked, past.same_pair))
            expected = zip(ages, log.label[seen] == 1, same, strict=True)
            assert sorted(zip(*found, strict=True)) == sorted(expected)
            assert past.age[row, :count].tolist() == sorted(ages)
            assert past.shown[row].sum() == count
            assert not any(part[row, count:].any() for part in past)


@pytest.mark.parametrize(
    ("compute", "message"),
    [
        (lambda past: past.age[:, 0], r"'probe' must return shape \(\d+, 1\)"),
        (lambda past: np.where(past.shown[:, :1], 1, np.nan), "'probe' gave NaN"),
    ],
)
def test_a_block_that_returns_the_wrong_thing_is_named(built, probe, compute, message):
    probe(compute)
    with pytest.raises(gmtctr.InputError, match=message):
        columns(built, "probe")


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"features.blocks": ["taly"]}, "features.blocks: no 'taly'.*Did you mean 'tally'"),
        ({"features.blocks": ["tally", "tally"]}, "features.blocks: .* only once"),
        ({"features.blocks": []}, "features.blocks: name at least one"),
        ({"model.node_features": ["path"]}, "model.node_features: no 'path'. Did you mean"),
    ],
)
def test_a_wrong_list_of_blocks_is_named(values, message):
    with pytest.raises(gmtctr.InputError, match=message):
        compose_job(values)


def test_a_model_prefers_blocks_that_the_user_overrules_and_tuning_keeps(package):
    model = {"model": "configs/streak_trees.yaml"}
    assert compose_job(model | {"features.blocks": "window"}).reads().blocks == ("window",)
    Path("tuned.yaml").write_text(json.dumps(_as_model_config(compose_job(model))))
    assert compose_job({"model": "tuned.yaml"}).reads().blocks == ("tally", "window", "streak")


def test_a_job_stored_without_a_setting_had_its_default():
    default, changed = (
        compose_job({"features.blocks": blocks}).identity("data")
        for blocks in (["tally", "window"], "tally")
    )
    stored = {key: value for key, value in default.items() if key != "features.blocks"}
    refuse_other_job(stored, default, Path("run"))
    with pytest.raises(gmtctr.InputError, match=r'blocks=\["tally", "window"\], not \["tally"\]'):
        refuse_other_job(stored, changed, Path("run"))


def test_the_example_reaches_the_trees_and_its_run_finds_it_again(package):
    assert main([*COMMANDS[2], *SMALL, "model.trees=5", "model.min_rows_in_leaf=20"]) == 0
    run = Run.skim(Path("TREES"))
    assert run.config["features"]["blocks"] == ["tally", "window", "streak"]
    forget()
    assert gmtctr.evaluate("TREES")["logloss"] == pytest.approx(run.metrics["test"]["logloss"])
    forget()
    (package / "entry_points.txt").unlink()
    with pytest.raises(gmtctr.InputError, match=r"no 'streak'\. If it is your own, install"):
        gmtctr.evaluate("TREES")


def test_the_example_adds_its_columns_for_the_user_and_for_the_item(package, built):
    found = columns(built, "streak")
    assert list(found) == [
        f"{root}.streak.{name}" for root in ("user", "item") for name in ("misses", "ever_clicked")
    ]
    assert all(len(set(values)) > 1 for values in found.values())


def test_a_report_counts_a_run_stored_without_blocks_as_a_seed_of_the_first_default(tmp_path):
    def train(name, *overrides):
        quick = "model=lr", "features.history=true", "trainer.max_steps=1"
        gmtctr.train(*SMALL, *quick, *overrides, out=tmp_path / name)
        return Run.skim(tmp_path / name)

    first = "features.blocks=[tally,window]"
    runs = [
        train("old", first),
        train("new", "seed=1", first),
        train("x", "features.blocks=[tally]"),
    ]
    del runs[0].written_config["features"]["blocks"]
    (contest,) = contests(runs)
    assert {contender.name: len(contender.runs) for contender in contest.contenders} == {
        "lr features.blocks=['tally', 'window']": 2,
        "lr features.blocks=['tally']": 1,
    }
