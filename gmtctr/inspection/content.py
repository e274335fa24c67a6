"""Recognises columns of vectors and of free text."""

import shlex
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gmtctr.data.codecs.brackets import OPENING
from gmtctr.data.codecs.vectors import first_cells, holds_vectors, lists_setting, may_be_vectors
from gmtctr.data.dataset import Dataset
from gmtctr.data.fields import Field
from gmtctr.inspection import roles
from gmtctr.io.cells import LIST_MARK, PLAIN_NUMBER, is_empty, matches
from gmtctr.io.names import plain_name, type_suffix
from gmtctr.io.table import Table

_NAMES = "title headline description abstract summary overview body text review comment caption"
_EMBEDDINGS = "embedding embeddings emb embed vector vec"
_FEW, _MANY, _SAMPLE = 20, 100, 1000  # distinct values
_WORDS, _SENTENCE = 2.5, 6  # on average: more than a person's name has; more than a category has
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]"  # two of these count as a word


def holds_text(table: Table, column: str) -> bool:
    """Whether a column has phrases that seldom recur, or whole sentences, or is named as text."""
    text = table.text(column)
    text = text.filter(~is_empty(text))
    return _is_text(column, pc.unique(text), len(text))


def _is_text(column: str, distinct: pa.Array, cells: int) -> bool:
    if type_suffix(column) or roles.is_id(column) or roles.mentions(column, roles.LISTS):
        return False
    sample = _spread(distinct)
    if len(distinct) <= _FEW or matches(sample, rf"{OPENING}|\S\|\S|{LIST_MARK}|://").mean() > 0.5:
        return False
    spaced = 1 + pc.count_substring_regex(sample, r"\s\pL").to_numpy()
    words = np.mean(np.maximum(spaced, pc.count_substring_regex(sample, _UNSPACED).to_numpy() / 2))
    if roles.mentions(column, _NAMES):
        return bool(words > 1.2 and len(distinct) > cells / 100)
    return bool(words >= (_WORDS if len(distinct) > 0.9 * cells else _SENTENCE))


def _spread(values: pa.Array) -> pa.Array:
    return values[:: len(values) // _SAMPLE + 1]


def looks_like_vectors(table: Table, column: str) -> bool:
    """Whether a column has vectors, even in a form that training reads only if it is named."""
    if holds_vectors(table, column):
        return True
    cells = [] if roles.is_id(column) else first_cells(table, column)
    return may_be_vectors(cells, whole=roles.mentions(column, _EMBEDDINGS))


def unnamed_content(dataset: Dataset) -> Iterator[str]:
    """Notes on columns that seem to be text or vectors, and are read as categories."""
    data = dataset.settings

    def naming(key: str, column: str) -> str:
        return shlex.quote(f"data.{key}=[{','.join((*getattr(data, key), column))}]")

    for field, values, cells in _categories(dataset):
        if data.declared_kind(name := field.name) or field.buckets:
            continue
        kept = lists_setting(name) if field.kind == "list" else naming("categorical", name)
        if _are_numbers(field, values):
            yield (
                f"Warning: '{name}' has lists of numbers, but is read as categories. If they are "
                f"vectors, add {naming('vectors', name)}. If not, add {kept}."
            )
        elif field.kind != "list" and _is_text(name, values, cells):
            yield (
                f"Warning: '{name}' has phrases, but is read as categories. If it is free text, "
                f"add {naming('text', name)}. If not, add {kept}."
            )
        elif field.owner == "context" and not len(values) and len(dataset.log) >= _SAMPLE:
            yield (
                f"No value of '{name}' recurs often enough to be learnt. If it has free text or "
                "vectors, name it in data.text or data.vectors."
            )


def _categories(dataset: Dataset) -> Iterator[tuple[Field, pa.Array, int]]:
    """Each field of categories, its distinct values, and how many cells have them at the least.

    Of the context, only the values that have an embedding are known.
    """
    for field, fitted in zip(dataset.context.fields, dataset.context.fitted, strict=True):
        if field.kind in ("categorical", "list"):
            values = fitted["value"].combine_chunks()
            yield field, values, len(values) * dataset.settings.min_count
    for edges in dataset.relations:
        for field in dataset.entities[edges.types[0]].encoders.fields if edges.column else ():
            if field.name == edges.column and len(edges.target):
                values = dataset.entities[edges.types[1]].ids.take(np.unique(edges.target))
                yield field, values, len(edges.target)


def _are_numbers(field: Field, values: pa.Array) -> bool:
    """`values` are the field's cells, or for a list, the parts of its cells."""
    sample, named = _spread(values), roles.mentions(field.name, _EMBEDDINGS)
    if field.kind != "list":
        return may_be_vectors(sample[:_MANY].to_pylist(), named)
    numbers = matches(sample, PLAIN_NUMBER) & (named | matches(sample, r"[.eE]"))
    return len(values) > (_FEW if named else _MANY) and bool(numbers.mean() > 0.9)


def without_vectors(table: Table) -> Table:
    """For guesses that read every column as text, which would take long for a vector."""
    vectors = {plain_name(c) for c in table.columns if looks_like_vectors(table, c)}
    return replace(table, slots={k: slot for k, slot in table.slots.items() if k not in vectors})
