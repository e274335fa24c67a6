"""The run folder as a format: what is refused, and what opening one reads."""

import json
import os
import shutil

import numpy as np
import pytest
import yaml
from pydantic import BaseModel

import gmtctr
from gmtctr import InputError
from gmtctr.runs import manifest
from gmtctr.runs.folder import Run, write_run
from tests.logs import planted, train_on

ROWS = planted(400)


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    return train_on(ROWS, tmp_path_factory.mktemp("sound"), "trainer.max_steps=2")[0]


@pytest.fixture
def run(sound, tmp_path):
    return shutil.copytree(sound, tmp_path / "run")


@pytest.fixture
def hashed(monkeypatch):
    """The names of the files that are read for their checksums."""
    names, digest = [], manifest.file_digest
    monkeypatch.setattr(manifest, "file_digest", lambda f: names.append(f.name) or digest(f))
    return names


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def test_a_change_to_any_file_is_refused_by_its_name(run):
    files = [path for path in run.rglob("*") if path.is_file() and path.name != "manifest.json"]
    assert len(files) > 40
    for path in files:
        name, content = path.relative_to(run).as_posix(), path.read_bytes()
        flip_a_bit(path)
        with pytest.raises(InputError, match=f"damaged: {name} does not match its checksum"):
            Run.open(run)
        path.write_bytes(content[:-1])
        with pytest.raises(InputError, match=f"damaged: {name} has .* bytes"):
            Run.skim(run)
        path.unlink()
        with pytest.raises(InputError, match=f"damaged: {name} is missing"):
            Run.skim(run)
        path.write_bytes(content)
    assert len(gmtctr.predict(run, ROWS[:3])) == 3


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "damaged: manifest.json is missing"),
        (b"", "damaged: manifest.json cannot be read"),
        (b"\xff\x00", "damaged: manifest.json cannot be read"),
        (b"[]", "damaged: manifest.json cannot be read"),
        (b'{"format_version": 1, "files": []}', "damaged: manifest.json cannot be read"),
        (b'{"format_version": 3, "files": []}', "format 3, which needs a newer gmtctr"),
    ],
)
def test_a_missing_broken_or_newer_manifest_is_refused(run, content, message):
    (run / "manifest.json").unlink()
    if content is not None:
        (run / "manifest.json").write_bytes(content)
    with pytest.raises(InputError, match=message):
        gmtctr.predict(run, ROWS)


def test_a_large_file_is_read_once_until_it_changes(run, hashed, monkeypatch):
    weights = run / "weights.safetensors"
    monkeypatch.setattr(manifest, "_LARGE", weights.stat().st_size)
    Run.open(run), Run.open(run)
    assert hashed.count(weights.name) == 1
    before = weights.stat()
    flip_a_bit(weights)
    os.utime(weights, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(InputError, match=r"weights\.safetensors does not match"):
        Run.open(run)


def test_skimming_reads_only_results_and_checks_the_data_when_it_is_asked_for(run, hashed):
    flip_a_bit(run / "data" / "log" / "label.npy")
    skimmed = Run.skim(run)
    assert set(hashed) == {"config.yaml", "metrics.json", "predictions.parquet", "graph.json"}
    with pytest.raises(InputError, match=r"data/log/label\.npy does not match"):
        skimmed.dataset()


class Weights:
    def __init__(self, source):
        self.source = source

    def save(self, folder):
        shutil.copy(self.source / "weights.safetensors", folder)


def rewritten(run, target, config=None):
    config = config or Run.open(run).config
    write_run(target, config, Weights(run), run / "data", run / "graph", {}, None)
    return target


def test_a_run_with_no_predictions_scores_all_the_same(sound, tmp_path):
    bare = rewritten(sound, tmp_path / "bare")
    assert Run.open(sound).has_predictions
    with pytest.raises(InputError, match="no test rows"):
        Run.open(bare).predictions()
    np.testing.assert_array_equal(*(gmtctr.predict(r, ROWS)["score"] for r in (bare, sound)))


def test_a_write_that_fails_leaves_nothing(sound, tmp_path):
    with pytest.raises(yaml.YAMLError):
        rewritten(sound, tmp_path / "run", {"not YAML": object()})
    assert list(tmp_path.iterdir()) == []


def test_a_setting_of_a_later_release_is_never_ignored(sound, tmp_path):
    config = Run.open(sound).config
    config["graph"]["novelty"] = True
    with pytest.raises(InputError, match=r"from gmtctr \d.*graph: no setting 'novelty'"):
        gmtctr.predict(rewritten(sound, tmp_path / "later", config), ROWS)


def left_to_default(settings):
    """The keys, at any depth, that were not given."""
    keys = set(type(settings).model_fields) - settings.model_fields_set
    for _, value in settings:
        for part in value.values() if isinstance(value, dict) else [value]:
            keys |= left_to_default(part) if isinstance(part, BaseModel) else set()
    return keys


def test_no_stored_setting_is_left_to_a_default(sound):
    run = Run.open(sound)
    assert left_to_default(run.setup()) == left_to_default(run.dataset().settings) == set()
    assert "dim" in left_to_default(run.setup(model={"architecture": "gmt"}))
    assert json.loads((sound / "manifest.json").read_text())["format_version"] == 2
