"""Guesses at what the columns of a table are for, from their names and values."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gmtctr.data.codecs.time_spellings import rough_numbers
from gmtctr.data.codecs.times import TimeCodec, fit_times
from gmtctr.data.lookup import positions_in
from gmtctr.data.schema import ITEM, USER, DataSettings
from gmtctr.data.times import SECOND
from gmtctr.errors import InputError
from gmtctr.io.cells import is_empty, is_in, matches
from gmtctr.io.names import plain_name, words
from gmtctr.io.table import Table

# Words of column names, the likeliest first.
ROOTS = {
    USER: "user uid customer visitor member viewer reader listener player client account cookie",
    ITEM: "item iid product sku video movie article news song track artist book listing offer "
    "post content creative ad doc document job film episode recipe",
}
CLICKS = (
    "click clicked clk clicks label target y response converted conversion purchased purchase "
    "bought buy"
)
GRADES = "rating stars watch watched play dwell"
AFTER_CLICK = (
    f"{CLICKS} {GRADES} rated like liked dislike follow followed comment share shared forward hate "
    "played stay view viewed enter skip skipped complete completed completion finish finished "
    "order ordered cart carted installed revenue spent saved favorite favourite bounce engagement"
)
TALLIES = "ctr cvr click clicks impressions views plays likes sales purchases popularity cnt avg"
SCORES = "score pctr prediction predicted pred"
CODES = "type category class cluster segment onehot zipcode postcode region city country"
LISTS = "tag tags genre genres categories keywords topics interests"
CREATION = "created creation published upload uploaded registered signup joined opened release"
VALIDITY = "from snapshot asof effective"
BY_NAME = "Guessed from its name."
TIMES = "time timestamp ts datetime date dt day at when"
_FILLERS = "id is has was token float key no hash uuid"
_ANONYMOUS = ("guest", "anonymous", "anon", "unknown", "null", "none", "n/a", "(not set)", "-1")
_YEAR_2100 = 4_102_444_800 * SECOND
_RECENT, _FEW = (0.8e9, 2.1e9), 20  # 1995 to 2036, in seconds; and rows that show no pattern
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = (
    rf"^(\d{{1,4}}([-/.]\d+){{2}}|(\w+, )?(\d\d?[ -]{_MONTH}|{_MONTH} \d\d?,?)[ -]\d{{4}})($|[ T,])"
)
_DIGITS_OF_DATE = r"^20[0-3]\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(\d\d){0,3}$"
_DEVICES = "anonymous anon pseudo device browser distinct guest"
_OF_ENTITIES = "published upload uploaded registered signup joined release birth"


def mentions(column: str, vocabulary: str) -> bool:
    return not set(words(column)).isdisjoint(vocabulary.split())


def is_named_like_outcome(column: str, also: str = "") -> bool:
    """Whether its name suggests something that follows this row's label, and no earlier row's."""
    earlier = mentions(column, "prev previous prior last past earlier yesterday lag")
    return mentions(column, f"{AFTER_CLICK} {also}") and not earlier


def is_id(column: str) -> bool:
    return mentions(column, "id uuid")


def named(columns: Iterable[str], vocabulary: str) -> list[str]:
    """The columns whose name is one of these words, give or take `is` and `id`."""
    cores = {c: [word for word in words(c) if word not in _FILLERS.split()] for c in columns}
    return [c for word in vocabulary.split() for c, core in cores.items() if core == [word]]


def find_root(columns: Sequence[str], role: str) -> str | None:
    loosely = [c for word in ROOTS[role].split() for c in columns if words(c)[-2:] == [word, "id"]]
    loosely += [c for c in columns if named([c.rpartition(".")[2]], ROOTS[role])]  # in an object
    return next(iter(named(columns, ROOTS[role]) + loosely), None)


def find_filled_user(log: Table, columns: Sequence[str]) -> str | None:
    """A device's or a cookie's ID, if the column that is named for the user is often empty."""
    ids = [c for c in columns if mentions(c, f"{ROOTS[USER]} {_DEVICES}") and is_id(c)]
    ids += named(columns, f"{ROOTS[USER]} cookie")
    if not (user := find_root(columns, USER)) or is_empty(log.text(user)).mean() < 0.1:
        return None
    filled = (c for c in ids if is_empty(log.text(c)).mean() < 0.01)
    filled = (c for c in filled if max(distinct(log, user), _FEW) < distinct(log, c) < len(log))
    return next(filled, None)


def need(log: Table, values: Mapping[str, Any], keys: Sequence[str], reason: str) -> None:
    """Asks for those of the settings `keys` that are neither given nor guessed."""
    if missing := [key for key in keys if not values.get(key)]:
        raise InputError(
            f"{log.label}: {reason} needs each row's {' and '.join(missing)}. Add "
            f"{' '.join(f'{key}=COLUMN' for key in missing)}, from: {', '.join(log.columns[:30])}."
        )


def distinct(table: Table, column: str) -> int:
    return len(pc.unique(table.text(column)))


def times_of(log: Table, data: DataSettings) -> tuple[TimeCodec, np.ndarray]:
    assert data.time
    return fit_times(log, data.time, data.time_format, zone=data.zone)


def time_columns(table: Table, time_format: str | None = None) -> list[str]:
    """The columns that hold moments. A number needs a name like one, or a size like one."""
    found = []
    for column in table.columns:
        text = table.text(column)
        head = table.take(np.flatnonzero(~is_empty(text))[:200])
        dated = matches(head.text(column), _DATE if is_id(column) else f"{_DATE}|{_DIGITS_OF_DATE}")
        if (len(head) and dated.all()) or (
            len(head) > _FEW and not is_id(column) and _are_epochs(head.text(column))
        ):
            found.append(column)
        elif len(head) and mentions(column, f"{TIMES} {CREATION} {VALIDITY}"):
            try:
                clock = fit_times(head, column, time_format)[0]
            except InputError:
                if named([column], TIMES) and matches(head.text(column), r"^\d{6,}$").all():
                    found.append(column)  # reading it as the time will ask for its format
                continue
            if clock.spelling == "spreadsheet" and mentions(column, AFTER_CLICK):
                continue
            if named([column], TIMES) if clock.is_ticks else 0 < clock.latest < _YEAR_2100:
                found.append(column)
    return found


def _are_epochs(text: pa.Array) -> bool:
    """Whether all are seconds, or finer units, from 1970 to a moment of recent decades."""
    numbers = rough_numbers(text)
    seconds = numbers / 1000.0 ** np.searchsorted([1e11, 1e14, 1e17], numbers[0])
    return bool(((_RECENT[0] < seconds) & (seconds < _RECENT[1])).all())


def describes(table: Table, column: str, key: str) -> bool:
    """Whether the IDs in `key` recur, and each has one value in `column`."""
    ids, text = table.text(key), table.text(column)
    first = positions_in(ids, ids)
    recur = 2 * np.count_nonzero(first == np.arange(len(ids))) <= len(ids) - _FEW
    return bool(recur and text.equals(text.take(first)))


def find_time(table: Table, times: Sequence[str], roots: Mapping[str, str]) -> str | None:
    """The finest of the `times` that could be the impression's own; of several, the earliest."""
    able = [c for c in times if not mentions(c, _OF_ENTITIES)]
    able = [c for c in able if plain_name(c) not in map(plain_name, roots.values())]
    able = [
        c
        for c in able
        if named([c], TIMES) or not any(describes(table, c, k) for k in roots.values())
    ]
    able = [c for c in able if is_empty(table.text(c)).mean() < 0.1]

    def fitness(column: str) -> tuple[bool, bool]:
        late = mentions(column, "click clicked end updated loaded")
        return not late, bool(named([column], "time timestamp ts"))

    def lateness(column: str) -> float:
        try:
            return float(fit_times(table, column)[1].mean())
        except InputError:
            return np.inf

    counts = {c: distinct(table, c) for c in able if fitness(c) == max(map(fitness, able))}
    fine = [
        c
        for c in sorted(counts, key=lambda c: -counts[c])
        if counts[c] >= 0.9 * max(counts.values())
    ]
    return min(fine, key=lateness) if len(fine) > 1 else next(iter(fine), None)


def find_anonymous(table: Table, columns: Iterable[str]) -> list[str]:
    found = [pc.unique(table.text(column)) for column in columns]
    return sorted(
        {raw for ids in found for raw in ids.filter(is_in(pc.utf8_lower(ids), _ANONYMOUS)).tolist()}
    )


def even_threshold(numbers: np.ndarray) -> float:
    """The value from which up lie nearest to half of `numbers`."""
    values, counts = np.unique(numbers[np.isfinite(numbers)], return_counts=True)
    below = np.cumsum(counts)[:-1] / counts.sum()
    return float(values[1 + np.argmin(abs(below - 0.5))] if len(below) else 1)
