"""How a file is read, and which columns are derived from its own."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, PositiveFloat, model_validator

from gmtctr.settings import Settings

Names = Annotated[
    tuple[str, ...], BeforeValidator(lambda v: [v] if isinstance(v, str | int) else v or ())
]
Separator = Annotated[str, BeforeValidator(lambda v: "\t" if v in ("tab", "\\t") else v)]


class FileSettings(Settings):
    path: str  # a file, a folder of parts, or a pattern such as log_*.csv
    columns: Names = ()  # the column names of a file that has no header
    separator: Separator | None = None  # found from the header when not given
    encoding: str | None = None  # data.encoding when not given
    query: str | None = None  # one SELECT over the files, as the table `log`

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, values: Any) -> Any:
        return {"path": values} if isinstance(values, str) else values


class Derived(Settings):
    """A column computed from another one."""

    source: str  # the column that it is made from
    pattern: str | None = None  # keep what the first group of this regular expression matches
    divisor: PositiveFloat | None = None  # or divide and round down

    @model_validator(mode="after")
    def _one_rule(self) -> Self:
        if (self.pattern is None) == (self.divisor is None):
            raise ValueError("give either pattern or divisor.")
        return self
