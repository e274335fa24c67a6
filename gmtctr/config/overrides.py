"""Arguments of the form key=value, and the jobs that they multiply into."""

import csv
import re
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Glob, RangeSweep
from hydra.errors import HydraException

from gmtctr.config.interpolation import marked
from gmtctr.config.search_path import BUILT_IN, Configs
from gmtctr.config.yaml_files import MAX_DEPTH
from gmtctr.errors import InputError

GROUPS = ("data", "model", "graph", "trainer", "experiment")
OF_COMMANDS = ("resume", "tracking")  # These say how to run jobs, and are no settings of a job.
MAX_JOBS = 10_000
_MAX_CHARACTERS = 100_000  # of a value that Hydra parses
_TEXT = re.compile(
    rf"data\..*|trainer\.tensorboard|out|tracking|init_from|refit|variant|delay|{'|'.join(GROUPS)}"
)
_RANGE = re.compile(r"range\([-\d., ]+\)")
_TOP_LEVEL_PARTS = re.compile(
    r"""(?:^'[^']*'|^"[^"]*"|(?<=,)'[^']*'|(?<=,)"[^"]*"|"""
    r"""\[(?:[^\[\]]|\[[^\]]*+\])*+\]|\[[^\]]*\]|\$\{(?:[^{}]|\{[^{}]*+\})*+\}|\{.*\}|[^,])+"""
)


def parse_overrides(
    arguments: Sequence[str], multirun: bool, configs: Configs = BUILT_IN
) -> dict[str, list[Any]]:
    """The values given for each key: several where it is swept. A later key replaces an earlier."""
    choices = {}
    for argument in arguments:
        key, equals, text = argument.partition("=")
        key = key.lstrip("+")
        if key.startswith("~"):
            raise InputError(f"{key}: settings are not deleted. Give {key[1:]}=null, or a value.")
        if not equals or not key:
            raise InputError(f"Cannot read '{argument}': settings are written as key=value.")
        if key.count(".") >= MAX_DEPTH:
            raise InputError(f"{key[:40]}...: settings are limited to {MAX_DEPTH} levels.")
        if key.startswith(("hydra/", "hydra.")):
            raise InputError(f"{key}: Hydra's own settings are for commands that train.")
        is_function = key in GROUPS and text.startswith(("glob(", "choice(", "sort(", "shuffle("))
        if _TEXT.fullmatch(key) and not (is_function or _RANGE.fullmatch(text)):
            swept = (multirun or key in GROUPS) and key != "out" and not key.endswith(".query")
            values = [
                _text(key, part) for part in (swept and _TOP_LEVEL_PARTS.findall(text)) or [text]
            ]
        else:
            values = _hydra(key, text, configs)
        if not values:
            raise InputError(f"{argument} has no values, so there would be no job.")
        if len(values) > 1 and not multirun:
            raise InputError(f"{argument} has several values. Add -m to run a job for each.")
        choices[key] = [marked(value, key) for value in values]
    return choices


def _text(key: str, text: str) -> Any:
    """Paths and column names as they were typed; Hydra's grammar rejects or rewrites many."""
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        return text[1:-1]
    if key == "data.targets" and re.search(r"[\[,]\s*\{", text):  # a target may be a mapping
        return _hydra(key, text)[0]
    if text.startswith("[") and text.endswith("]"):
        quote = "'" if text[1:].lstrip().startswith("'") else '"'
        line = re.sub(r"[\r\n]\s*", " ", text[1:-1])  # a long list may be typed on several lines
        try:
            items = next(csv.reader([line], quotechar=quote, skipinitialspace=True), [])
        except csv.Error as error:
            raise InputError(f"{key}: cannot read the list: {error}.") from None
        return [item.strip().strip("'") for item in items]
    if text.startswith("{") and text.endswith("}"):
        return _hydra(key, text)[0]
    return None if text == "null" else text


def _hydra(key: str, text: str, configs: Configs = BUILT_IN) -> list[Any]:
    depths = accumulate((mark in "[{(") - (mark in "]})") for mark in text)
    if len(text) > _MAX_CHARACTERS or max(depths, default=0) > MAX_DEPTH:
        raise InputError(
            f"{key}: a value is limited to {_MAX_CHARACTERS:,} characters and {MAX_DEPTH} levels."
        )
    try:
        override = OverridesParser.create().parse_override(f"key={text}")
        if not override.is_sweep_override():
            return [override.value()]
        if isinstance(span := override.value(), Glob):
            return [*span.filter(configs.names(key))]
        if not isinstance(span, RangeSweep):
            return [_hydra(key, value)[0] for value in override.sweep_string_iterator()]
        if ((span.stop or 0) - (span.start or 0)) / span.step > MAX_JOBS:
            raise InputError(f"{key}: a sweep is limited to {MAX_JOBS:,} jobs. Give fewer values.")
        return list(override.sweep_iterator())
    except (HydraException, ArithmeticError, ValueError, RecursionError):
        raise InputError(f"{key}: cannot read the value '{text}'.") from None
