"""Where the header of a delimited text file is, and what separates its values."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

from gmtctr.errors import InputError
from gmtctr.io.formulas import MARKED
from gmtctr.io.names import plain_name

SEPARATORS = (",", "\t", ";", "::", "|")
MAX_LINE = 2_000_000  # bytes
MAX_COLUMNS = 10_000
MAX_DEPTH = 32  # of lists and objects within each other
LOOSE = ' "\ufeff'  # characters in which a repeat of the header may differ from it
HEAD = 50  # lines in which the header is looked for
_Split = tuple[int, str, tuple[str, ...]]  # a line's number, a separator, and the values it gives


def check_width(label: str, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"{label} has {columns:,} columns; the limit is {MAX_COLUMNS:,}.")


def line_too_long(label: str, line: int) -> InputError:
    return InputError(f"{label}, line {line}: longer than the limit of {MAX_LINE:,} bytes.")


@dataclass(frozen=True)
class TextLayout:
    separator: str
    skip: int  # lines before the first row
    names: tuple[str, ...]
    titles: int = 0  # lines with text above the header
    quoted: bool = True
    escape: str = '"'  # what stands before a quotation mark within a value
    keep_blank: bool = False  # whether a line of empty values is a row

    @cached_property
    def header(self) -> str:
        """What a repeat of the header is known by. With one column, it could be a value."""
        return _loosely(self.names) if len(self.names) > 1 else ""

    def line_of(self, text: Path, row: int, as_scanned: bool = False) -> int:
        """The line on which a row, counted from 0, ends. `as_scanned` counts skipped rows too."""
        with text.open(encoding="utf-8") as file:
            rest: Iterable[str] = islice(file, self.skip, None)
            if self.escape == "\\":
                rest = (re.sub(r"\\.", "_", line) for line in rest)
            records = _records(rest, self.separator, self.quoted)
            lines = (line for line, values in records if self._is_row(values, as_scanned))
            return self.skip + next(islice(lines, row, None), row + 1)

    def _is_row(self, values: list[str], as_scanned: bool) -> bool:
        if not any(map(str.strip, values)):
            return (self.keep_blank or as_scanned) and len(values) >= len(self.names)
        return as_scanned or _loosely(values) != self.header


def _loosely(values: Sequence[str]) -> str:
    return "".join(values).translate(dict.fromkeys(map(ord, LOOSE)))


def _records(
    lines: Iterable[str], separator: str, quoted: bool = True
) -> Iterator[tuple[int, list[str]]]:
    if len(separator) > 1 or not quoted:
        yield from enumerate((line.rstrip("\n").split(separator) for line in lines), start=1)
        return
    csv.field_size_limit(MAX_LINE)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ")
    yield from ((reader.line_num, record) for record in reader)


def _first_full_line(splits: Sequence[_Split]) -> _Split:
    """The first line that is as wide as most lines are, and no title padded with empty cells."""
    shapes = Counter((mark, len(values)) for _, mark, values in splits)
    shape = max(shapes, key=lambda shape: (shape[1] > 1, shapes[shape], shape[1]))
    lines = [split for split in splits if (split[1], len(split[2])) == shape]
    filled = [sum(map(bool, values)) for _, _, values in lines]
    enough = max(0.7 * max(filled), min(2, max(filled)))
    return next(line for line, count in zip(lines, filled, strict=True) if count >= enough)


def find_layout(
    text: Path, label: str, wanted: Sequence[str], names: Sequence[str], separator: str | None
) -> TextLayout:
    """The header is the first line that names the most `wanted` columns.

    `names` are for a file with no header. `label` is what messages call the file.
    """
    with text.open(encoding="utf-8") as file:
        head = [file.readline(MAX_LINE) for _ in range(HEAD)]
    if MAX_LINE in (sizes := list(map(len, head))):
        raise line_too_long(label, sizes.index(MAX_LINE) + 1)
    if not names:
        _refuse_sparse(head, label)
    marks = [separator] if separator else SEPARATORS
    if len(names) > 1 and not any(mark in line for mark in marks for line in head):
        marks = [separator or " "]
    splits = [split for mark in marks for split in _splits(head, mark)]
    return choose_layout(sorted(splits, key=lambda split: split[0]), label, wanted, names)


def _splits(head: Sequence[str], mark: str) -> list[_Split]:
    """Splits each line by itself, so that a stray quotation mark cannot hide the header.

    Lines that make one row as wide as an earlier one count as the first of them.
    """
    lines = {k: next(_records([line], mark))[1] for k, line in enumerate(head) if line.strip()}
    start, widths = 0, set()
    with suppress(csv.Error):
        for end, values in _records(head, mark):
            if end > start + 1 and len(values) > 1 and len(values) in widths:
                lines = {k: line for k, line in lines.items() if not start < k < end}
                lines[start] = values
            start = end
            widths.add(len(values))
    return [(k, mark, tuple(map(_as_name, values))) for k, values in lines.items()]


def _as_name(value: str) -> str:
    return (re.sub(f"^{MARKED}", r"\1", value) if value.startswith("'") else value).strip()


def _refuse_sparse(head: Sequence[str], label: str) -> None:
    """Refuses lines of a label and its numbered features, which would pass for a header."""
    lines = [line.partition("#")[0].split()[:20] for line in head]
    features = [feature for line in lines for feature in line[1:]]
    if not features or not all(re.fullmatch(r"[-+\d.,]+", line[0]) for line in lines if line):
        return
    for name, form in (("LibSVM", "index:value"), ("libFFM", "field:index:value")):
        pattern = r"(\d+:|qid:)" * form.count(":") + r"[-+\d.eE]+"
        if all(re.fullmatch(pattern, feature) for feature in features):
            raise InputError(
                f"{label} is {name} text: a label, and then features as {form}. It has no "
                "columns. Give the table that it was made from, with a column for each field."
            )


def choose_layout(
    splits: Sequence[_Split], label: str, wanted: Sequence[str], names: Sequence[str]
) -> TextLayout:
    """`splits` are the ways to read each of the first lines that is not blank."""
    if not splits:
        raise InputError(f"{label} is empty.")
    sought = {plain_name(column) for column in (*wanted, *names)}
    sought |= {name.partition(".")[0] for name in sought}  # the object that a field is in

    def named(values: Sequence[str]) -> int:
        return len(sought & {plain_name(value) for value in values})

    number, mark, values = max(splits, key=lambda s: (named(s[2]), -s[0], len(s[2])))
    if not named(values):
        number, mark, values = _first_full_line(splits)
    check_width(label, len(values))
    # Where there may be no header, one value that equals a column's name does not make one.
    if not names or named(values) >= min(2, len(set(map(plain_name, (*wanted, *names))))):
        return TextLayout(mark, number + 1, values, len({s[0] for s in splits if s[0] < number}))
    number, mark, values = min(splits, key=lambda s: (abs(len(s[2]) - len(names)), s[0]))
    if len(values) != len(names):
        raise InputError(
            f"{label} has no header and {len(values)} columns, where {len(names)} are expected: "
            f"{', '.join(names)}. Add a header line that names its columns."
        )
    return TextLayout(mark, 0, tuple(names))
