"""Column names, as people and tools spell them."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import TypeVar

Value = TypeVar("Value")

_TYPED = re.compile(r"(?<=.):(token|float)(_seq)?$")  # RecBole's headers, as in item_id:token


@lru_cache(4096)  # a request asks for the same few names hundreds of times
def plain_name(column: str) -> str:
    """A column's name without the differences of case and spacing that exports introduce."""
    return re.sub(r"[\s_-]+", "_", _TYPED.sub("", column.strip().casefold()))


def type_suffix(column: str) -> str:
    """The type that a header gives after the name, such as `:token_seq`; or empty text."""
    return match[0] if (match := _TYPED.search(column.strip().casefold())) else ""


def by_plain_name(by_column: Mapping[str, Value]) -> dict[str, Value]:
    return {plain_name(column): value for column, value in by_column.items()}


def words(column: str) -> list[str]:
    spaced = re.sub(r"([a-z]{2})([A-Z])", r"\1 \2", column).casefold().replace("as_of", "asof")
    return re.findall(r"[^\W_]+", re.sub(r"^(user|item|movie|product|video)id$", r"\1 id", spaced))


def tells_expiry(column: str) -> bool:
    """Whether it says when a version was replaced, or whether it has been."""
    expiry = r"(.* )?((valid|effective) (to|until|end)( .*)?|(is )?(current|latest)( flag)?)"
    return bool(re.fullmatch(expiry, " ".join(words(column))))
