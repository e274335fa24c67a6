import json
from contextvars import copy_context
from copy import deepcopy
from pathlib import Path

import pytest
import yaml

from gmtctr.config.compose import compose_job
from gmtctr.data.content.text_model import VECTORS, TextModel, stored_vectors
from gmtctr.experiments.settings import Job, identity_of
from gmtctr.models import registry
from gmtctr.runs import upgrade
from gmtctr.runs.upgrade import journal_changes, upgraded_config, without_later_settings
from gmtctr.settings import Settings

FIRST = yaml.safe_load(Path(__file__).with_name("first_stored.yaml").read_text(encoding="utf-8"))
CONFIGS = {model["architecture"]: FIRST["job"] | {"model": model} for model in FIRST["models"]}


def left_to_defaults(value, prefix=""):
    """The dotted keys of the settings that parsing had to fill in."""
    if isinstance(value, Settings):
        yield from (
            prefix + name for name in type(value).model_fields.keys() - value.model_fields_set
        )
        value = dict(value)
    if isinstance(value, dict | tuple):
        for name, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from left_to_defaults(inner, f"{prefix}{name}.")


def test_every_built_in_model_has_its_first_settings_pinned():
    registry.architecture("gmt")  # which registers all that are built in
    modules = {name: own.build.__module__ for name, own in registry._ARCHITECTURES.items()}
    assert {name for name in modules if modules[name].startswith("gmtctr.")} == set(CONFIGS)


@pytest.mark.parametrize("architecture", CONFIGS)
def test_no_setting_of_a_stored_job_is_left_to_todays_default(architecture):
    """If this fails, list the new setting in gmtctr/runs/upgrade.py."""
    assert list(left_to_defaults(Job.parse(upgraded_config(CONFIGS[architecture])))) == []


def test_a_setting_that_is_not_listed_is_noticed(monkeypatch):
    monkeypatch.delitem(upgrade._LATER_SETTINGS, "data.split")
    assert list(left_to_defaults(Job.parse(upgraded_config(CONFIGS["fm"])))) == ["data.split.end"]


def test_a_stored_job_behaves_as_it_did_though_the_defaults_have_changed():
    stored, new = (
        Job.parse(upgraded_config(CONFIGS["interhat"])),
        compose_job({"model": "interhat"}),
    )
    assert (stored.head.calibrate, stored.model.layer_norm) == (False, True)
    assert (new.head.calibrate, new.model.layer_norm) == (True, False)


def test_later_settings_count_in_a_fingerprint_only_where_they_change_something():
    first = deepcopy(CONFIGS["lightgbm"])
    del first["data"]["targets"]
    config = upgraded_config(first)
    assert without_later_settings(config) == first
    config["data"]["relations"]["friends"]["query"] = "SELECT 1"
    assert without_later_settings(config)["data"]["relations"]["friends"]["query"] == "SELECT 1"


def test_a_resumed_job_takes_the_earlier_value_of_a_setting_that_it_lacked():
    given = compose_job({"model": "gmt"})
    config = given.stored()
    del config["trainer"]["warmup_steps"]
    resumed = given.resuming(stored := identity_of(config, "data"))
    assert (given.trainer.warmup_steps, resumed.trainer.warmup_steps) == (50, 0)
    assert resumed.identity("data") == stored  # so that the same command resumes it again


def test_a_job_that_builds_on_a_stored_run_keeps_its_choices_but_not_its_mended_faults():
    job = Job.parse(upgrade.inheritable_config(CONFIGS["lightgbm"]))
    assert (job.head.calibrate, job.model.rounding, job.features.tolerance) == (False, True, 1e-5)


def test_an_earlier_journals_text_vectors_need_no_model(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "dataset.json").write_text(json.dumps({"model": {"revision": "abc"}}))
    parsed = {"fields": {"title": {"text": "Cup final", "vector": [0.5, -2.0]}}}
    line = 1, "item", "a9", None, None, json.dumps(parsed), json.dumps({"title": "Cup final"})
    (change,) = journal_changes([line], tmp_path)
    context = copy_context()
    context.run(stored_vectors.set, json.loads(change["given"])[VECTORS])
    (vectors,) = context.run(list, TextModel(str(tmp_path / "gone"), "abc").embed(["Cup final"]))
    assert vectors.tolist() == [[0.5, -2.0]]
