import gzip
import json
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gmtctr.data.codecs.ids import IdCodec, read_training_ids
from gmtctr.errors import InputError
from gmtctr.io.finding import find_files
from gmtctr.io.settings import FileSettings
from tests.data.samples import write

CLEAN = "user_id,item\n007,José\nNA,b c\n"
WANTED = ["user_id", "item"]
FORMS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "colons": CLEAN.replace(",", "::"),
    "pipes": CLEAN.replace(",", "|"),
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.strip(),
    "titles": "Clicks, by user, by day\nsep=,\n\n" + CLEAN,
    "blank rows": CLEAN.replace("\nNA", "\n\n,\n  \nNA") + ",,,\n",
    "header case": CLEAN.replace("user_id,item", " User ID ,ITEM"),
    "spaces": CLEAN.replace(",", ", "),
    "quotes": '"user_id","item"\n"007","José"\n"NA","b c"\n',
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "accents and spaces": CLEAN.replace("é", "e\u0301").replace(" ", "\u00a0"),
}


def values(table, columns=WANTED):
    return [table.text(name).to_pylist() for name in columns]


@pytest.mark.parametrize("form", FORMS)
def test_ordinary_forms_read_alike(read, form):
    assert values(read(FORMS[form], WANTED)) == [["007", "NA"], ["José", "b c"]]


def test_gzip_encodings_and_odd_names(read):
    expected = values(read(CLEAN))
    assert values(read(gzip.compress(CLEAN.encode()), name="log [1]'s*.CSV.GZ")) == expected
    assert values(read(CLEAN.encode("cp1252"), encoding="cp1252")) == expected
    assert values(read(CLEAN.encode("utf-16"), encoding="utf-16")) == expected
    assert values(read(CLEAN.replace(",", "\t"), separator="\\t")) == expected


def test_skipped_lines_are_counted(read):
    notes = read("Title\n" + CLEAN + ",\n,\n", WANTED).notes
    assert [note.split(": ")[1] for note in notes] == [
        "skipped 1 lines above the header.",
        "skipped 2 rows with no values.",
    ]


def test_line_numbers_allow_for_titles_blanks_and_quoted_breaks(read):
    table = read('Title\nuser_id,item\n1,"a\nb"\n\n,\n2,c\n', WANTED)
    assert table.where(1).endswith("file.csv, line 7")


def test_bare_quotation_marks_in_a_tsv_swallow_no_rows(read):
    table = read('user_id\titem\n1\t"Heroes\n2\tb\n3\tSingle, 12"\n', WANTED)
    assert table.text("item").to_pylist() == ['"Heroes', "b", 'Single, 12"']
    assert table.where(2).endswith("line 4")


def test_a_value_that_equals_a_column_name_is_no_header(read):
    table = read("1,a\n2,item\n3,c\n", WANTED, columns=WANTED)
    assert values(table) == [["1", "2", "3"], ["a", "item", "c"]]
    assert len(read(CLEAN, WANTED, columns=WANTED)) == 2


def test_parquet_values_as_text(reader, tmp_path):
    columns = {"big": [2**63 - 1, 7], "gappy": [7.0, None], "tags": [[1, 2], []]}
    pq.write_table(pa.table(columns), tmp_path / "part-0")
    table = reader.read([tmp_path / "part-0"], FileSettings(path=""), [])
    assert values(table, columns) == [["9223372036854775807", "7"], ["7", ""], ["1\x1f2", ""]]


def test_the_row_numbers_of_a_filtered_frame_are_no_column(reader, tmp_path):
    pd.DataFrame({"id": [1, 2, 3]}, index=[7, 2, 5]).to_parquet(file := tmp_path / "a.parquet")
    assert reader.read([file], FileSettings(path=""), ["id"]).columns == ["id"]


def test_json_lines(read):
    lines = '{"id": 1234567890123456789, "a/b": ["x", 2]}\n\n{"a/b": "y", "id": "007", "n": null}\n'
    table = read(lines, ["id"], name="log.jsonl")
    assert table.columns == ["id", "a/b", "n"]
    expected = [["1234567890123456789", "007"], ["x\x1f2", "y"], ["", ""]]
    assert values(table, table.columns) == expected
    with pytest.raises(InputError, match=r"log\.jsonl, line 4: not a JSON object"):
        read(lines + '{"id": \n', name="log.jsonl")


def test_json_by_either_shape(read):
    records = ['{"user_id": "007", "item": "José"}', '{"user_id": "NA", "item": "b c"}']
    for content in ("\n".join(records), "[\n" + ",\n".join(records) + "\n]"):
        assert values(read(content, name="part-0.json")) == values(read(CLEAN))
    with pytest.raises(InputError, match=r"\.avro files are not read"):
        read(b"Obj", name="log.avro")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", lambda: "a,b\n1," + "x" * 2_000_001, "limit of 2,000,000 bytes"),
        ("a.csv", lambda: "a,b\n" + "1,2\n" * 99 + "1," + "x" * 2_000_001, "line 101: longer"),
        ("a.csv", lambda: "a," * 10_000 + "a\n", "10,001 columns"),
        ("a.jsonl", lambda: json.dumps(dict.fromkeys(range(10_001))), "10,001 columns"),
    ],
)
def test_limits(read, name, content, message):
    with pytest.raises(InputError, match=message):
        read(content(), name=name)


def test_parts_are_joined_by_column_name_without_what_tools_leave(reader, tmp_path):
    write(tmp_path / "day=1/a.csv", CLEAN)
    write(tmp_path / "day=2/b.parquet", pd.DataFrame({"Item": ["d"], "user_id": [7]}))
    write(tmp_path / "_SUCCESS", "")
    write(tmp_path / ".ipynb_checkpoints/a.csv", CLEAN)
    files = find_files(str(tmp_path))
    assert files == find_files("day=*", str(tmp_path))
    table = reader.read(files, FileSettings(path=""), WANTED)
    assert values(table) == [["007", "NA", "7"], ["José", "b c", "d"]]
    assert table.where(2).endswith("b.parquet, row 1")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("user_id,itme\n1,2\n", "has no column 'item'. Did you mean 'itme'"),
        ("user_id,item,Item\n1,2,3\n", "two columns named 'item'"),
        (CLEAN + "1\n", "line 4: missing columns.*Mend or remove"),
        (CLEAN + "1,2,3\n", "line 4: too many columns"),
        (CLEAN + '1,"a\n2,b\n', "line 4: a quotation mark opens a value"),
        (CLEAN.encode("cp1252"), "is not utf-8 text.*data.encoding=cp1252"),
        (b"PAR1 cut short", "cannot be read"),
    ],
)
def test_bad_files(read, content, message):
    with pytest.raises(InputError, match=rf"file\.csv.*{message}"):
        read(content, WANTED)


def test_missing_and_truncated_files(read, tmp_path):
    with pytest.raises(InputError, match="The folder is empty"):
        find_files(str(tmp_path))
    with pytest.raises(InputError, match=r"No file at .*absent\.csv"):
        find_files("absent.csv", str(tmp_path))
    with pytest.raises(InputError, match=r"log\.gz cannot be read"):
        read(gzip.compress(CLEAN.encode())[:-10], name="log.gz")


def test_a_folders_name_gives_a_column_that_is_asked_for(reader, tmp_path):
    write(tmp_path / "at=2024-03-04 10%3A00/a.csv", CLEAN)
    write(tmp_path / "at=2024-03-05/b.csv", "user_id,item,at\n1,c,its own\n")
    files = find_files(str(tmp_path))
    table = reader.read(files, FileSettings(path=""), ["item", "At"])
    assert table.text("at").to_pylist() == ["2024-03-04 10:00"] * 2 + ["its own"]
    assert reader.read(files[:1], FileSettings(path=""), WANTED).columns == WANTED


@pytest.mark.parametrize("form", FORMS)
def test_the_header_is_found_with_no_column_to_look_for(read, form):
    assert values(read(FORMS[form])) == [["007", "NA"], ["José", "b c"]]


def test_ids_that_one_part_wrote_as_floats_join_the_others(reader, tmp_path):
    parts = {"a.csv": "u,x\n7,1\n1.0,1\n", "b.csv": "u,x\n7.0,1\n,1\n"}
    for name, text in parts.items():
        (tmp_path / name).write_text(text)
    table = reader.read([tmp_path / name for name in parts], FileSettings(path=""), ["u"])
    assert read_training_ids(table, "u", ()).to_pylist() == ["7", "1.0", "7", ""]


@pytest.mark.parametrize("lines", [2, 3, 20])
def test_the_header_is_found_when_every_row_spans_lines(read, lines):
    cell = "\n".join(["0.5 0.25"] * lines)
    table = read("id,title,vector,shelf\n" + f'7,a,"{cell}",b\n' * 40)
    assert (table.columns, len(table)) == (["id", "title", "vector", "shelf"], 40)


def test_the_folder_of_null_gives_an_empty_value(reader, tmp_path):
    for value in ("FR", "__HIVE_DEFAULT_PARTITION__"):
        write(tmp_path / f"country={value}/a.csv", CLEAN)
    table = reader.read(find_files(str(tmp_path)), FileSettings(path=""), ["country"])
    assert table.text("country").to_pylist() == ["FR", "FR", "", ""]


def test_a_whole_decimal_is_the_id_of_that_number(read):
    cells = pa.array([Decimal(3), Decimal(10), None], pa.decimal128(38, 9))
    table = read(pa.table({"u": cells}).to_pandas(), name="a.parquet")
    assert read_training_ids(table, "u", ()).to_pylist() == ["3", "10", ""]
    for known in (["3", "10"], ["3.0", "10.0"], ["3.000000000", "10.000000000"]):
        assert IdCodec.fit(pa.array(known), ()).decode(table, "u").to_pylist() == [*known, ""]
