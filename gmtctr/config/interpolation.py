"""Resolves `${...}` in what the user wrote as configuration, and in no other text."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import datetime
from functools import cache
from typing import Any

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from gmtctr.errors import InputError

DATA_PATH = (
    r"path|split\.(valid|test)|(users|items|triples|history|(entities|relations)\.[^.]+)(\.path)?"
)
_NO_COLUMNS = (
    "root|name|seed|zone|window|max_age|threshold|text_model|min_count|negative_rate|"
    r"(simulate|negatives|split\.(dates|end|fractions))(\..*)?"
)
_COLUMNS = re.compile(  # the settings that hold columns' names, their values, or SQL
    rf"data\.(?!({DATA_PATH}|{_NO_COLUMNS})$)|graph\.(relations|metapaths|similarity\.groups)"
    r"|model\.(graph\.(relations|metapaths|similarity\.groups)|\w+_gate)"
)
_MOMENT = ContextVar[datetime]("moment")


def _now(form: str) -> str:
    """Hydra's `now` would differ between a command's folder and its jobs, which resolve apart."""
    return _MOMENT.get(datetime.now()).strftime(form)


OmegaConf.register_new_resolver("gmtctr_now", _now, replace=True)


class Template(str):
    """Text from a config or an argument that has an interpolation."""


@contextmanager
def one_moment() -> Iterator[None]:
    """Meanwhile, `${now:...}` stands for the same time wherever it is used."""
    token = _MOMENT.set(_MOMENT.get(datetime.now()))
    try:
        yield
    finally:
        _MOMENT.reset(token)


def marked(value: Any, key: str = "") -> Any:
    """The value of the setting `key`, with each text that is to be resolved as a Template."""
    return _mapped(value, key, lambda text, at: text if _COLUMNS.match(at) else Template(text))


def as_config(settings: Mapping[str, Any]) -> Any:
    """The settings for OmegaConf, which will resolve only their Templates."""

    def spelling(text: str, key: str) -> str:
        if isinstance(text, Template):
            return text.replace("${now:", "${gmtctr_now:").replace("${hydra:", "${hydra.")
        return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)

    return OmegaConf.create(_mapped(settings, "", spelling), flags={"allow_objects": True})


def resolved(value: Any, key: str, settings: Callable[[], Mapping[str, Any]]) -> Any:
    """Resolves the Templates in `value`, which stands at `key` among the `settings`."""
    config = cache(lambda: as_config(settings()))

    def resolve(text: str, at: str) -> Any:
        try:
            if not isinstance(text, Template):
                return text
            found = OmegaConf.select(config(), at, default=str(text), throw_on_missing=True)
            return (
                OmegaConf.to_container(found, resolve=True) if OmegaConf.is_config(found) else found
            )
        except (OmegaConfBaseException, RecursionError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(
                f"{getattr(error, 'full_key', None) or at}: {cause}. For a plain ${{, write \\${{."
            ) from None

    return _mapped(value, key, resolve)


def _mapped(value: Any, key: str, change: Callable[[str, str], Any]) -> Any:
    """Changes each text that has `${`. `change` also gets its dotted key."""
    if isinstance(value, Mapping):
        return {k: _mapped(v, f"{key}.{k}".lstrip("."), change) for k, v in value.items()}
    if isinstance(value, list | tuple):
        return [_mapped(v, f"{key}.{k}", change) for k, v in enumerate(value)]
    return change(value, key) if isinstance(value, str) and "${" in value else value
