"""A table reads back the same in every form, or is refused with a remedy that works."""

import bz2
import csv
import gzip
import io
import json
import lzma
import os
import random
import threading
import zipfile
from datetime import datetime

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from gmtctr.data.codecs.ids import read_training_ids
from gmtctr.data.codecs.numbers import NumberCodec
from gmtctr.data.codecs.times import fit_times
from gmtctr.errors import InputError
from gmtctr.io.finding import find_files
from gmtctr.io.formats import delimited, json_records
from gmtctr.io.frames import frame_table
from gmtctr.io.settings import FileSettings
from tests.data.samples import write

NAMES = ["id", "title", "note"]
PIECES = ["a", "b7", "é", "007", "NA", ",", ";", "\t", "|", '"', "'", "\\", "\n", " ", "[", "#"]


def rows_of(table, names=NAMES):
    return [list(row) for row in zip(*(table.text(n).to_pylist() for n in names), strict=True)]


def as_csv(rows, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows([NAMES, *rows])
    return text.getvalue().encode()


def as_spark(rows):
    def cell(value):
        escaped = value.replace("\\", "\\\\").replace('"', '\\"')
        return f'"{escaped}"' if set(value) & set(',"\n') else value

    # Only a file with an escaped quotation mark shows that its backslashes are escapes.
    return "".join(",".join(map(cell, row)) + "\n" for row in [NAMES, *rows]).encode()


def records(rows):
    return [dict(zip(NAMES, row, strict=True)) for row in rows]


def as_json_lines(rows):
    return "\n".join(map(json.dumps, records(rows))).encode()


def as_sheets(hidden=(), **sheets):
    with xlsxwriter.Workbook(file := io.BytesIO(), {"default_date_format": "yyyy-mm-dd"}) as book:
        for title, rows in sheets.items():
            sheet = book.add_worksheet(title)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
            if title in hidden:
                sheet.hide()
    return file.getvalue()


def as_zip(**members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name.replace("_", "."), content)
        archive.writestr("__MACOSX/._rows", "left by the Finder")
    return file.getvalue()


FORMS = {
    "a.csv": as_csv,
    "quoted.csv": lambda rows: as_csv(rows, quoting=csv.QUOTE_ALL, delimiter=";"),
    "a.tsv": lambda rows: as_csv(rows, delimiter="\t"),
    "spark.csv": as_spark,
    "a.jsonl": as_json_lines,
    "part-00000": as_json_lines,
    "a.json": lambda rows: json.dumps(records(rows), indent=1, ensure_ascii=False).encode(),
    "a.parquet": lambda rows: pd.DataFrame(rows, columns=NAMES),
    "a.parquet.gz": lambda rows: pd.DataFrame(rows, columns=NAMES).to_parquet(compression="gzip"),
    "a.xlsx": lambda rows: as_sheets(rows=[NAMES, *rows]),
    "a.csv.gz": lambda rows: gzip.compress(as_csv(rows)),
    "a.csv.bz2": lambda rows: bz2.compress(as_csv(rows)),
    "a.csv.xz": lambda rows: lzma.compress(as_csv(rows)),
    "a.jsonl.zst": lambda rows: pa.compress(as_json_lines(rows), "zstd", asbytes=True),
    "a.zip": lambda rows: as_zip(rows_jsonl=as_json_lines(rows)),
}


@pytest.mark.parametrize("name", FORMS)
def test_a_table_reads_back_the_same(read, name):
    draw = random.Random(name)
    for _ in range(3):
        rows = [
            [str(k), *("".join(draw.choices(PIECES, k=draw.randrange(6))).strip() for _ in "ab")]
            for k in range(30)
        ]
        assert rows_of(read(FORMS[name](rows), NAMES, name=name)) == rows


@pytest.mark.parametrize("separator", ",\t")
def test_stray_quotation_marks_lose_no_row(read, separator):
    draw, outcomes = random.Random(0), set()
    for _ in range(30):
        rows = [[str(k), "shoes", f"n{k}"] for k in range(8)]
        at = draw.choice([1, 2])
        for row, value in zip(sorted(draw.sample(rows, 2)), ['"red', '27"'], strict=True):
            row[at if draw.random() < 0.8 else 3 - at] = value if draw.random() < 0.8 else '5" x'
        try:
            table = read("".join(separator.join(row) + "\n" for row in [NAMES, *rows]), NAMES)
        except InputError:
            outcomes.add("refused")
            table = read(as_csv(rows, delimiter=separator), NAMES)  # the remedy
        assert rows_of(table) == rows
    assert outcomes == ({"refused"} if separator == "," else set())


def test_lines_that_may_be_rows_or_one_value_are_refused(read):
    rows = [["1", "a", "first\n2,b,second"]]
    with pytest.raises(InputError, match=r"line 2: .* to line 3, which look like rows.* Parquet"):
        read(as_csv(rows), NAMES)
    assert rows_of(read(FORMS["a.parquet"](rows), NAMES, name="a.parquet")) == rows
    prose = 'id,text\n1,"Roses are red\nviolets, blue"\n2,"a\n\nb"\n'
    assert read(prose).text("text").to_pylist() == ["Roses are red\nviolets, blue", "a\n\nb"]


def test_a_row_that_the_csv_reader_drops_is_noticed(read, monkeypatch):
    scan = delimited._scan

    def lossy(sql, name, *others):
        fault = scan(sql, name, *others)
        sql.execute(f"DELETE FROM {name} WHERE v0 = '2'")
        return fault

    monkeypatch.setattr(delimited, "_scan", lossy)
    with pytest.raises(InputError, match="1 of its 4 lines could not be read"):
        read('id,title\n1,"a\nb"\n\n2,c\n3,d\n')


@pytest.mark.parametrize("name", ["a.csv", "part-00000", "a.parquet.gz", "a.zip"])
def test_a_pipe_is_read_whole_however_often(reader, tmp_path, name):
    rows = [[str(k), "title", "note"] for k in range(5000)]
    os.mkfifo(pipe := tmp_path / name)
    with pytest.raises(InputError, match=r"is a pipe.*Save it as a file"):
        find_files(str(pipe))
    threading.Thread(target=pipe.write_bytes, args=[FORMS[name](rows)], daemon=True).start()
    for _ in range(2):
        files = find_files(str(pipe), pipes=True)
        assert rows_of(reader.read(files, FileSettings(path=""), NAMES)) == rows


@pytest.mark.parametrize("name", ["a.csv.bz2", "a.csv.xz", "a.jsonl.zst", "a.zip", "a.xlsx"])
def test_a_file_that_was_cut_short_is_refused(read, name):
    content = FORMS[name]([[str(k), "title", "note"] for k in range(500)])
    with pytest.raises(InputError, match=rf"{name} cannot be read"):
        read(content[: len(content) * 3 // 4], name=name)


def test_compressed_files_that_were_joined_are_read_to_their_end(read):
    for suffix, codec in {"gz": "gzip", "bz2": "bz2", "zst": "zstd"}.items():
        halves = (
            pa.compress(half, codec, asbytes=True) if codec != "bz2" else bz2.compress(half)
            for half in (b"a,b\n1,2\n", b"3,4\n")
        )
        assert len(read(b"".join(halves), name=f"a.csv.{suffix}")) == 2


def test_an_archive_of_several_files_is_unpacked_by_the_user(reader, read, tmp_path):
    with pytest.raises(InputError, match=r"holds 2 files.*Unpack it"):
        read(as_zip(a_csv="id\n1\n", b_csv="id\n2\n"), name="a.zip")
    zipfile.ZipFile(tmp_path / "a.zip").extractall(tmp_path / "parts")
    assert len(reader.read(find_files(f"{tmp_path}/parts"), FileSettings(path=""), ["id"])) == 2


def test_a_sheet_keeps_its_types_and_its_row_numbers(read):
    rows = [["Export"], [], ["id", "price", "at"], [7, 1.234, datetime(2024, 3, 4)], []]
    rows.append([1234567890123456, "2,5", datetime(2024, 3, 4, 12)])
    table = read(as_sheets(about=[["Read me"]], rows=rows), ["id", "price"], name="a.xlsx")
    assert NumberCodec.fit(table, "price", "comma")[1].tolist() == [1.234, 2.5]
    assert (fit_times(table, "at")[1] // 10**6).tolist() == [1709510400, 1709553600]
    assert table.text("id")[0].as_py() == "7"
    assert len(table.notes) == 2
    with pytest.raises(InputError, match=r"a\.xlsx, row 6: .* lost digits"):
        read_training_ids(table, "id", ())


def test_no_sheet_of_rows_is_passed_over(reader, read, tmp_path):
    sheets = {"March": [["id"], [1]], "April": [["id"], [2]]}
    with pytest.raises(InputError, match="several sheets that could be meant: March, April"):
        read(as_sheets(**sheets), ["id"], name="a.xlsx")
    assert len(read(as_sheets(["April"], **sheets), ["id"], name="a.xlsx")) == 1
    for title, rows in sheets.items():
        write(tmp_path / "parts" / f"{title}.xlsx", as_sheets(rows=rows))
    write(tmp_path / "parts" / "~$March.xlsx", "Excel's lock")
    assert len(reader.read(find_files(f"{tmp_path}/parts"), FileSettings(path=""), ["id"])) == 2


def test_a_git_lfs_pointer_is_named(reader, tmp_path):
    (path := tmp_path / "log.jsonl.gz").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(InputError, match="git lfs pull"):
        reader.read([path], FileSettings(path=""), [])


def test_a_full_sheet_may_have_been_cut_off(read, monkeypatch):
    monkeypatch.setattr("gmtctr.io.formats.sheets._FULL", (2, 3))
    with pytest.raises(InputError, match="3 rows, as many as a sheet can hold"):
        read(as_sheets(rows=[["id"], [1], [2]]), name="a.xlsx")


def test_a_sheet_is_measured_by_what_it_unpacks_to(read, monkeypatch):
    book = as_sheets(rows=[["id"], *[[1]] * 3000])
    monkeypatch.setattr("gmtctr.io.formats.sheets._UNPACKED", 2 * len(book))
    with pytest.raises(InputError, match=r"a\.xlsx unpacks to .* Save the table as CSV"):
        read(book, name="a.xlsx")


NESTED = [
    {"id": "1", "props": {"item": "p1", "where": {"slot": 3}}},
    {"id": "2", "props": {"item": "p2", "where": None}},
]
FIELDS = ["props.item", "props.where.slot"]


def test_the_fields_of_objects_are_columns_in_every_form(reader, read):
    frame = pd.DataFrame(NESTED)
    tables = [
        read("\n".join(map(json.dumps, NESTED)), FIELDS, name="a.jsonl"),
        read(frame, FIELDS, name="a.parquet"),
        reader.read([frame], FileSettings(path=""), FIELDS),
        read(frame.assign(props=frame["props"].map(json.dumps)), FIELDS),
        read(pd.json_normalize(NESTED), FIELDS),
        frame_table(reader.connection, frame, {}, FIELDS, []),
    ]
    for table in tables:
        assert table.text("props.item").to_pylist() == ["p1", "p2"]
        assert table.text("props.where.slot").to_pylist() in (["3", ""], ["3.0", ""])
    for table in tables[:3]:
        assert table.columns == ["id", *FIELDS]
        assert table.to_arrow().column_names == ["id", "props"]
    with pytest.raises(InputError, match=r"Did you mean 'props\.item'"):
        read(frame, ["props.itme"], name="a.parquet")


def test_the_keys_of_a_map_are_read_only_when_named(read, reader, tmp_path):
    lines = [{"id": k, "seen": {f"item{k}": 1, "top": k}} for k in range(1100)]
    table = read("\n".join(map(json.dumps, lines)), ["seen.top"], name="a.jsonl")
    assert table.columns == ["id", "seen", "seen.top"]
    assert table.text("seen.top")[-1].as_py() == "1099"
    maps = pa.array([[("top", "a")], []], pa.map_(pa.string(), pa.string()))
    pq.write_table(pa.table({"seen": maps}), file := tmp_path / "a.parquet")
    table = reader.read([file], FileSettings(path=""), ["seen.top"])
    assert table.text("seen.top").to_pylist() == ["a", ""]


def test_keys_and_types_that_appear_late_are_kept(read, monkeypatch):
    monkeypatch.setattr(json_records, "_BATCH", 1)
    lines = '{"a": "x", "n": "1.234"}\n{}\n{"a": ["y", 2], "n": 1.234, "b": {"c": NaN, "d": true}}'
    table = read(lines, name="a.jsonl")
    assert rows_of(table, ["a", "b.c", "b.d"]) == [["x", "", ""], [""] * 3, ["y\x1f2", "", "true"]]
    assert NumberCodec.fit(table, "n", "comma")[1][[0, 2]].tolist() == [1234, 1.234]


def test_many_keys_that_few_lines_have_belong_in_an_object(read, monkeypatch):
    monkeypatch.setattr(json_records, "ANY_CELLS", 1000)
    with pytest.raises(InputError, match=r"2,000 different keys.*inside one object"):
        read("".join(f'{{"k{k}": 1}}\n' for k in range(2000)), name="a.jsonl")
    assert (
        len(read("".join(f'{{"x": {{"k{k}": 1}}}}\n' for k in range(2000)), name="a.jsonl")) == 2000
    )


def test_parts_must_agree_on_whether_a_column_holds_lists(reader, tmp_path):
    def joined(*contents):
        for number, content in enumerate(contents):
            write(tmp_path / f"{number}.jsonl", json.dumps({"id": number, "tags": content}))
        table = reader.read(find_files(str(tmp_path)), FileSettings(path=""), ["id"])
        return table.to_arrow()["tags"].to_pylist()

    with pytest.raises(
        InputError, match=r"'tags' holds lists in .*0\.jsonl, but not in .*1\.jsonl"
    ):
        joined(["a", "b"], "c|d")
    assert joined(["a", "b"], ["c", "d"]) == [["a", "b"], ["c", "d"]]
    assert joined("a|b", "c|d") == ["a|b", "c|d"]
    assert joined(["a", "b"], None) == [["a", "b"], None]


def test_parts_with_other_types_in_a_column_are_joined_as_text(reader, tmp_path):
    cells = [[7], [pd.Timestamp("2024-03-04")], [{"a": 1}]]
    for number, own in enumerate(cells):
        write(tmp_path / f"{number}.parquet", pd.DataFrame({"x": own}))
    table = reader.read(find_files(str(tmp_path)), FileSettings(path=""), [])
    assert table.to_arrow()["x"].to_pylist() == ["7", "2024-03-04 00:00:00", "{'a': 1}"]
    assert table.first_of_duplicates().all()


def test_files_that_were_joined_end_to_end_have_one_header(read):
    table = read('\ufeff"id",title\n1,a\n\ufeff"id",title\n2,title\nid,b\n', ["id"])
    assert rows_of(table, NAMES[:2]) == [["1", "a"], ["2", "title"], ["id", "b"]]
    assert table.notes[0].endswith("skipped 1 repeats of the header.")
    assert table.where(1).endswith("line 4")


def test_a_quotation_mark_in_a_title_swallows_no_row(read):
    with pytest.raises(InputError, match=r"2 of its 2 lines .* in the header and above it"):
        read('"Report\nid,title\n1,a\n2,"b"\n', ["id"])
    assert len(read('Report\nid,title\n1,a\n2,"b"\n', ["id"])) == 2


@pytest.mark.parametrize("orient", ["columns", "split"])
def test_json_that_holds_columns_is_not_one_row(read, orient):
    frame = pd.DataFrame({"id": [1, 2], "title": ["a", "b"]})
    with pytest.raises(InputError, match="orient='records'"):
        read(frame.to_json(orient=orient), name="a.json")
    assert len(read(frame.to_json(orient="records"), name="a.json")) == 2
