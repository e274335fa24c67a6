"""The base of every component's settings: immutable, typed and strict about names."""

from collections.abc import Collection, Mapping
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import to_jsonable_python

from gmtctr.errors import InputError, suggest

Share = Annotated[float, Field(ge=0, le=1)]
Rate = Annotated[float, Field(gt=0, le=1)]
Dropout = Annotated[float, Field(ge=0, lt=1)]
# Marks a setting that the first release lacked: `Annotated[T, ADDED]`. Its default in the code must
# keep that release's behaviour.
ADDED = object()


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, Mapping) else ():
            if key not in cls.model_fields:
                raise ValueError(f"no setting '{key}'. {suggest(str(key), cls.model_fields)}")
        return values

    def stable_dump(self, **options: Any) -> dict[str, Any]:
        """Like `model_dump`, without the ADDED settings that have their defaults.

        So a fingerprint of it stays the same when a later release adds a setting.
        """
        return self._without_added(self.model_dump(**options))

    def only_added(self, keys: Collection[str], prefix: str = "") -> Self:
        """A copy in which the ADDED settings have their defaults, except for these dotted keys."""
        changes = {}
        for name, field in type(self).model_fields.items():
            key, value = prefix + name, getattr(self, name)
            if ADDED in field.metadata and not any(f"{k}.".startswith(f"{key}.") for k in keys):
                changes[name] = field.default
            elif isinstance(value, Settings):
                changes[name] = value.only_added(keys, f"{key}.")
        return self.model_copy(update=changes)

    def _without_added(self, values: dict[str, Any]) -> dict[str, Any]:
        for name in list(values):
            field, value = type(self).model_fields[name], getattr(self, name)
            if ADDED in field.metadata and value == field.default:
                del values[name]
            elif isinstance(value, Settings):
                value._without_added(values[name])
            elif isinstance(value, dict):
                for key, section in value.items():
                    if isinstance(section, Settings):
                        section._without_added(values[name][key])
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


def defaults_of(settings: type[Settings], prefix: str = "") -> dict[str, Any]:
    """The defaults in the code, by dotted key. A stored job that lacks a key had this value."""
    found: dict[str, Any] = {}
    for name, field in settings.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, Settings):
            found |= defaults_of(field.annotation, f"{prefix}{name}.")
        elif not field.is_required() and field.default_factory is None:
            found[prefix + name] = to_jsonable_python(field.default)
    return found
