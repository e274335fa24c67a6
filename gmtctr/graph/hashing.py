"""Stable hashes. They, not file order or node numbers, seed every draw and break every tie."""

import numpy as np
import pyarrow as pa

from gmtctr.compiled import accessor, kernel


@accessor
def mix(a: int, b: int) -> int:
    """Two 64-bit values scrambled into one, by SplitMix64's finaliser."""
    z = np.uint64(a) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(b) + np.uint64(1)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(z ^ (z >> np.uint64(31)))  # type: ignore[return-value]


@accessor
def uniform(a: int, b: int) -> float:
    """A number strictly between 0 and 1 that depends on `a` and `b` alone."""
    return ((mix(a, b) & (2**52 - 1)) + 0.5) / 2**52


@kernel
def _hash_texts(salt: int, text: np.ndarray, offsets: np.ndarray, hashes: np.ndarray) -> None:
    for k in range(len(hashes)):
        value = salt
        for at in range(offsets[k], offsets[k + 1]):
            value = mix(value, text[at])
        hashes[k] = value


@kernel
def _hash_rows(words: np.ndarray, hashes: np.ndarray) -> None:
    for k in range(len(hashes)):
        for column in range(words.shape[1]):
            hashes[k] = mix(hashes[k], words[k, column])


def hash_rows(words: np.ndarray) -> np.ndarray:
    """One hash for each row of a matrix of integers."""
    hashes = np.zeros(len(words), np.int64)
    _hash_rows(np.array(words, np.int64, order="C"), hashes)
    return hashes


def hash_ids(node_type: str, ids: pa.Array) -> np.ndarray:
    salt = hash_rows(np.frombuffer(node_type.encode(), np.uint8)[None])[0]
    _, offsets, text = ids.cast(pa.large_string()).buffers()
    hashes = np.empty(len(ids), np.int64)
    _hash_texts(
        salt,
        np.frombuffer(text or b"", np.uint8).copy(),
        np.frombuffer(offsets, np.int64)[ids.offset :].copy(),
        hashes,
    )
    return hashes
