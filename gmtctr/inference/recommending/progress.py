"""Shows on a terminal how many lists are done."""

from collections.abc import Iterable
from typing import TypeVar

from rich.console import Console
from rich.progress import track

Element = TypeVar("Element")


def counted(elements: Iterable[Element], total: int, title: str) -> Iterable[Element]:
    if not (console := Console(stderr=True)).is_terminal:
        return elements
    return track(elements, f"  {title}", total, console=console, transient=True)
