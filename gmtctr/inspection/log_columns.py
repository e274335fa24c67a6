"""Drafts the description of a log from its columns."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pyarrow.compute as pc

from gmtctr.data.codecs.fields import fit_field, is_vector
from gmtctr.data.schema import ITEM, KIND_KEYS, USER, DataSettings, EntityTable
from gmtctr.data.splits import PART_NAMES
from gmtctr.errors import InputError
from gmtctr.inspection import roles
from gmtctr.inspection.content import holds_text, looks_like_vectors, without_vectors
from gmtctr.inspection.draft import GuessedConfig
from gmtctr.inspection.events import guess_events
from gmtctr.inspection.labels import guess_label, guess_label_times
from gmtctr.inspection.pages import guess_page, guess_position
from gmtctr.inspection.shapes import guess_query
from gmtctr.io.cells import holds, is_in
from gmtctr.io.finding import find_files
from gmtctr.io.names import plain_name, type_suffix, words
from gmtctr.io.query import read_queried
from gmtctr.io.reader import Reader, folder_columns
from gmtctr.io.settings import FileSettings
from gmtctr.io.table import Table

_SINGLE_COLUMNS = (USER, ITEM, "time", "label", "page", "position", "event", "label_time")
AS_TEXT = "as text"


def read_whole(reader: Reader, settings: FileSettings, wanted: list[str], key: str) -> Table:
    """A file whose columns are not known yet. `key` is its section of settings, as in `items.`."""
    files = find_files(settings.path)
    folders = [] if settings.query else folder_columns(files)
    section = f"data.{key}".rstrip(".")
    table = read_queried(reader, [files], settings, [*wanted, *folders], section)[0]
    numbers = [name for name in table.columns if name.lstrip("-").replace(".", "").isdigit()]
    headless = len(numbers) >= len(table.columns) / 3 or table.columns[0] in numbers
    if headless and not (settings.columns or settings.query or wanted):
        raise InputError(
            f"{table.label} seems to have no header: it starts with "
            f"{', '.join(table.columns[:6])}. Name its columns, as in "
            f"'{key}columns=[NAME,NAME,...]'."
        )
    if not len(table):
        raise InputError(f"{table.label} has no rows.")
    return table


def profile_log(reader: Reader, draft: GuessedConfig) -> Table:
    """Adds the log's columns to `draft`, and returns the log."""
    values = draft.values
    wanted = [values[key] for key in _SINGLE_COLUMNS if values.get(key)]

    def read(columns: list[str]) -> Table:
        file = {key: values[key] for key in FileSettings.model_fields if key in values}
        return read_whole(reader, FileSettings.parse(file, "data"), columns, "")

    whole, had_query = read(outer := [c for c in wanted if "." not in c]), "query" in values
    if not had_query:
        guess_query(without_vectors(whole), wanted, draft)
    if outer != wanted or had_query != ("query" in values):
        whole = read(wanted)
    log = without_vectors(whole)
    if filled := roles.find_filled_user(log, draft.unused(log.columns)):
        draft.guess(USER, filled, "Guessed: this ID is filled even before a login.")
    for role in (USER, ITEM):
        draft.guess(role, roles.find_root(draft.unused(log.columns), role), roles.BY_NAME)
        if role not in values and values.get(f"{role}s"):
            column = _shared_column(reader, log, draft, f"{role}s")
            draft.guess(role, column, f"Guessed: the table of {role}s has this column too.")
        if role not in values:
            draft.questions.append(
                f"Which column holds the {role}'s ID? Add {role}: COLUMN. Until then, only "
                "tabular models such as model=deepfm can train."
            )
    times = roles.time_columns(log, values.get("time_format"))
    roots = {role: values[role] for role in (USER, ITEM) if values.get(role)}
    draft.guess("time", roles.find_time(log, times, roots), "Guessed: when the item was shown.")
    if "time" not in values:
        draft.questions.append(
            "Which column says when the item was shown? Add time: COLUMN. Until then, rows are "
            "split at random, and figures will be better than a live system's."
        )
    if (impressions := guess_events(log, draft)) is None:
        guess_label(log, draft)
    hidden = _rows(log, draft)
    shown = log if impressions is None else impressions
    requests = guess_page(shown, draft)
    guess_position(shown, draft)
    late = guess_label_times(shown, draft, times)
    _keep(shown, draft, requests)
    hidden |= dict.fromkeys(requests, "as IDs of requests") | dict.fromkeys(late, "as known later")
    _columns(replace(shown, slots=whole.slots), draft, hidden | dict.fromkeys(times, "as times"))
    return log


def _shared_column(reader: Reader, log: Table, draft: GuessedConfig, key: str) -> str | None:
    """The column of the log that the table under `key` has too, if there is just one."""
    table = read_whole(reader, EntityTable.parse(draft.values[key], f"data.{key}"), [], f"{key}.")
    shared = [column for column in draft.unused(log.columns) if column in table]
    return shared[0] if len(shared) == 1 else None


def _rows(log: Table, draft: GuessedConfig) -> dict[str, str]:
    """Returns the reason for each column that must stay out of sight."""
    data, hidden = draft.settings(), {}
    anonymous = roles.find_anonymous(log, data.roots.values())
    draft.guess("anonymous", anonymous, "Guessed: IDs that stand for nobody in particular.")
    for column in draft.unused(log.columns):
        if roles.distinct(log, column) != 3:
            continue
        parts = [is_in(pc.utf8_lower(log.text(column)), names) for names in PART_NAMES.values()]
        if not (all(map(np.any, parts)) and np.any(parts, axis=0).all()):
            continue
        times = [roles.times_of(log, data)[1][rows] for rows in parts] if data.timed else []
        if "split" in draft.values or all(a.max() <= b.min() for a, b in pairwise(times)):
            draft.guess("split", {"column": column}, "Guessed: this column names each row's part.")
        else:
            hidden[column] = "as its parts do not follow the time, by which the log is split"
    # Where times are coarse, one user may well be shown one item twice at the same time.
    exact = data.time and roles.distinct(log, data.time) > len(log) / 100
    if exact and len(data.roots) == 2 and (repeats := int((~log.first_of_duplicates()).sum())):
        reason = f"Guessed: the {repeats:,} rows that repeat one in every column were logged twice."
        draft.guess("drop_duplicates", True, reason)
    return hidden


def _keep(log: Table, draft: GuessedConfig, requests: list[str]) -> None:
    if "keep" in draft.values:
        return
    if requests:
        draft.comment("keep", f"Guessed to name a request, so not read: {', '.join(requests)}.")
    scores = [c for c in draft.unused(log.columns) if roles.mentions(c, roles.SCORES)]
    if scores:
        draft.comment(
            "keep",
            f"Guessed to be another model's scores, so not read: {', '.join(scores)}. Name one as "
            "baseline_score instead, and reports compare with it; or as context, if each request "
            "will have it.",
        )
    if requests or scores:
        draft.values["keep"] = list(dict.fromkeys(requests + scores))


def _columns(log: Table, draft: GuessedConfig, hidden: Mapping[str, str]) -> None:
    """`hidden` gives the reason for each column that must be neither context nor an outcome."""
    signs = "" if draft.settings().labelled else "weight count"
    unused = draft.unused(log.columns)
    after = {c for c in unused if roles.is_named_like_outcome(c, signs) and not roles.is_id(c)}
    after = {column for column in after if not draft.settings().is_known(column)}
    # A column that no guess could use is not read, so that nothing in it can stop `init`.
    open_to = [c for c in unused if ("outcomes" if c in after else "context") not in draft.values]
    given = draft.settings()
    columns, reasons = usable_columns(log, open_to, hidden, draft)
    data = draft.settings()
    for column in [c for c in columns if c in after]:  # no outcome is text or a vector
        if given.declared_kind(column) == "vector":
            after.remove(column)
        elif is_vector(log, column, data):
            columns.remove(column)
            reasons[column] = "as vectors that may be known only after the click"
    for column in (column for column, reason in reasons.items() if reason == AS_TEXT):
        draft.questions.append(
            f"Is the text in '{column}' known before the click, as a query or a title is? If so, "
            "add it to context and to text. It is left out, since a review is written afterwards."
        )
    known = [column for column in columns if column not in after]
    draft.guess("context", known, "Guessed to be known before the click.")
    draft.left_out("context", reasons)
    graded = [data.label] if data.threshold is not None else []
    comment = "Guessed to be known only after the click, so only later rows read them."
    draft.guess("outcomes", graded + [column for column in columns if column in after], comment)


def usable_columns(
    table: Table, columns: list[str], barred: Mapping[str, str], draft: GuessedConfig
) -> tuple[list[str], dict[str, str]]:
    """The `columns` that a model can use, and the reason for each other one."""
    draft.seen.update(map(plain_name, table.columns))
    given, marks, reasons = draft.settings(), dict[str, str](), {}
    declared = {plain_name(column) for key in KIND_KEYS for column in getattr(given, key)}
    for column in columns:
        if reason := barred.get(column):
            reasons[column] = reason
        elif plain_name(column) not in declared:  # or else the user wants it read
            mark = _list_mark(table, column, given)
            marks |= {column: mark} if mark else {}
            data = given.model_copy(update={"lists": {column: mark}}) if mark else given
            if not mark and looks_like_vectors(table, column):
                data = given.model_copy(update={"vectors": (column,)})
            try:
                reason = _flaw(table, column, data)
            except InputError as error:
                reason = "as unreadable"
                question = f"Is '{column}' needed? It is left out. {error} Then run init again."
                draft.questions.append(question)
            reasons |= {column: reason} if reason else {}
            if data.vectors != given.vectors and not reason:
                draft.name_vectors([column])
    if marks:
        draft.values["lists"] = (draft.values.get("lists") or {}) | marks
    return [column for column in columns if column not in reasons], reasons


def _list_mark(table: Table, column: str, data: DataSettings) -> str | None:
    """What separates the values of a column that is named like a list, if that needs saying."""
    if not roles.mentions(column, roles.LISTS):
        return None
    with suppress(InputError):
        if fit_field(table, column, data).kind == "list":
            return None
    text = table.text(column)
    return next((mark for mark in ";," if holds(pc.match_substring(text, mark)).any()), None)


def _flaw(table: Table, column: str, data: DataSettings) -> str | None:
    if is_vector(table, column, data):
        fit_field(table, column, data).decode(table, column)  # which refuses a faulty one
        return None
    if holds_text(table, column):
        return AS_TEXT
    count = roles.distinct(table, column)
    if count == 1:
        return "as constant"
    if words(column)[:1] in (["unnamed"], ["index"]) and count == len(table):
        return "as row numbers"
    codec = fit_field(table, column, data)
    if type_suffix(column) == ":token":  # its header declares it a category
        return None
    total = len(table)
    if codec.kind == "list":
        values = codec.decode(table, column).flatten()
        count, total = len(pc.unique(values)), len(values)
    if codec.kind != "numeric" and count > max(0.9 * total, 20):
        return "as hardly any value recurs"
    return None
