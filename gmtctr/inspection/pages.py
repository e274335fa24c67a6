"""Guesses which column names the page that a row was shown in, and which holds its slot."""

import numpy as np

from gmtctr.data.codecs.ids import read_training_ids
from gmtctr.data.codecs.numbers import NumberCodec
from gmtctr.data.lookup import compacted
from gmtctr.data.pages import LARGEST_PAGE, over_page, read_pages, varies_in_page
from gmtctr.data.schema import DataSettings
from gmtctr.data.times import SECOND
from gmtctr.errors import InputError
from gmtctr.inspection import roles
from gmtctr.inspection.draft import GuessedConfig
from gmtctr.io.cells import is_empty
from gmtctr.io.table import Table

_REQUESTS = "impression imp request req slate ranking auction pageview serp"  # never features
_PAGES = f"{_REQUESTS} page search srch query qid list feed recommendation"
_SLOTS = "position pos slot"
_LONGEST = 3600 * SECOND  # from the first row of a usual page to its last
_USUAL_SIZE = 1.5, 200  # the least and the most rows that a page has on average


def guess_page(log: Table, draft: GuessedConfig) -> list[str]:
    """Sets `page` if a column's name and values suit it. Returns the other IDs of requests."""
    data, columns = draft.settings(), draft.unused(log.columns)
    ids = [column for column in columns if roles.is_id(column)]
    likely = roles.named(columns, _PAGES) + [c for c in ids if roles.mentions(c, _PAGES)]
    requests = [column for column in ids if roles.mentions(column, _REQUESTS)]
    if "page" in draft.values:
        return requests
    time = roles.times_of(log, data)[1] if data.time else None
    doubts = []
    for column in dict.fromkeys(likely + ids * bool(data.user and data.time)):
        try:
            page = read_pages(log, column, None)
        except InputError:
            continue
        if len(log) < _USUAL_SIZE[0] * (page.max() + 1):
            continue
        # An ID with another name, such as a session's, must give all its rows one time.
        if not (flaw := _flaw(log, page, data, time, _LONGEST if column in likely else 0)):
            size = f"{len(log) / (page.max() + 1):.1f} rows on average"
            draft.guess("page", column, f"Guessed: the request that showed the row, with {size}.")
            return [other for other in requests if other != column]
        if column in requests:
            doubts.append(f"Does '{column}' name the request that showed a row? {flaw}")
    draft.questions += doubts
    return requests


def _flaw(
    log: Table, page: np.ndarray, data: DataSettings, time: np.ndarray | None, longest: int
) -> str | None:
    """Why these groups of rows cannot be pages, and what would mend it."""
    sizes, remedy = np.bincount(page), "If it does, add it as page."
    if data.user:
        user = compacted(read_training_ids(log, data.user, data.anonymous)).indices.to_numpy()
        if varies_in_page(page, user).any():
            return (
                "Some of its values have several users. If it counts each user's requests, join "
                "it to the user's ID in a query, and add the result as page."
            )
    if sizes.max() > LARGEST_PAGE // (1 + (not data.labelled) * data.negatives.per_positive):
        return f"One of its values has {sizes.max():,} rows, which is more than a page may have."
    if sizes.mean() > _USUAL_SIZE[1]:
        return f"Its values have {sizes.mean():,.0f} rows on average, which is many. {remedy}"
    if data.split.column:
        part = compacted(log.text(data.split.column)).indices.to_numpy()
        if varies_in_page(page, part).any():
            return f"Some of its values are in two parts of '{data.split.column}'."
    if time is not None:
        span = over_page(np.maximum, page, time) - over_page(np.minimum, page, time)
        if np.quantile(span[sizes[page] > 1], 0.9) > longest:
            return f"The rows of one value are often more than an hour apart. {remedy}"
    return None


def guess_position(log: Table, draft: GuessedConfig) -> None:
    data, columns = draft.settings(), draft.unused(log.columns)
    if "position" in draft.values or not data.labelled:
        return
    plain = roles.named(columns, _SLOTS)
    likely = [c for c in columns if roles.mentions(c, f"{_SLOTS} rank") and not roles.is_id(c)]
    for column in dict.fromkeys(plain + likely):
        if (slots := _slots(log, column, data)) is None:
            continue
        if _tells_rows_apart(log, data.page, slots) if data.page else column in plain:
            comment = "Guessed: the row's slot. Training accounts for it, and scoring needs none."
            draft.guess("position", column, comment)
            return
        draft.questions.append(
            f"Is '{column}' the slot that the item was shown in? Then it is not known when items "
            "are ranked: move it from context to position."
        )


def _slots(log: Table, column: str, data: DataSettings) -> np.ndarray | None:
    """The column's numbers, if they are small whole ones from 0 up."""
    numbers = NumberCodec.fit(log, column, data.decimal)[1]
    known = np.unique(numbers[~np.isnan(numbers)])
    small = len(known) > 1 and known[0] >= 0 and known[-1] <= LARGEST_PAGE
    return numbers if small and (known % 1 == 0).all() else None


def _tells_rows_apart(log: Table, column: str, slots: np.ndarray) -> bool:
    known = ~np.isnan(slots) & ~is_empty(log.text(column))
    places = read_pages(log, column, None)[known] * (LARGEST_PAGE + 1) + slots[known].astype(int)
    return len(np.unique(places)) >= 0.95 * len(places) > 0
