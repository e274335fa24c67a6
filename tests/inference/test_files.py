import pandas as pd
import pytest

import gmtctr
from gmtctr.cli import main
from gmtctr.io import chunks
from tests.logs import planted, train_on

ROWS = planted(900)
READ = {"csv.gz": pd.read_csv, "parquet": pd.read_parquet, "json": pd.read_json}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("streaming")
    (folder / "parts").mkdir()
    ROWS[600:750].to_parquet(folder / "parts" / "0.parquet", index=False)
    ROWS[750:].to_parquet(folder / "parts" / "1.parquet", index=False)
    overrides = "model=lr", "features.history=true", "trainer.max_steps=20"
    return train_on(ROWS[:600], folder, *overrides, context=["surface", "price"])[0]


@pytest.mark.parametrize("form", READ)
def test_a_file_scored_in_parts_is_the_same(run, tmp_path, monkeypatch, capsys, form):
    parts, output = run.parent / "parts", tmp_path / f"scores.{form}"
    whole = gmtctr.predict(run, parts)
    monkeypatch.setattr(chunks, "CHUNK", 64)
    assert main(["predict", f"run={run}", f"input={parts}", f"output={output}"]) == 0
    assert "Scored 300 rows" in capsys.readouterr().out
    pd.testing.assert_frame_equal(READ[form](output), whole, check_dtype=False, atol=1e-6)


def test_a_file_with_no_rows_keeps_its_header(run, tmp_path):
    (tmp_path / "none.csv").write_text("user,item,surface,price\n")
    places = [f"run={run}", f"input={tmp_path}/none.csv", f"output={tmp_path}/scores.csv"]
    assert main(["predict", *places]) == 0
    assert (tmp_path / "scores.csv").read_text() == "user,item,surface,price,score\n"


def test_a_file_evaluated_in_parts_has_the_same_figures(run, monkeypatch):
    whole = gmtctr.evaluate(run, run.parent / "parts")
    monkeypatch.setattr(chunks, "CHUNK", 64)
    found = gmtctr.evaluate(run, run.parent / "parts")
    for key in ("rows", "auc", "gauc", "logloss"):
        assert found[key] == pytest.approx(whole[key], abs=1e-6)


def test_every_way_of_scoring_takes_a_device(run, tmp_path, capsys):
    parts = run.parent / "parts"
    assert gmtctr.predict(run, parts, device="auto").equals(gmtctr.predict(run, parts))
    for command in (
        ["predict", f"input={parts}", f"output={tmp_path}/x.csv"],
        ["evaluate"],
        ["serve", "port=0"],
    ):
        assert main([*command, f"run={run}", "device=cuda:7"]) == 1
        assert "there is no 'cuda:7' here" in capsys.readouterr().err
    with pytest.raises(gmtctr.InputError, match="Leave out workers="):
        gmtctr.serve(run, port=0, workers=2, device="auto")
