"""Loads CSV, TSV and Parquet files, or a DataFrame, into tables."""

import glob
import gzip
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import duckdb
import pandas as pd

from gmtctr.data.layout import MAX_LINE, Layout, find_layout, plain_name
from gmtctr.data.schema import Derived, FileSettings
from gmtctr.data.table import Origin, Table
from gmtctr.errors import InputError, suggest
from gmtctr.storage import cache_root


def find_files(path: str, root: str | None = None) -> list[Path]:
    """The files that `path` stands for: itself, a folder's parts, or a pattern's matches."""
    base = Path(root or ".").expanduser()
    full = base / Path(path).expanduser()
    if full.is_file():
        return [full]
    if full.is_dir():
        found = [p for p in full.rglob("*") if p.is_file() and not p.name.startswith((".", "_"))]
    else:
        found = [base / p for p in glob.glob(str(Path(path).expanduser()), root_dir=base)]  # noqa: PTH207
    if not found:
        hint = "The folder is empty." if full.is_dir() else "Check the path."
        raise InputError(f"No file at {full}. {hint}")
    return sorted(found)


class Reader:
    """Holds the tables that it has read, on disk where memory is short."""

    def __init__(self, scratch: Path, derive: Mapping[str, Derived], encoding: str | None) -> None:
        self._scratch, self._derive, self._encoding = scratch, derive, encoding or "utf-8"
        self._names = (f"t{number}" for number in count())
        self.connection = duckdb.connect(
            config={"autoinstall_known_extensions": False, "temp_directory": str(scratch / "spill")}
        )
        self.connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")

    def read(
        self, sources: Sequence[Path | pd.DataFrame], settings: FileSettings, wanted: Sequence[str]
    ) -> Table:
        """The rows of `sources` in order. Each must have the `wanted` columns."""
        slots: dict[str, str] = {}  # queries use these stand-ins, never a user's own text
        headers: dict[str, str] = {}
        origins, selects = [], []
        for source in sources:
            name = next(self._names)
            origin, columns = self._load(name, source, settings, wanted)
            self._check_columns(origin.label, columns, wanted)
            picks = []
            for position, column in enumerate(columns):
                key = plain_name(column)
                if not key or key in map(plain_name, columns[:position]):
                    key = f"#{position}"
                headers.setdefault(slots.setdefault(key, f"c{len(slots)}"), column)
                picks.append(f"#{position + 1} AS {slots[key]}")
            origins.append(origin)
            selects.append(f"SELECT {', '.join(picks)} FROM {name}")
        name = next(self._names)
        self.connection.execute(f"CREATE VIEW {name} AS {' UNION ALL BY NAME '.join(selects)}")
        return Table(self.connection, name, slots, headers, origins, self._derive)

    def _check_columns(self, label: str, columns: Sequence[str], wanted: Sequence[str]) -> None:
        present = [plain_name(column) for column in columns]
        for column in wanted:
            if plain_name(column) not in present and column in self._derive:
                column = self._derive[column].source
            if plain_name(column) not in present:
                raise InputError(f"{label} has no column '{column}'. {suggest(column, columns)}")
            if present.count(plain_name(column)) > 1:
                raise InputError(f"{label} has two columns named '{column}'. Rename one.")

    def _load(
        self, name: str, source: Path | pd.DataFrame, settings: FileSettings, wanted: Sequence[str]
    ) -> tuple[Origin, list[str]]:
        run = self.connection.execute
        label = "the DataFrame" if isinstance(source, pd.DataFrame) else str(source)
        text, layout = None, None
        try:
            if isinstance(source, pd.DataFrame):
                self.connection.from_df(source).create(name)
            elif _is_parquet(source):
                query = "FROM read_parquet(?, hive_partitioning = false)"
                run(f"CREATE TABLE {name} AS {query}", [glob.escape(str(source))])
            else:
                text = self._decode(source, name, settings.encoding or self._encoding)
                sought = [*wanted, *(self._derive[c].source for c in wanted if c in self._derive)]
                layout = find_layout(text, label, sought, settings.columns, settings.separator)
                self._check_columns(label, layout.names, wanted)
                self._load_text(name, text, label, layout)
        except duckdb.Error as error:
            raise InputError(f"{label} cannot be read: {str(error).splitlines()[0]}") from None
        relation = self.connection.table(name)
        origin = Origin(label, relation.shape[0], text, layout)
        return origin, list(layout.names if layout else relation.columns)

    def _decode(self, source: Path, name: str, encoding: str) -> Path:
        """A copy of `source` in UTF-8, with plain line ends."""
        text = self._scratch / f"{name}.txt"
        codec = "utf-8-sig" if plain_name(encoding) in ("utf_8", "utf8") else encoding
        opener = gzip.open if source.suffix.lower() == ".gz" else open
        try:
            with (
                opener(source, "rt", encoding=codec) as old,
                text.open("w", encoding="utf-8") as new,
            ):
                shutil.copyfileobj(old, new)
        except UnicodeError:
            raise InputError(
                f"{source} is not {encoding} text or Parquet. Save it as UTF-8, or name its "
                "encoding, as in data.encoding=cp1252 or utf-16 (encoding=... when scoring)."
            ) from None
        except (LookupError, EOFError, gzip.BadGzipFile) as error:
            raise InputError(f"{source} cannot be read: {error}.") from None
        return text

    def _load_text(self, name: str, text: Path, label: str, layout: Layout) -> None:
        columns = [f"v{position}" for position in range(len(layout.names))]
        blank = " AND ".join(f"coalesce(trim({column}), '') = ''" for column in columns)
        # Tab- and ::-separated files often hold bare quotation marks, as in titles.
        for quote in {"\t": ['"', ""], "::": [""]}.get(layout.separator, ['"']):
            self.connection.execute(
                f"""DROP TABLE IF EXISTS faults; DROP TABLE IF EXISTS scans;
                CREATE OR REPLACE TABLE {name} AS FROM read_csv(
                    $path, auto_detect = false, header = false, columns = $columns, skip = $skip,
                    delim = $separator, quote = $quote, escape = $quote, max_line_size = {MAX_LINE},
                    hive_partitioning = false, rejects_table = 'faults', rejects_scan = 'scans'
                ) WHERE NOT ({blank})""",
                {
                    "path": glob.escape(str(text)),
                    "columns": dict.fromkeys(columns, "VARCHAR"),
                    "skip": layout.skip,
                    "separator": layout.separator,
                    "quote": quote,
                },
            )
            fault = self.connection.execute(
                "SELECT line, error_type, csv_line FROM faults "
                "WHERE NOT regexp_full_match(csv_line, ?) ORDER BY line LIMIT 1",
                [rf'(\s|"|{re.escape(layout.separator)})*'],
            ).fetchone()
            if not fault:
                return
        assert fault
        line, kind, content = fault
        raise InputError(
            f"{label}, line {line}: {kind.lower()}, where the file has {len(columns)} columns "
            f"separated by {layout.separator!r}: {content.strip()[:80]!r}. Mend or remove the line."
        )


def _is_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


@contextmanager
def open_reader(derive: Mapping[str, Derived], encoding: str | None = None) -> Iterator[Reader]:
    cache_root().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=cache_root()) as scratch:
        reader = Reader(Path(scratch), derive, encoding)
        with reader.connection:
            yield reader
