"""Reads a user's YAML file, within limits on what its aliases may expand to."""

from pathlib import Path
from typing import Any, NamedTuple

import yaml

from gmtctr.errors import InputError

MAX_DEPTH = 32
_MAX_BYTES, _MAX_VALUES = 1_000_000, 30_000
_TOO_DEEP = f"its settings are nested more than {MAX_DEPTH} levels deep"


class _Extent(NamedTuple):
    """The size of a YAML node, with its aliases written out."""

    values: int
    characters: int
    depth: int


class _TextLoader(yaml.SafeLoader):
    """Leaves 007, no and 2024-01-01 as text; each setting converts its own value."""

    yaml_implicit_resolvers = {
        first: [(tag, form) for tag, form in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def __init__(self, content: bytes) -> None:
        super().__init__(content)
        self._depth, self._extents = 0, dict[yaml.Node, _Extent]()

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.peek_event()
        line = f"line {event.start_mark.line + 1}"
        if isinstance(event, yaml.AliasEvent):
            if (node := super().compose_node(parent, index)) not in self._extents:
                raise yaml.YAMLError(f"*{event.anchor} on {line} stands inside what it refers to.")
            return node
        if self._depth == MAX_DEPTH:
            raise yaml.YAMLError(f"{_TOO_DEEP}, at {line}.")
        self._depth += 1
        node = super().compose_node(parent, index)
        assert node
        self._depth -= 1
        self._extents[node] = extent = self._extent_of(node)
        if extent.depth > MAX_DEPTH:
            raise yaml.YAMLError(f"{_TOO_DEEP}, at {line}.")
        values = max(extent.values, len(self._extents))
        if values > _MAX_VALUES or extent.characters > _MAX_BYTES:
            raise yaml.YAMLError(
                f"with its aliases written out, it passes the limit of {_MAX_VALUES:,} values or "
                f"{_MAX_BYTES:,} characters, at {line}."
            )
        if isinstance(node, yaml.MappingNode):
            _refuse_repeats([key for key, _ in node.value if isinstance(key, yaml.ScalarNode)])
        return node

    def _extent_of(self, node: yaml.Node) -> _Extent:
        if isinstance(node, yaml.ScalarNode):
            return _Extent(1, len(node.value), 1)
        is_list = isinstance(node, yaml.SequenceNode)
        inner = node.value if is_list else [part for pair in node.value for part in pair]
        parts = [self._extents[part] for part in inner]
        return _Extent(
            1 + sum(part.values for part in parts),
            sum(part.characters for part in parts),
            1 + max((part.depth for part in parts), default=0),
        )


def _refuse_repeats(keys: list[yaml.ScalarNode]) -> None:
    """PyYAML would keep the last of them without a word."""
    first: dict[str, yaml.ScalarNode] = {}
    for key in keys:
        if key.value in first:
            lines = " and ".join(str(at.start_mark.line + 1) for at in (first[key.value], key))
            raise yaml.YAMLError(
                f"'{key.value}' is given twice, on lines {lines}. Keep one, or join the two."
            )
        first[key.value] = key


def is_yaml(name: str) -> bool:
    return name.lower().endswith((".yaml", ".yml"))


def read_settings(path: Path, name: str) -> dict[str, Any]:
    """`name` is what the user called the file."""
    with path.open("rb") as file:
        content = file.read(_MAX_BYTES + 1)
    if len(content) > _MAX_BYTES:
        raise InputError(f"{name} is over {_MAX_BYTES:,} bytes, the limit for a file of settings.")
    try:
        settings = yaml.load(content, _TextLoader) or {}
    except yaml.YAMLError as error:
        raise InputError(f"{name} cannot be read: {' '.join(str(error).split())}") from None
    except (ValueError, LookupError, AttributeError):  # as PyYAML's converters fail
        raise InputError(f"{name} has a value that does not fit its !! tag.") from None
    if not isinstance(settings, dict):
        raise InputError(f"{name} must hold settings, as lines of key: value.")
    return settings
