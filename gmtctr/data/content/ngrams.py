"""Counts the words and the character n-grams of texts, by their hashes.

Stored runs depend on every rule and constant here. scikit-learn's vectorizers promise no such
stability, loop over each n-gram in Python, and cannot choose its length by the script.
"""

import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy  # which imports `sparse` on its first use

from gmtctr.io.cells import TEXT

BUCKETS = 2**22
_LONGEST = 4  # characters in an n-gram
_UNSPACED = 0x0E00  # Thai and the scripts after it, Chinese and Japanese among them
_GAP = ord(" ")


def count_ngrams(texts: list[str]) -> "scipy.sparse.csr_array":
    """(texts, BUCKETS): each word, and each run of 3 or 4 characters of a word and its two gaps.

    In scripts that may have no spaces, a word can be one or two characters, so those count too.
    """
    folded = pa.array([unicodedata.normalize("NFKC", text).casefold() for text in texts], TEXT)
    words = pc.replace_substring_regex(folded, r"[^\pL\pM\pN\p{So}]+", " ").to_pylist()
    padded = [f" {text} " for text in words]
    row = np.repeat(np.arange(len(texts), dtype=np.int32), list(map(len, padded)))
    points = np.frombuffer("".join(padded).encode("utf-32-le"), np.uint32).astype(np.uint64)
    letter = points != _GAP

    found, state, whole = [], np.zeros_like(points), np.ones(len(points), bool)
    for n in range(1, _LONGEST + 1):
        last = points[n - 1 :]
        size = len(last)
        state, whole = _scrambled(state[:size] + last), whole[:size]
        if n > 2:
            whole = whole & letter[n - 2 :][:size]  # no gap within the n-gram
        kept = whole if n > 2 else (points[:size] >= _UNSPACED) & (last >= _UNSPACED)
        found.append((row[:size][kept], state[kept]))

    at = np.flatnonzero(letter)
    first = np.flatnonzero(is_first := ~letter[at - 1])
    place = (np.arange(len(at)) - first[np.cumsum(is_first) - 1]).astype(np.uint64)
    terms = _scrambled(points[at] + (place + np.uint64(1) << np.uint64(32)))
    found.append((row[at[first]], np.add.reduceat(terms, first)))

    rows, hashes = map(np.concatenate, zip(*found, strict=True))
    entries = np.ones(len(rows), np.float32), (rows, (hashes % BUCKETS).astype(np.int32))
    return scipy.sparse.csr_array(entries, shape=(len(texts), BUCKETS))


def _scrambled(values: np.ndarray) -> np.ndarray:
    values = values * np.uint64(0x9E3779B97F4A7C15)
    values = (values ^ (values >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
    return values ^ (values >> np.uint64(29))
