"""Drafts the description of a log from its columns."""

from contextlib import suppress

import numpy as np
import pyarrow.compute as pc

from gmtctr.data.codecs.fields import fit_field
from gmtctr.data.codecs.labels import LabelCodec
from gmtctr.data.codecs.numbers import NumberCodec, finite
from gmtctr.data.schema import ITEM, USER, DataSettings
from gmtctr.data.splits import PART_NAMES
from gmtctr.errors import InputError
from gmtctr.inspection import roles
from gmtctr.inspection.draft import Draft
from gmtctr.io.cells import holds, is_in
from gmtctr.io.names import plain_name, words
from gmtctr.io.reader import Reader, find_files, folder_columns
from gmtctr.io.settings import FileSettings
from gmtctr.io.table import Table

_GUESSED = "Guessed from its name."


def read_whole(reader: Reader, settings: FileSettings, wanted: list[str], key: str) -> Table:
    """A file whose columns are not known yet. `key` is the setting that would name them."""
    files = find_files(settings.path)
    table = reader.read(files, settings, [*wanted, *folder_columns(files)])
    if not len(table):
        raise InputError(f"{table.label} has no rows.")
    numbers = [name for name in table.columns if name.lstrip("-").replace(".", "").isdigit()]
    headless = len(numbers) >= len(table.columns) / 3 or table.columns[0] in numbers
    if headless and not settings.columns and not wanted:
        raise InputError(
            f"{table.label} seems to have no header: it starts with "
            f"{', '.join(table.columns[:6])}. Name its columns, as in '{key}=[NAME,NAME,...]'."
        )
    return table


def profile_log(reader: Reader, draft: Draft) -> Table:
    """Adds the log's columns to `draft`, and returns the log."""
    values = draft.values
    wanted = [values[key] for key in (USER, ITEM, "time", "label") if values.get(key)]
    file = {key: values[key] for key in FileSettings.model_fields if key in values}
    log = read_whole(reader, FileSettings.parse(file, "data"), wanted, "columns")
    for role in (USER, ITEM):
        draft.guess(role, roles.find_root(_unused(log, draft), role), _GUESSED)
        if role not in values:
            draft.questions.append(
                f"Which column holds the {role}'s ID? Add {role}: COLUMN. Until then, only "
                "tabular models such as model=deepfm can train."
            )
    times = roles.time_columns(log, values.get("time_format"))
    draft.guess("time", roles.find_time(log, times), "Guessed: when the item was shown.")
    if "time" not in values:
        draft.questions.append(
            "Which column says when the item was shown? Add time: COLUMN. Until then, rows are "
            "split at random, and figures will be better than a live system's."
        )
    _label(log, draft)
    _rows(log, draft)
    _columns(log, draft, times)
    return log


def _unused(log: Table, draft: Draft) -> list[str]:
    values = draft.values
    used = [values.get(key) for key in (USER, ITEM, "time", "label")]
    for key in ("context", "outcomes", "keep", "baseline_score"):
        given = values.get(key) or []
        used += [given] if isinstance(given, str) else given
    used.append((values.get("split") or {}).get("column"))
    taken = {plain_name(str(column)) for column in used if column}
    return [column for column in log.columns if plain_name(column) not in taken]


def _label(log: Table, draft: Draft) -> None:
    columns = _unused(log, draft)
    graded = [c for c in columns if roles.mentions(c, roles.GRADES) and not roles.is_id(c)]
    found = roles.named(columns, roles.CLICKS) + roles.named(columns, roles.GRADES) + graded
    draft.guess("label", next(iter(found), None), _GUESSED)
    if "label" not in draft.values:
        raise InputError(
            f"{log.label}: which column says whether the item was clicked? Add label=COLUMN, one "
            f"of: {', '.join(columns[:30])}. If every row is a click, add label=null."
        )
    data = draft.settings()
    if not data.label or data.threshold is not None:
        return
    with suppress(InputError):
        LabelCodec.fit(log, data.label, None, data.decimal).decode(log, data.label)
        return
    with suppress(InputError):  # a label of words is refused later, with its remedy
        numbers = finite(log, data.label, NumberCodec.fit(log, data.label, data.decimal)[1])
        if not np.isin(numbers[np.isfinite(numbers)], (0, 1)).all():
            threshold = roles.even_threshold(numbers)
            share = f"{(numbers >= threshold).mean():.0%} of rows"
            even = f"Guessed, as the most even split: from here up is a click, which is {share}."
            draft.guess("threshold", int(threshold) if threshold % 1 == 0 else threshold, even)
            draft.questions.append(
                f"From what '{data.label}' up is a row a success? See threshold."
            )


def _rows(log: Table, draft: Draft) -> None:
    data = draft.settings()
    anonymous = roles.find_anonymous(log, data.roots.values())
    draft.guess("anonymous", anonymous, "Guessed: IDs that stand for nobody in particular.")
    names = [name for part in PART_NAMES.values() for name in part]
    for column in _unused(log, draft):
        if is_in(pc.utf8_lower(log.text(column)), names).all() and roles.distinct(log, column) == 3:
            draft.guess("split", {"column": column}, "Guessed: this column names each row's part.")
    # Where times are coarse, one user may well be shown one item twice at the same time.
    exact = data.time and roles.distinct(log, data.time) > len(log) / 100
    if exact and len(data.roots) == 2 and (repeats := int((~log.first_of_duplicates()).sum())):
        reason = f"Guessed: the {repeats:,} rows that repeat one in every column were logged twice."
        draft.guess("drop_duplicates", True, reason)


def _columns(log: Table, draft: Draft, times: list[str]) -> None:
    scores = [c for c in _unused(log, draft) if roles.mentions(c, roles.SCORES)]
    comment = "Guessed to be another model's scores: not read. Name one as baseline_score instead, "
    draft.guess("keep", scores, f"{comment}and reports compare with it.")
    columns, reasons = usable_columns(log, _unused(log, draft), times, draft)
    signs = roles.AFTER_CLICK + ("" if draft.values["label"] else " weight count")
    after = [c for c in columns if roles.mentions(c, signs) and not roles.is_id(c)]
    known = [column for column in columns if column not in after]
    draft.guess("context", known, "Guessed to be known before the click.")
    draft.left_out("context", reasons)
    data = draft.settings()
    graded = [data.label] if data.threshold is not None else []
    comment = "Guessed to be known only after the click, so only later rows read them."
    draft.guess("outcomes", graded + after, comment)


def usable_columns(
    table: Table, columns: list[str], times: list[str], draft: Draft
) -> tuple[list[str], dict[str, str]]:
    """The `columns` that a model can use, and the reason for each other one."""
    reasons = {}
    for column in columns:
        _find_list(table, column, draft)
        if reason := "as times" if column in times else _flaw(table, column, draft.settings()):
            reasons[column] = reason
    return [column for column in columns if column not in reasons], reasons


def _find_list(table: Table, column: str, draft: Draft) -> None:
    if roles.mentions(column, roles.LISTS) and not draft.settings().declared_kind(column):
        text = table.text(column)
        mark = next((m for m in "|;," if holds(pc.match_substring(text, m)).any()), "|")
        if mark != "|":
            draft.values["lists"] = draft.values.get("lists", {}) | {column: mark}


def _flaw(table: Table, column: str, data: DataSettings) -> str | None:
    count = roles.distinct(table, column)
    if count == 1:
        return "as constant"
    if words(column)[:1] in (["unnamed"], ["index"]) and count == len(table):
        return "as row numbers"
    codec = fit_field(table, column, data)
    total = len(table)
    if codec.kind == "list":
        values = codec.decode(table, column).flatten()
        count, total = len(pc.unique(values)), len(values)
    if codec.kind != "numeric" and count > max(0.9 * total, 20):
        return "as hardly any value recurs"
    return None
