import pytest
from hydra.core.config_store import ConfigStore

from gmtctr import InputError
from gmtctr.config.compose import compose_job, compose_sweep, config_names
from gmtctr.config.overrides import parse_overrides
from gmtctr.experiments.job import Job


def sweep(*arguments):
    return compose_sweep(parse_overrides(arguments, multirun=True))


def test_the_defaults_are_gmt_on_the_simulator():
    job = compose_job({})
    assert (job.model.name, job.data.name) == ("gmt", "simulated")
    assert Job.parse(job.model_dump(mode="json")) == job


def test_a_model_brings_preferences_that_the_user_overrules():
    paper = compose_job({"model": "gmt_paper"})
    assert (paper.trainer.batch_size, paper.graph.max_edges_read, paper.graph.non_clicks) == (
        128,
        None,
        False,
    )
    assert compose_job({"model": "gmt_paper", "trainer": "bars"}).trainer.batch_size == 4096
    assert compose_job({"trainer": "bars", "trainer.batch_size": 7}).trainer.batch_size == 7


def test_paths_in_a_data_file_are_relative_to_it_and_its_values_stay_text(tmp_path):
    (tmp_path / "my data.yaml").write_text(
        "path: log.csv\nuser: no\nitem: i\ntime: t\nlabel: y\nanonymous: [007]\n"
        "split: {dates: [2024-01-01, 2024-02-01]}\n"
    )
    data = compose_job({"data": str(tmp_path / "my data.yaml")}).data
    assert (data.name, data.root, data.user, data.anonymous) == (
        "my data",
        str(tmp_path),
        "no",
        ("007",),
    )
    assert data.split.dates == ("2024-01-01", "2024-02-01")


def test_a_model_file_can_build_on_one_of_ours(tmp_path):
    (tmp_path / "wide.yaml").write_text("defaults: [gmt, _self_]\nwidth: 64\n")
    model = compose_job({"model": str(tmp_path / "wide.yaml")}).model
    assert (model.name, model.width, model.counters) == ("wide", 64, True)


def test_a_file_is_read_again_when_it_changes_and_is_named_when_it_is_wrong(tmp_path):
    path = tmp_path / "mine.yaml"
    for width in (8, 16):
        path.write_text(f"defaults: [gmt, _self_]\nwidth: {width}\n")
        assert compose_job({"model": str(path)}).model.width == width
    for wrong in ("defaults: [gmt, _self_]\nembedding: [8]\n", "defaults: [gtm, _self_]\n"):
        path.write_text(wrong)
        with pytest.raises(InputError, match=r"mine\.yaml.*(merge|gtm)"):
            compose_job({"model": str(path)})


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("trainer.max_epoch=3", "Did you mean 'max_epochs'"),
        ("+model.widht=3", "Did you mean 'width'"),
        ("sede=1", "Did you mean 'seed'"),
        ("model=gtm", "no config 'gtm'"),
        ("model=absent.yaml", "no file absent.yaml"),
        ("trainer.batch_size=0", "trainer.batch_size: .* greater than 0"),
        ("graph.sampler=best", "graph.sampler: .*'greedy'"),
        ("delay=soon", "not a duration"),
        ("data=avazu", "needs data.root=FOLDER, .* Get them from kaggle.com"),
        ("data=log", "data.path is required"),
    ],
)
def test_a_wrong_setting_is_named(argument, message):
    with pytest.raises(InputError, match=message):
        sweep(argument)


def test_a_sweep_has_a_folder_for_each_combination():
    jobs = sweep("model=fm,gmt", "trainer.patience=1,2", "seed=0,1")
    assert len(jobs) == 8
    job = jobs["gmt_patience-2_seed-1"]
    assert (job.model.name, job.trainer.patience, job.seed) == ("gmt", 2, 1)


@pytest.mark.parametrize("experiment", config_names("experiment"))
def test_the_variants_of_an_experiment_all_differ(experiment):
    jobs = sweep(f"experiment={experiment}", "seed=0").values()
    settings = {job.model_copy(update={"variant": None}).model_dump_json() for job in jobs}
    assert len(settings) == len(jobs) > 1


def test_the_control_differs_from_gmt_in_its_budget_alone():
    jobs = sweep("experiment=headline", "variant=gmt,no-neighbours", "seed=0")
    gmt, control = jobs["gmt_seed-0"], jobs["no-neighbours_seed-0"]
    graph = gmt.graph.model_copy(update={"neighbours": 0})
    assert control == gmt.model_copy(update={"graph": graph, "variant": "no-neighbours"})


def test_a_variant_cannot_be_given_a_false_name():
    with pytest.raises(InputError, match="model is what this experiment varies"):
        sweep("experiment=headline", "model=lightgbm", "variant=gmt")


def test_a_typed_path_starts_from_the_working_folder(tmp_path, monkeypatch):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub" / "my.yaml").write_text("{path: log.csv, user: u, item: i, label: y}")
    monkeypatch.chdir(tmp_path)
    data = compose_job({"data": "sub/my.yaml", "data.items": "items.csv"}).data
    assert (data.root, data.path) == (str(tmp_path / "sub"), "log.csv")
    assert data.tables["item"].path == str(tmp_path / "items.csv")


def test_the_files_of_earlier_jobs_do_not_pile_up_in_hydra(tmp_path):
    for dim in range(1, 5):
        (file := tmp_path / f"{dim}.yaml").write_text(
            f"architecture: fm\nembedding: {{dim: {dim}}}"
        )
        assert compose_job({"model": str(file)}).model.embedding.dim == dim
    assert len(ConfigStore.instance().repo["model"]) == 1
