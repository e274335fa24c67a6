"""Mistakes that show only once every file is read. Each check stops, or returns notes."""

import numpy as np
import pyarrow as pa

from gmtctr.data.building.examples import Examples
from gmtctr.data.content.reduction import Reduction
from gmtctr.data.dataset import NOBODY, PARTS, TRAIN, Dataset
from gmtctr.data.fields import Field
from gmtctr.data.lookup import positions_in
from gmtctr.data.schema import KIND_KEYS, DataSettings
from gmtctr.data.times import EARLIEST
from gmtctr.errors import InputError, suggest
from gmtctr.io.names import plain_name
from gmtctr.io.table import Table

_OVERLAP = 0.01  # the share of training and of held-out rows that may be out of order


def check_parts(examples: Examples, data: DataSettings, files: str) -> list[str]:
    part, time = examples.part, examples.as_of
    for number, name in enumerate(PARTS if data.split.hold_out else ()):
        if not (part == number).any():
            raise InputError(
                f"{files}: the split leaves no {name} rows among {len(part):,}. Give more "
                "rows or another data.split; rows that share a time stay in one part."
            )
    train = part == TRAIN
    if len(classes := [n for n in (0, 1) if (examples.label == n).any(where=train)]) == 1:
        remedy = "For a log of positives only, leave data.label out, and negatives are sampled."
        if data.threshold is not None or not classes[0]:
            remedy = "Check data.label and data.threshold."
        if data.event:
            remedy = "Check data.impression, data.positive and data.window."
        elif data.window and not classes[0]:
            remedy = "Check data.label and data.window."
        name = data.target_names[0]
        raise InputError(f"{files}: '{name}' is {classes[0]} in every training row. {remedy}")
    last, held_out = time.max(where=train, initial=EARLIEST), part > TRAIN
    if not (data.timed and (early := np.count_nonzero(held_out & (time <= last)))):
        return []
    fault = f"{early:,} held-out rows are no later than training rows, as no live request would be"
    # Whoever names a column of parts has chosen them. Files may overlap without anyone's knowing.
    if data.audit and data.split.valid and not data.is_known("split"):
        start = np.quantile(time[held_out], _OVERLAP, method="lower")
        if np.count_nonzero(train & (time > start)) > _OVERLAP * train.sum():
            raise InputError(
                f"{fault}. Give all the files as data.path, to split them by time. To keep these "
                "parts, add split to data.known."
            )
    return [f"The split is as you gave it: {fault}."]


def check_weights(weight: np.ndarray, part: np.ndarray, data: DataSettings) -> None:
    for number, name in enumerate(PARTS):
        if (rows := part == number).any() and not weight.any(where=rows):
            raise InputError(f"'{data.weight}' is 0 in every {name} row. Check data.weight.")


def check_duplicates(log: Table) -> list[str]:
    count = int((~log.first_of_duplicates()).sum())
    remedy = "If they were logged twice, add data.drop_duplicates=true."
    return [f"{count:,} rows repeat an earlier row in every column. {remedy}"] if count else []


def check_listed(role: str, logged: pa.Array, listed: pa.Array) -> list[str]:
    """Whether the table of users or of items covers the distinct IDs of the log."""
    logged = logged.sort()
    logged = logged[1:] if logged[NOBODY].as_py() == "" else logged
    absent = logged.filter(positions_in(logged, listed) < 0)
    if not len(absent):
        return []
    if len(absent) == len(logged):
        raise InputError(
            f"No {role} of the log, such as '{absent[0]}', is in data.{role}s, which has IDs such "
            f"as '{listed[0]}'. IDs are compared as text: spell them alike."
        )
    return [
        f"{len(absent):,} of {len(logged):,} {role}s are not in data.{role}s and have no features."
    ]


def check_relations(dataset: Dataset) -> list[str]:
    """Whether each relation table meets the log. A misspelt type or ID would cut it off."""
    roles = dataset.settings.roots
    reached = {name: np.zeros(len(nodes), bool) for name, nodes in dataset.entities.items()}
    for role in roles:
        reached[role][getattr(dataset.log, role)] = True
    apart = list(dataset.relations)
    for _ in dataset.relations:
        for edges in list(apart):
            source, target = (reached[name] for name in edges.types)
            if source[edges.source].any() or target[edges.target].any():
                source[edges.source] = target[edges.target] = True
                apart = [other for other in apart if other is not edges]
    return [
        f"data.relations.{edges.name} ({' to '.join(edges.types)}) meets no user or item of the "
        "log, so it has no effect. Check its types and IDs."
        for edges in apart
        if edges.name in dataset.settings.relations
    ]


def check_fields(dataset: Dataset) -> list[str]:
    data = dataset.settings
    if not dataset.fields:
        raise InputError(
            "There is nothing to learn from: give data.user, data.item or data.context."
        )
    owners = [dataset.context, dataset.outcomes, *(e.encoders for e in dataset.entities.values())]
    fields = [field for owner in owners for field in owner.fields]
    names = {plain_name(field.name): field.name for field in fields}
    for key in KIND_KEYS:
        for column in getattr(data, key):
            if plain_name(column) not in names:
                raise InputError(
                    f"data.{key}: '{column}' is not a context, outcome or entity column. "
                    + suggest(column, names.values())
                )
    return _guesses(fields, data) + [
        _content_note(field, fitted, data)
        for owner in owners
        for field, fitted in zip(owner.fields, owner.fitted, strict=True)
        if field.kind == "vector"
    ]


def _content_note(field: Field, fitted: pa.Table, data: DataSettings) -> str:
    if not Reduction.from_table(fitted).axes.any():
        return (
            f"Warning: '{field.name}' is empty or the same in all training rows, so it is unread."
        )
    read = f"a vector of {len(fitted):,}"
    if field.is_text:
        read = f"text, by {data.text_model or 'its words and n-grams'}"
    return f"Read '{field.name}' as {read}. Models get {field.size} principal components."


def _guesses(fields: list[Field], data: DataSettings) -> list[str]:
    """Codes, and lists such as 12,40, can pass for numbers, so the user hears of each guess."""
    numeric = [f.name for f in fields if f.kind == "numeric" and not data.declared_kind(f.name)]
    note = f"Read as numbers: {', '.join(numeric)}. Name any that are codes in data.categorical."
    return [note] if numeric else []
