"""Turns the arguments of a public function into what the rest of the program takes."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import wraps
from inspect import signature
from typing import Any, ParamSpec, TypeVar

from gmtctr.errors import InputError
from gmtctr.io.frames import as_frame
from gmtctr.io.lakes import pinned
from gmtctr.storage.mirror import run_at, shown, staging

Given = ParamSpec("Given")
Result = TypeVar("Result")


def with_local_arguments(function: Callable[Given, Result]) -> Callable[Given, Result]:
    """The function gets local paths for `run`, `out` and `promote`, and DataFrames for tables.

    What it writes there is uploaded. Each lake table keeps one version throughout the call.
    """

    @wraps(function)
    def call(*args: Given.args, **kwargs: Given.kwargs) -> Result:
        bound = signature(function).bind(*args, **kwargs)
        try:
            with pinned(), ExitStack() as stack:
                for name, value in bound.arguments.items():
                    if name in ("out", "promote") and value is not None:
                        value = stack.enter_context(staging(value, is_folder=name == "out"))
                    bound.arguments[name] = run_at(value) if name == "run" else _with_frames(value)
                return function(*bound.args, **bound.kwargs)
        except InputError as error:
            error.args = (shown(error),)
            raise

    return call


def _with_frames(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _with_frames(part) for key, part in value.items()}
    return as_frame(value)
