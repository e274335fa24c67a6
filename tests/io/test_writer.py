import os
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gmtctr.data.codecs.categories import ListCodec
from gmtctr.errors import InputError
from gmtctr.io.reader import find_files
from gmtctr.io.settings import FileSettings
from gmtctr.io.writer import check_column, check_output, write_parts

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
        check_output(tmp_path / ".." / tmp_path.name / "rows.parquet", source)
    with pytest.raises(InputError, match="is a folder"):
        check_output(tmp_path, source)
    with pytest.raises(InputError, match=r"name a \.csv"):
        check_output(tmp_path / "scores.xlsx", source)
    with pytest.raises(InputError, match="is not a folder"):
        check_output(source / "inner" / "scores.csv", source)
    with pytest.raises(InputError, match="column=NAME"):
        check_column("Tags", ROWS.column_names)


def test_a_pipe_or_a_device_is_written_to(tmp_path, capfd):
    os.mkfifo(pipe := tmp_path / "pipe")
    rows = pa.table({"score": [0.5]})
    with ThreadPoolExecutor(1) as pool:
        received = pool.submit(pipe.read_text)
        for output in (pipe, Path("/dev/stdout")):
            check_output(output, tmp_path / "rows.csv")
            write_parts(iter([rows]), output)
        assert received.result() == capfd.readouterr().out == "score\n0.5\n"
    assert pipe.is_fifo()


@pytest.mark.parametrize("name", ["s.csv", "s.parquet"])
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_replaced_file_keeps_its_mode(tmp_path, name, mode):
    (output := tmp_path / name).touch()
    output.chmod(mode)
    write_parts(iter([ROWS]), output)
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
