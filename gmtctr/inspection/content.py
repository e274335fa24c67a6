"""Recognises columns of vectors and of free text."""

from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from gmtctr.data.codecs.brackets import OPENING
from gmtctr.data.codecs.vectors import holds_vectors
from gmtctr.inspection import roles
from gmtctr.io.cells import LIST_MARK, is_empty, matches
from gmtctr.io.names import plain_name, type_suffix
from gmtctr.io.table import Table

_NAMES = "title headline description abstract summary overview body text review comment caption"
_FEW, _SAMPLE = 20, 1000  # distinct values
_WORDS, _SENTENCE = 2.5, 6  # on average: more than a person's name has; more than a category has
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]"  # two of these count as a word


def holds_text(table: Table, column: str) -> bool:
    """Whether a column has phrases that seldom recur, or whole sentences, or is named as text."""
    if type_suffix(column) or roles.is_id(column) or roles.mentions(column, roles.LISTS):
        return False
    text = table.text(column)
    distinct = pc.unique(text := text.filter(~is_empty(text)))
    sample = distinct[:: len(distinct) // _SAMPLE + 1]
    if len(distinct) <= _FEW or matches(sample, rf"{OPENING}|\S\|\S|{LIST_MARK}|://").mean() > 0.5:
        return False
    spaced = 1 + pc.count_substring_regex(sample, r"\s\pL").to_numpy()
    words = np.mean(np.maximum(spaced, pc.count_substring_regex(sample, _UNSPACED).to_numpy() / 2))
    if roles.mentions(column, _NAMES):
        return bool(words > 1.2 and len(distinct) > len(text) / 100)
    return bool(words >= (_WORDS if len(distinct) > 0.9 * len(text) else _SENTENCE))


def without_vectors(table: Table) -> Table:
    """For guesses that read every column as text, which would take long for a vector."""
    vectors = {plain_name(column) for column in table.columns if holds_vectors(table, column)}
    return replace(table, slots={k: slot for k, slot in table.slots.items() if k not in vectors})
