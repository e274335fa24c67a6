"""Shows on a terminal how much of a long job is done."""

import sys
from collections.abc import Iterable
from typing import TypeVar

Element = TypeVar("Element")


def counted(elements: Iterable[Element], total: int, title: str) -> Iterable[Element]:
    if not sys.stderr.isatty():
        return elements
    from rich.console import Console
    from rich.progress import track

    return track(elements, f"  {title}", total, console=Console(stderr=True), transient=True)
