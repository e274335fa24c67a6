"""A description of a data set in the making, with the reason for each guess."""

import textwrap
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import yaml

from gmtctr.data.schema import DataSettings
from gmtctr.io.names import plain_name

_ORDER = (
    *(
        "simulate",
        "path",
        "query",
        "user",
        "item",
        "time",
        "page",
        "position",
        "event",
        "impression",
    ),
    *("positive", "label", "threshold", "label_time", "window", "targets"),
    *("context", "outcomes", "keep"),
    *("users", "items", "entities", "relations", "triples", "history"),
)
_WIDTH = 100


@dataclass
class GuessedConfig:
    values: dict[str, Any]  # the settings under `data`
    comments: dict[str, list[str]] = field(default_factory=dict)  # by setting
    questions: list[str] = field(default_factory=list)
    seen: set[str] = field(default_factory=set)  # the plain names of the columns of all files

    def guess(self, key: str, value: Any, comment: str) -> None:
        """Set `key`, unless the user has or there is nothing to set it to."""
        if key not in self.values and value not in (None, [], {}):
            self.values[key] = value
            self.comment(key, comment)

    def name_vectors(self, columns: Iterable[str]) -> None:
        named = self.settings().vectors
        if new := [column for column in dict.fromkeys(columns) if column not in named]:
            self.values["vectors"] = [*named, *new]
            self.comments["vectors"] = ["Guessed: lists of numbers of one length."]

    def comment(self, key: str, text: str) -> None:
        self.comments.setdefault(key, []).append(text)

    def left_out(self, key: str, reasons: dict[str, str]) -> None:
        for reason in dict.fromkeys(reasons.values()):
            columns = ", ".join(column for column in reasons if reasons[column] == reason)
            self.comment(key, f"Left out, {reason}: {columns}")

    def unused(self, columns: Iterable[str]) -> list[str]:
        """The `columns` that no setting has given a role."""
        keys = "user item time label page position weight event label_time baseline_score"
        used = [self.values.get(key) for key in keys.split()]
        for key in ("context", "outcomes", "keep", "targets"):
            given = self.values.get(key) or []
            for entry in [given] if isinstance(given, str) else given:
                if isinstance(entry, dict):  # a target
                    used += [entry.get("label") or entry.get("name"), entry.get("label_time")]
                else:
                    used.append(entry)
        used.append((self.values.get("split") or {}).get("column"))
        taken = {plain_name(str(column)) for column in used if column}
        return [column for column in columns if plain_name(column) not in taken]

    def settings(self, **changes: Any) -> DataSettings:
        return DataSettings.parse(self.values | changes, "data")

    def to_yaml(self) -> str:
        lines = []
        for key in dict.fromkeys([*_ORDER, *self.values]):
            lines += [line for text in self.comments.get(key, ()) for line in _commented(text)]
            if self.values.get(key) is not None:
                value = self.values[key]
                style = None if isinstance(value, dict | list) else False
                text = yaml.safe_dump(
                    {key: value},
                    default_flow_style=style,
                    allow_unicode=True,
                    sort_keys=False,
                    width=_WIDTH - 20,
                )
                lines.append(text.rstrip("\n"))
        lines += ["", "# What the files cannot tell:"]
        lines += [line for text in self.questions for line in _commented(f"- {text}", "  ")]
        return "\n".join(lines) + "\n"


def _commented(text: str, indent: str = "") -> list[str]:
    printable = "".join(c if c.isprintable() else " " for c in text)
    return textwrap.wrap(printable, _WIDTH, initial_indent="# ", subsequent_indent=f"# {indent}")
