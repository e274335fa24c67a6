"""Loads UTF-8 files into DuckDB with every value as text, so that no type is guessed."""

import glob
import re
from dataclasses import replace
from pathlib import Path

from duckdb import DuckDBPyConnection as Connection

from gmtctr.errors import InputError
from gmtctr.io.layout import MAX_LINE, Layout, check_width
from gmtctr.io.table import Origin


def load_delimited(
    sql: Connection, name: str, text: Path, label: str, layout: Layout
) -> tuple[Origin, list[str]]:
    """Fills the table `name`, and returns where its rows are from and its column names."""
    columns = [f"v{position}" for position in range(len(layout.names))]
    # Tab- and ::-separated files often hold bare quotation marks, as in titles.
    layout = replace(layout, quoted=layout.separator != "::")
    fault = _scan(sql, name, text, columns, layout)
    if layout.separator == "\t" and (fault or _quotes_swallow_rows(sql, name, columns)):
        layout = replace(layout, quoted=False)
        fault = _scan(sql, name, text, columns, layout)
    if fault:
        line, kind, content = fault
        if kind.startswith("LINE SIZE"):
            raise InputError(f"{label}, line {line}: longer than the limit of {MAX_LINE:,} bytes.")
        raise InputError(
            f"{label}, line {line}: {kind.lower()}, where the file has {len(columns)} columns "
            f"separated by {layout.separator!r}: {content.strip()[:80]!r}. Mend or remove the line."
        )
    read = sql.table(name).shape[0]
    if not layout.keep_blank:
        blank = " AND ".join(f"coalesce(trim({column}), '') = ''" for column in columns)
        sql.execute(f"DELETE FROM {name} WHERE {blank}")
    rows = sql.table(name).shape[0]
    return Origin(label, rows, text, layout, blank=read - rows), list(layout.names)


def _scan(
    sql: Connection, name: str, text: Path, columns: list[str], layout: Layout
) -> tuple[int, str, str] | None:
    """Reads the lines that fit; returns the number, fault and text of the first that does not."""
    sql.execute(
        f"""DROP TABLE IF EXISTS faults; DROP TABLE IF EXISTS scans;
        CREATE OR REPLACE TABLE {name} AS FROM read_csv(
            $path, auto_detect = false, header = false, columns = $columns, skip = $skip,
            delim = $separator, quote = $quote, escape = $quote, max_line_size = {MAX_LINE},
            hive_partitioning = false, rejects_table = 'faults', rejects_scan = 'scans'
        )""",
        {
            "path": glob.escape(str(text)),
            "columns": dict.fromkeys(columns, "VARCHAR"),
            "skip": layout.skip,
            "separator": layout.separator,
            "quote": '"' if layout.quoted else "",
        },
    )
    return sql.execute(
        "SELECT line, error_type, csv_line FROM faults "
        "WHERE NOT regexp_full_match(csv_line, ?) ORDER BY line LIMIT 1",
        [rf'(\s|"|{re.escape(layout.separator)})*'],
    ).fetchone()


def _quotes_swallow_rows(sql: Connection, name: str, columns: list[str]) -> bool:
    """Whether two bare quotation marks have made one value of the lines between them."""
    spans = " OR ".join(f"(contains({c}, chr(10)) AND contains({c}, chr(9)))" for c in columns)
    return sql.execute(f"SELECT 1 FROM {name} WHERE {spans} LIMIT 1").fetchone() is not None


def load_json_lines(sql: Connection, name: str, text: Path, label: str) -> tuple[Origin, list[str]]:
    """Like `load_delimited`. Each key of any line is a column, and arrays become lists."""
    with text.open(encoding="utf-8") as file:
        unit = "item" if file.read(1000).lstrip().startswith("[") else "line"
    records = f"""read_csv(?, auto_detect = false, header = false, columns = {{json: 'VARCHAR'}},
        delim = chr(1), quote = '', escape = '', max_line_size = {MAX_LINE})"""
    if unit == "item":  # one array holds them all
        records = "read_json_objects(?, format = 'array')"
    sql.execute(
        "CREATE OR REPLACE TABLE lines AS SELECT row_number() OVER () AS line, "
        f"json::VARCHAR AS json FROM {records}",
        [glob.escape(str(text))],
    )
    sql.execute("DELETE FROM lines WHERE coalesce(trim(json), '') = ''")
    broken = "SELECT line FROM lines WHERE NOT (json_valid(json) AND ltrim(json) ^@ '{') LIMIT 1"
    if fault := sql.execute(broken).fetchone():
        raise InputError(f"{label}, {unit} {fault[0]}: not a JSON object. Mend or remove it.")
    keys = sql.execute(
        """SELECT key, bool_or(type = 'ARRAY'), bool_or(type = 'DOUBLE') FROM (
            SELECT line, unnest(json_keys(json)) AS key, unnest(json_type(json, '$.*')) AS type,
                generate_subscripts(json_keys(json), 1) AS id FROM lines
        ) GROUP BY key ORDER BY min((line, id))"""
    ).fetchall()
    if not keys:
        raise InputError(f"{label} is empty.")
    check_width(label, len(keys))
    values = []
    for number, (_, is_list, _) in enumerate(keys, start=1):
        value = f"(json ->> ${number})"
        if is_list:
            items = f"(json -> ${number}) ->> '$[*]'"
            value = f"if(json_type(json, ${number}) = 'ARRAY', {items}, [{value}])"
        values.append(f"{value} AS v{number}")
    pointers = ["/" + key.replace("~", "~0").replace("/", "~1") for key, *_ in keys]
    sql.execute(f"CREATE TABLE {name} AS SELECT {', '.join(values)} FROM lines", pointers)
    # A second table tells the number 1.234 from the text "1.234". Long integers stay text.
    floats = {n: pointers[n] for n, (_, _, has_floats) in enumerate(keys) if has_floats}
    fraction = "if(json_type(json, $p{0}) = 'DOUBLE' AND contains(json ->> $p{0}, '.'), "
    fraction += "(json ->> $p{0})::DOUBLE, NULL) AS f{0}"
    if floats:
        query = f"CREATE TABLE {name}_floats AS SELECT {', '.join(map(fraction.format, floats))}"
        sql.execute(f"{query} FROM lines", {f"p{n}": pointer for n, pointer in floats.items()})
    return Origin(label, sql.table(name).shape[0], floats=(*floats,)), [key for key, *_ in keys]
