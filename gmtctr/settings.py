"""The base of every component's settings: immutable, typed and strict about names."""

import weakref
from collections.abc import Callable, Iterator, Mapping
from functools import wraps
from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from gmtctr.errors import InputError, suggest

Value = TypeVar("Value")
Share = Annotated[float, Field(ge=0, le=1)]
Rate = Annotated[float, Field(gt=0, le=1)]
Dropout = Annotated[float, Field(ge=0, lt=1)]


def once(method: Callable[[Any], Value]) -> Callable[[Any], Value]:
    """Keeps a property's value. That of a `cached_property` would pass to changed copies."""
    known: dict[int, Value] = {}

    @wraps(method)
    def read(settings: Any) -> Value:
        if (key := id(settings)) not in known:
            known[key] = method(settings)
            weakref.finalize(settings, known.pop, key, None)
        return known[key]

    return read


class Settings(BaseModel):
    model_config = ConfigDict(
        defer_build=True, frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, Mapping) else ():
            if key not in cls.model_fields:
                raise ValueError(f"no setting '{key}'. {suggest(str(key), cls.model_fields)}")
        return values

    @classmethod
    def parse(cls, values: Any, section: str = "") -> Self:
        """Check `values`; a fault is reported under the key that the user would type."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            fault = error.errors()[0]
            key = ".".join(str(part) for part in (section, *fault["loc"]) if part != "")
            if fault["type"] == "missing":
                raise InputError(f"{key} is required: add {key}=...") from None
            if fault["type"] == "value_error":
                cause = str(fault["ctx"]["error"])
            else:
                cause = f"{fault['msg']}, not {fault['input']!r}."
            raise InputError(f"{key}: {cause}" if key else cause) from None


def leaves(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The values of nested sections, each with its dotted key."""
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
