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
    "name", ["s.csv", "s.tsv", "s.csv.gz", "s.jsonl", "s.jsonl.gz", "s.json", "new/s.parquet"]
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
