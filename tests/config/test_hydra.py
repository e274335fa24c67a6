"""What a user of Hydra expects of an app."""

import re
from pathlib import Path

import hydra
import pytest
import yaml
from hydra.core.global_hydra import GlobalHydra
from hydra.experimental.callback import Callback

import gmtctr
from gmtctr import InputError
from gmtctr.cli import main
from gmtctr.config.command import Command
from gmtctr.config.compose import compose_sweep
from tests.logs import planted

FILES = {
    "data/shop.yaml": "{root: .., path: log.csv, label: click, user: user, anonymous: [007]}",
    "model/narrow.yaml": "defaults: [deepfm, _self_]\nhidden: ['${..embedding.dim}']",
    "experiment/few.yaml": "variants: {a: [model=narrow], b: [model=lr]}",
    "experiment/quick.yaml": "# @package _global_\ndefaults:\n- override /model: lr\nseed: 7",
    "paths/home.yaml": "{runs: '${oc.env:RUNS,runs}', spare: x}",
    "paths/away.yaml": "runs: far",
    "model/broken.yaml": "hidden: [",
    "site/eu.yaml": "# @package _global_\ndelay: 1h",
    "config.yaml": """
defaults: [{data: shop}, {model: narrow}, {paths: home}, _self_]
trainer: {max_steps: 2}
hydra:
  sweep: {dir: '${paths.runs}/${data.name}', subdir: '${model.name}/${hydra.job.num}'}
  callbacks: {noting: {_target_: tests.config.test_hydra.Noting, file: calls.txt}}
""",
}
OWN = ["--config-dir", "conf", "--config-name", "config"]


class Noting(Callback):
    def __init__(self, file):
        self.file = Path(file)

    def note(self, *words):
        with self.file.open("a") as file:
            print(*words, file=file)

    def on_multirun_start(self, config, **more):
        raise RuntimeError("This costs no job.")

    def on_job_start(self, config, **more):
        self.note("start", config.trainer.learning_rate)

    def on_job_end(self, config, job_return, **more):
        self.note(job_return.status.name, Path(config.hydra.runtime.output_dir).is_dir())

    def on_multirun_end(self, config, **more):
        self.note("end", Path(config.hydra.sweep.dir).name)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path("conf", name).parent.mkdir(parents=True, exist_ok=True)
        Path("conf", name).write_text(text)


def jobs(*arguments, **keywords):
    command = Command(arguments, keywords, multirun=True)
    return compose_sweep(command.choices, command.configs)


def job(*arguments, **keywords):
    return Command(arguments, keywords, multirun=False).first.job()


def test_a_sweep_follows_the_users_primary_config_and_resumes(monkeypatch, capsys):
    planted(300).to_csv("conf/log.csv", index=False)
    monkeypatch.setenv("RUNS", "there")
    command = ["train", "-m", *OWN, "trainer.learning_rate=0.01,1e30"]
    assert [main(command), main(command)] == [1, 1]
    assert "The runs are in there/shop" in capsys.readouterr().out
    stored = yaml.safe_load(Path("there/shop/narrow/0/config.yaml").read_text())
    assert (stored["trainer"]["max_steps"], stored["data"]["anonymous"]) == (2, ["007"])
    assert stored["model"]["hidden"] == [stored["model"]["embedding"]["dim"]]
    again = ["start 1e+30", "FAILED False", "end shop"]
    calls = ["start 0.01", "COMPLETED True", *again, *again]
    assert Path("calls.txt").read_text().splitlines() == calls


@pytest.mark.parametrize("flags", [["-cd", "conf"], ["hydra.searchpath=[file://conf]"]])
def test_a_folder_adds_configs_by_name(flags):
    found = jobs(*flags, "data=shop", "experiment=few", "graph=paper", "+site=eu")
    assert {name: (own.model.name, own.delay) for name, own in found.items()} == {
        "a_seed-0": ("narrow", "1h"),
        "b_seed-0": ("lr", "1h"),
    }
    assert Path(found["a_seed-0"].data.root).resolve() == Path("conf").resolve()
    assert [*jobs(*flags, "model=glob([n*,lr],exclude=nfm)")] == ["lr_seed-0", "narrow_seed-0"]


@pytest.mark.parametrize("name", ["quick", "conf/experiment/quick.yaml"])
def test_an_experiment_in_hydras_form_is_one_job_that_arguments_overrule(name):
    found = job("-cd", "conf", f"+experiment={name}")
    assert (found.model.name, found.seed) == ("lr", 7)
    found = job("-cd", "conf", f"+experiment={name}", "model=fm", "seed=1")
    assert (found.model.name, found.seed) == ("fm", 1)


def test_a_group_of_variables_is_chosen_and_overridden_like_any_other():
    changes = {"paths=away": "far", "paths.runs=x": "x", "hydra.sweep.dir=y": "y"}
    for change, folder in changes.items():
        command = Command([*OWN, change], {}, multirun=True)
        assert command.folder(None, needed=True).split("/")[0] == folder
        assert command.first.job().model.name == "narrow"


def test_settings_refer_to_defaults_to_a_models_preferences_and_to_the_environment(monkeypatch):
    monkeypatch.setenv("LOGS", "/logs")
    arguments = ["data.path=${oc.env:LOGS}/${oc.env:DAY,monday}.csv", "data.label=click"]
    arguments += ["data.seed=${trainer.patience}", "seed=${trainer.batch_size},${data.min_count}"]
    found = [(own.data.path, own.data.seed, own.seed) for own in jobs(*arguments).values()]
    assert found == [("/logs/monday.csv", 3, 512), ("/logs/monday.csv", 3, 5)]


def test_columns_keywords_and_stored_runs_are_not_interpolated(monkeypatch):
    monkeypatch.setenv("SECRET", "hush")
    odd = "${oc.env:SECRET}"
    planted(300).rename(columns={"click": odd}).to_csv(f"{odd}.csv", index=False)
    Path("my.yaml").write_text(
        yaml.safe_dump({"label": odd, "user": "user", "drop": {"user": [odd]}})
    )
    typed = job("data=my.yaml", f"data.path=\\{odd}", f"data.context=[{odd}x]").data
    assert (typed.label, typed.drop["user"], typed.context) == (odd, (odd,), (f"{odd}x",))
    assert Path(typed.path).name == odd
    gmtctr.train(
        "data=my.yaml", "model=lr", "trainer.max_steps=1", out="run", **{"data.path": f"{odd}.csv"}
    )
    assert "hush" not in job("init_from=run", "seed=${data.min_count}").model_dump_json()


def test_now_is_one_time_in_the_folder_and_in_the_settings(capsys):
    stamp = "${now:%H%M%S%f}"
    small = ["model=lr", "data.simulate.rows=500", "trainer.max_steps=1", f"variant={stamp}"]
    assert main(["train", *small, f"hydra.run.dir=runs/{stamp}"]) == 0
    (run,) = Path("runs").iterdir()
    assert yaml.safe_load((run / "config.yaml").read_text())["variant"] == run.name
    assert main(["report", "runs=runs", "out=report_${now:%Y}"]) == 0
    assert [re.sub(r"\d", "N", own.name) for own in Path().glob("report*")] == ["report_NNNN"]


def test_cfg_and_info_print_and_train_nothing(capsys):
    def shown(*arguments):
        assert main(["train", *OWN, *arguments]) == 0
        return capsys.readouterr().out

    assert shown("--cfg", "job", "-p", "model.hidden") == "- ${..embedding.dim}\n"
    each = yaml.safe_load_all(shown("-m", "model.embedding.dim=3,5", "--cfg=job", "--resolve"))
    assert [config["model"]["hidden"] for config in each] == [[3], [5]]
    assert (
        yaml.safe_load(shown("--cfg", "hydra", "--resolve"))["hydra"]["sweep"]["dir"] == "runs/shop"
    )
    assert re.search(r"model/deepfm .*\| model/narrow", shown("--info", "defaults"))
    assert [path.name for path in Path().iterdir()] == ["conf"]


def test_it_can_be_called_from_another_hydra_app():
    with hydra.initialize_config_dir(str(Path("conf/site").absolute()), version_base="1.3"):
        theirs = GlobalHydra.instance().hydra
        assert job("-cd", "conf", "model=narrow").model.name == "narrow"
        assert GlobalHydra.instance().hydra is theirs
        assert hydra.compose("eu").delay == "1h"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-cd nowhere", "no folder .*nowhere"),
        ("-cd conf -cn cofnig", "Cannot find primary config 'cofnig'"),
        ("-cd conf model=narow", "Did you mean 'narrow'"),
        ("seed=${oc.env:NOT_SET}", "seed: .*'NOT_SET' not found"),
        ("seed=${seed}", "seed: Recursive"),
        ("-cd conf -cn config paths.rnus=x", "no setting 'paths'"),
        ("-cd conf model=broken", r"cannot be read.*broken\.yaml"),
        ("+pahts.runs=x", "no setting 'pahts'"),
        ("seed=0,1 hydra.sweep.subdir=${model.name}", "a folder of its own"),
        ("hydra.sweep.subdir=../${seed}", "a folder of its own"),
        ("hydra.sweep.dri=x", "Did you mean 'dir'"),
        ("model=glob(zz*)", "no values"),
        ("experiment=masks,size", "only one"),
        ("--cfg jbo", "invalid choice"),
    ],
)
def test_a_mistake_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        jobs(*arguments.split())
