"""Recognises a log with one line for each view, cart or purchase, and guesses its roles."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from gmtctr.data.labels.events import MOST_KINDS, plain_kinds
from gmtctr.data.schema import DataSettings
from gmtctr.errors import InputError
from gmtctr.inspection import roles
from gmtctr.inspection.draft import GuessedConfig
from gmtctr.inspection.labels import find_label
from gmtctr.inspection.windows import propose_window
from gmtctr.io.cells import by_value, is_empty
from gmtctr.io.names import plain_name
from gmtctr.io.table import Table

# Words for each step of a funnel, in its order. A kind of event belongs to the last that it names.
_STEPS = {
    "view": "view viewed pv pageview impression imp show shown exposure display detail seen",
    "click": "click clicked clk tap select",
    "cart": "cart carts addtocart atc basket bag",
    "buy": "buy bought purchase purchased transaction order orders ordered conversion install",
}
_NO_STEP = "remove removed delete cancel cancelled canceled refund refunded return returned"
_NAMES = "event action behavior behaviour activity interaction"
_LEAST = 30  # events that make a step worth a target of its own
_HELD = 0.95  # the share of positive events that a window should hold


def guess_events(log: Table, draft: GuessedConfig) -> Table | None:
    """If the log is one of events, describes it in `draft` and returns its impressions."""
    values, columns = draft.values, draft.unused(log.columns)
    if "event" not in values and "label" not in values:
        labels = [c for c in find_label(columns)[0] if not _steps(log, c)]
        if not labels or "positive" in values:
            found = _find_column(log, columns, draft)
            draft.guess("event", found, "Guessed from its values: the kind of each line.")
    if not (column := values.get("event")):
        return None
    roles.need(log, values, ("user", "item", "time"), "a log of events")
    if (blank := is_empty(log.text(column))).any():
        reason = f"Guessed: the {blank.sum():,} lines that have no kind of event cannot be used."
        draft.guess("drop", {column: [""]}, reason)
    steps = _steps(log, column)
    taken = _listed(values.get("impression")) + _listed(values.get("positive"))
    for target in values.get("targets") or ():
        own = target.get("positive") or target.get("name") if isinstance(target, dict) else target
        taken += _listed(own)
    steps = {step: kinds for step, kinds in steps.items() if not _among(kinds, taken).any()}
    if "impression" not in values and (first := next(iter(steps), None)) in ("view", "click"):
        draft.guess("impression", steps.pop(first), "Guessed: these lines are the rows to score.")
    steps.pop("view", None)
    if "positive" not in values and steps:
        comment = "Guessed: one of these, by the same user on the same item, makes a row positive."
        kinds = steps.pop("click" if "click" in steps else list(steps)[-1])
        draft.guess("positive", kinds, comment)
        draft.questions.append("Which kinds of event should the model predict? See positive.")
    if not (values.get("impression") and values.get("positive")):
        counts = pc.value_counts(log.text(column)).to_pylist()[:MOST_KINDS]
        raise InputError(
            f"{log.label}: which values of '{column}' are impressions, and which make one "
            "positive? Add 'impression=[VALUE]' and 'positive=[VALUE]', from: "
            + ", ".join(f"{kind['values']} ({kind['counts']:,} lines)" for kind in counts)
            + "."
        )
    shown = _lines(log, column, _listed(values["impression"]))
    _guess_windows(log, draft, shown, steps)
    return log.take(shown) if shown.any() else log


def _listed(given: Any) -> list[str]:
    return [str(kind) for kind in (given if isinstance(given, list | tuple) else [given]) if kind]


def _among(words: list[str], kinds: list[str]) -> np.ndarray:
    return np.isin(plain_kinds(words), plain_kinds(kinds))


def _lines(log: Table, column: str, kinds: list[str]) -> np.ndarray:
    """A mask of the lines that are of these kinds."""
    return by_value(lambda words: _among(words.to_pylist(), kinds), log.text(column))


def _find_column(log: Table, columns: list[str], draft: GuessedConfig) -> str | None:
    """A column whose values name two steps of a funnel; or else one that is named for events."""
    columns = sorted(columns, key=lambda column: not roles.mentions(column, _NAMES))
    for column in columns:
        steps = _steps(log, column)
        if len(steps) > 1 and next(iter(steps)) in ("view", "click"):
            return column
    named = [c for c in columns if roles.mentions(c, _NAMES) and not roles.is_id(c)]
    few = (column for column in named if 1 < roles.distinct(log, column) <= MOST_KINDS)
    complete = all(draft.values.get(key) for key in ("user", "item", "time"))
    return next(few, None) if complete and not find_label(columns)[1] else None


def _steps(log: Table, column: str) -> dict[str, list[str]]:
    """The column's values, by the step of a funnel that each names."""
    kinds = pc.unique(log.text(column))
    steps: dict[str, list[str]] = {step: [] for step in _STEPS}
    for kind in sorted(kinds.to_pylist()) if len(kinds) <= MOST_KINDS else ():
        spelt = f"{kind} {kind.lower().removesuffix('s')}"
        named = [step for step, words in _STEPS.items() if roles.mentions(spelt, words)]
        looks_at_cart = named == ["view", "cart"]
        if named and not looks_at_cart and not roles.mentions(kind, _NO_STEP):
            steps[named[-1]].append(kind)
    return {step: kinds for step, kinds in steps.items() if kinds}


def _guess_windows(
    log: Table, draft: GuessedConfig, shown: np.ndarray, further: dict[str, list[str]]
) -> None:
    data = draft.settings()
    time = roles.times_of(log, data)[1]
    lines = _pairs(log, data).assign(time=time).sort_values("time", kind="stable")
    impressions = lines[shown[lines.index]].assign(shown=lambda rows: rows.time)

    def delays(kinds: list[str]) -> np.ndarray:
        """From the latest impression of its pair to each of these events."""
        events = lines[_lines(log, str(data.event), kinds)[lines.index]]
        met = pd.merge_asof(events, impressions, on="time", by=["user", "item"])
        return (met.time - met.shown).dropna().to_numpy()

    if "window" not in draft.values:
        found = delays(list(data.positive))
        window, held = propose_window(found, time, _HELD) if len(found) else ("1d", "none came")
        comment = f"Guessed: of the positive events, {held} after the item was last shown."
        draft.guess("window", window, comment)
        draft.questions.append("For how long after an impression does an event count? See window.")
    targets, notes = [], []
    for step, kinds in further.items():
        if len(found := delays(kinds)) >= _LEAST:
            window, held = propose_window(found, time, _HELD)
            name = plain_name(kinds[0]) if len(kinds) == 1 else step
            targets.append({"name": name, "positive": kinds, "window": window})
            notes.append(f" Of {name}, {held}.")
    draft.guess("targets", targets, f"Guessed: further steps to predict.{''.join(notes)}")


def _pairs(log: Table, data: DataSettings) -> pd.DataFrame:
    """Each line's user and item, as numbers."""
    codes = {role: log.text(c).dictionary_encode().indices for role, c in data.roots.items()}
    return pd.DataFrame({role: numbers.to_numpy() for role, numbers in codes.items()})
