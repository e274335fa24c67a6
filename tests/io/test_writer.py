import csv
import os
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gmtctr.data.codecs.categories import ListCodec
from gmtctr.errors import InputError
from gmtctr.io.finding import find_files
from gmtctr.io.settings import FileSettings
from gmtctr.io.writer import check_column, check_output, write_parts, write_scores
from gmtctr.storage import PUBLIC

ROWS = pa.table({"user": ["007", "a,\tb"], "item": [2**62 + 1, None], "tags": [["s", "t"], []]})


@pytest.mark.parametrize(
    "name",
    [
        "s.csv",
        "s.tsv",
        "s.csv.gz",
        "s.jsonl",
        "s.jsonl.gz",
        "s.json",
        "new/s.parquet",
        "s.csv.zst",
        "s.tsv.bz2",
        "s.jsonl.xz",
    ],
)
def test_scored_rows_read_back_as_they_were(reader, tmp_path, name):
    write_parts(iter([ROWS.append_column("score", [[0.25, 0.5]])]), tmp_path / name)
    table = reader.read(find_files(str(tmp_path)), FileSettings(path=""), ["user"])
    assert table.columns == ["user", "item", "tags", "score"]
    assert table.text("user").to_pylist() == ["007", "a,\tb"]
    assert table.text("item").to_pylist() == ["4611686018427387905", ""]
    assert ListCodec().decode(table, "tags").to_pylist() == [["s", "t"], []]
    assert table.text("score").to_pylist() == ["0.25", "0.5"]


def test_unread_columns_are_copied_as_they_are(read, tmp_path):
    rows = read("user,x,x,\n007, NA ,1.50,\n", ["user"]).to_arrow()
    write_parts(iter([rows.append_column("score", [[0.5]])]), tmp_path / "s.csv")
    assert (tmp_path / "s.csv").read_text() == "user,x,x,,score\n007, NA ,1.50,,0.5\n"


def test_nothing_of_the_user_s_is_overwritten(tmp_path):
    pq.write_table(ROWS, source := tmp_path / "rows.parquet")
    with pytest.raises(InputError, match="would overwrite the input"):
        check_output(tmp_path / ".." / tmp_path.name / "rows.parquet", [source])
    with pytest.raises(InputError, match="is a folder"):
        check_output(tmp_path)
    with pytest.raises(InputError, match=r"name a \.csv"):
        check_output(tmp_path / "scores.xlsx")
    with pytest.raises(InputError, match="is not a folder"):
        check_output(source / "inner" / "scores.csv")
    with pytest.raises(InputError, match="column=NAME"):
        check_column("Tags", ROWS.column_names)


def test_a_pipe_or_a_device_is_written_to(tmp_path, capfd):
    os.mkfifo(pipe := tmp_path / "pipe")
    rows = pa.table({"score": [0.5]})
    with ThreadPoolExecutor(1) as pool:
        received = pool.submit(pipe.read_text)
        for output in (pipe, Path("/dev/stdout")):
            check_output(output)
            write_parts(iter([rows]), output)
        assert received.result() == capfd.readouterr().out == "score\n0.5\n"
    assert pipe.is_fifo()


@pytest.mark.parametrize("name", ["s.csv", "s.parquet"])
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_replaced_file_keeps_its_mode(tmp_path, name, mode):
    (output := tmp_path / name).touch()
    output.chmod(mode)
    write_parts(iter([ROWS]), output, PUBLIC)
    assert stat.S_IMODE(output.stat().st_mode) == mode
    assert output.stat().st_size


def test_objects_and_lists_with_nulls_survive_as_text(reader, tmp_path):
    rows = pa.table(
        {"tags": [["a", None, "b"], None], "props": [{"item": "p1"}, None], "n": [1, 2]}
    )
    write_parts(iter([rows]), tmp_path / "s.csv")
    table = reader.read([tmp_path / "s.csv"], FileSettings(path=""), ["props.item"])
    assert ListCodec().decode(table, "tags").to_pylist() == [["a", "b"], []]
    assert table.text("props.item").to_pylist() == ["p1", ""]


@pytest.mark.parametrize("attributes", [True, False])
def test_only_scores_that_we_wrote_and_nobody_changed_are_replaced(
    tmp_path, monkeypatch, attributes
):
    if not attributes:  # as on macOS and Windows
        monkeypatch.delattr(os, "setxattr", raising=False)
    ours, theirs = tmp_path / "scores.csv", tmp_path / "log.csv"
    for score in (0.25, 0.5):
        check_output(ours)
        write_scores(iter([pa.table({"user": [7], "score": [score]})]), ours, PUBLIC)
    theirs.write_bytes(ours.read_bytes())
    ours.write_text(ours.read_text() + "8,0.75\n")
    for output in (theirs, ours):
        with pytest.raises(InputError, match="is not as gmtctr predict left it"):
            check_output(output)


FORMULAS = ["=1+1", "+A1", "-1+1", "@SUM(A1)", "\t=1", " =1", "-2|3", "' =1+1", "' ' -1"]
HARMLESS = ["-1", "+1.5", "-1,5", "-2e-3", "-", "a=b", "'tis", "'=1+1", "'-1", "' quoted '"]


@pytest.mark.parametrize(("name", "separator"), [("s.csv", ","), ("s.tsv", "\t")])
def test_a_formula_stays_text_and_reads_back_as_it_was(reader, tmp_path, name, separator):
    cells = FORMULAS + HARMLESS
    write_parts(iter([pa.table({"=x": cells, "n": [-1] * len(cells)})]), file := tmp_path / name)
    with file.open(newline="") as text:
        written = list(csv.reader(text, delimiter=separator))
    expected = [*(f"' {cell}" for cell in FORMULAS), *HARMLESS]
    assert written == [["' =x", "n"], *([cell, "-1"] for cell in expected)]
    table = reader.read([file], FileSettings(path=""), ["=x"])
    assert table.to_arrow()["=x"].to_pylist() == cells


def test_a_carriage_return_starts_no_row_and_no_formula(reader, tmp_path):
    write_parts(iter([pa.table({"x": ["\r=1", "a\r=1"], "n": [1, 2]})]), file := tmp_path / "s.csv")
    with file.open(newline="") as text:
        assert [row[0] for row in csv.reader(text)] == ["x", "' \r=1", "a\r=1"]
    table = reader.read([file], FileSettings(path=""), ["x"])
    assert table.text("x").to_pylist() == ["=1", "a\n=1"]  # as any file's line ends are read
