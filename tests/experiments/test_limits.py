"""Settings out of all proportion give a message. A child process has the caps."""

import pytest
import torch

import gmtctr
from gmtctr import InputError
from gmtctr.config.compose import compose_job
from gmtctr.experiments.settings import Job
from gmtctr.memory import naming_lack_of_memory
from tests.capped import run_capped
from tests.logs import planted, train_on

LOG = "data.path=log.csv data.user=user data.item=item data.time=time trainer.max_steps=1"
HUGE = 10**30


def bomb(first, form):
    lines = [f"k{n}: &k{n} " + form.format(", ".join([f"*k{n - 1}"] * 9)) for n in range(1, 12)]
    return "\n".join([f"k0: &k0 {first}", *lines])


FILES = {
    "deep": ("a: " + "[" * 100_000, "32 levels"),
    "indented": ("".join(" " * n + "a:\n" for n in range(1000)), "32 levels"),
    "chained": (
        "0: &0 x\n" + "".join(f"{n + 1}: &{n + 1} [*{n}]\n" for n in range(99)),
        "32 levels",
    ),
    "circular": ("a: &a {b: [*a]}", "*a on line 1 stands inside"),
    "bomb": (bomb("x", "[{}]"), "30,000 values"),
    "merges": (bomb("{a: b}", "{{<<: [{}]}}"), "30,000 values"),
    "echoes": (f"a: &a {'x' * 9000}\nb: [{'*a, ' * 200}]", "1,000,000 characters"),
    "long": ("#" * 1_000_001, "over 1,000,000 bytes"),
}
COMMANDS = {
    "-m seed=range(0,100000)": "10,000 jobs",
    f"-m seed=shuffle(range(0,{HUGE}))": "10,000 jobs",
    "-m trainer.clip=range(1,2,1e-12)": "10,000 jobs",
    "-m seed=range(0,200) trainer.batch_size=range(1,200)": "10,000 jobs",
    "-m seed=range(0,1,0)": "cannot read",
    "model.hidden=" + "[" * 5000: "32 levels",
    "model" + ".a" * 5000 + "=1": "32 levels",
    f"model.width={HUGE}": "model.width is limited",
    f"model=deepfm model.hidden=[8,{HUGE}]": "model.hidden is limited",
    f"data.min_count={HUGE}": "data.min_count is limited",
    "model.layers=1000000": "model.layers is limited to 1,000",
    "model=lightgbm model.leaves=1000000": "model.leaves is limited",
    "trainer.threads=1000000": "trainer.threads is limited",
    "trainer.processes=1000": "trainer.processes=1000 would need",
    "data.simulate.rows=10000000000": "simulated log would need",
    "data.simulate.rows_per_user=1e-6": "simulated log would need",
    f"{LOG} data.negatives.per_positive=1000000000": "per_positive is limited",
    f"{LOG} model=lr data.negatives.per_positive=10000": "Lower data.negatives.per_positive",
    f"{LOG} data.label=click model=dnn model.embedding.dim=1000000000": "Lower model.embedding.dim",
    f"{LOG} data.label=click model=dnn model.hidden=[100000,100000]": "Lower model.hidden",
    # Its weights fit, but a step does not.
    f"{LOG} data.label=click model=dnn model.hidden=[300000] trainer.batch_size=5000": "A step of",
}
REMEDIES = [
    f"{LOG} model=lr data.negatives.per_positive=2",
    f"{LOG} data.label=click model=dnn model.hidden=[300] trainer.batch_size=5000",
    f"{LOG} data.label=click model=lr data.min_count={10**15} trainer.max_epochs={HUGE}",
]


def test_huge_settings_are_refused_within_the_caps_and_smaller_ones_work(tmp_path):
    planted(6000).to_csv(tmp_path / "log.csv", index=False)
    for name, (text, _) in FILES.items():
        (tmp_path / f"{name}.yaml").write_text(text)
    expected = {f"data={name}.yaml": message for name, (_, message) in FILES.items()} | COMMANDS
    given = [*expected, *REMEDIES]
    commands = [["train", *text.split(), f"out=runs/{k}"] for k, text in enumerate(given)]
    results = run_capped(commands, tmp_path, seconds=30)
    for (text, message), (status, said) in zip(expected.items(), results, strict=False):
        assert status == 1, text[:100]
        assert message in said, text[:100]
    assert [status for status, _ in results[len(expected) :]] == [0] * len(REMEDIES)
    assert len(list((tmp_path / "runs").iterdir())) == len(REMEDIES)


@pytest.mark.parametrize(
    ("setting", "message"),
    [("model.width=40000", "Lower model.width"), ("graph.neighbours=1000", "graph.neighbours")],
)
def test_gmt_is_held_to_the_memory_too(tmp_path, monkeypatch, setting, message):
    monkeypatch.setattr("gmtctr.memory.usable_memory", lambda: 3e8)
    with pytest.raises(InputError, match=f"GB of memory.*{message}"):
        train_on(planted(), tmp_path, setting, "trainer.max_steps=1")


def test_a_stored_job_is_not_held_to_the_limits():
    stored = compose_job({}).stored()
    stored["trainer"]["threads"] = 2000
    assert Job.parse(stored).trainer.threads == 2000


def test_a_search_is_held_to_them(tmp_path):
    (model := tmp_path / "m.yaml").write_text(
        "architecture: dcn\nsearch: {model.cross_layers: [2, 5000]}"
    )
    with pytest.raises(InputError, match="cross_layers is limited"):
        gmtctr.tune(model=model, out=tmp_path / "out")


def test_only_a_failed_allocation_becomes_a_message():
    for allocate in (lambda: torch.empty(2**58), lambda: bytearray(2**60)):
        with pytest.raises(InputError, match="not enough memory"), naming_lack_of_memory(""):
            allocate()
    with pytest.raises(RuntimeError, match="size"), naming_lack_of_memory(""):
        torch.ones(2) + torch.ones(3)
