"""Tables on standard output. Cells are printed as they are, never as markup."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from gmtctr.reporting.figures import FIGURES, OF_PAGES
from gmtctr.reporting.text import figure


def print_table(header: Sequence[str], lines: Iterable[Iterable[object]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for number, name in enumerate(header):
        table.add_column(Text(name), justify="right" if number else "left", no_wrap=True)
    for line in lines:
        table.add_row(*(Text(str(cell)) for cell in line))
    Console(width=10_000).print(table)  # a narrow terminal must not cut figures short


def print_figures(
    header: Sequence[str], lines: Sequence[tuple[Sequence[object], Mapping[str, Any]]]
) -> None:
    """Prints a table whose lines have their first cells, and then their figures."""
    paged = any("pages" in figures for _, figures in lines)
    columns = {"rows": ("rows", ",")} | ({"pages": ("pages", ",")} if paged else {})
    for name in (*(OF_PAGES if paged else ()), "auc", "logloss", "calibration"):
        columns[name] = FIGURES[name].title, FIGURES[name].form
    print_table(
        [*header, *(title for title, _ in columns.values())],
        [
            [*cells, *(figure(figures.get(name), form) for name, (_, form) in columns.items())]
            for cells, figures in lines
        ],
    )


def by_target(figures: Mapping[str, Any], name: str) -> dict[str, Mapping[str, Any]]:
    """The label's figures under `name`, and then those of each further target."""
    further = figures.get("targets", {})
    return {name: figures} | {f"{name}: {target}": further[target] for target in further}


def print_catalogue(found: Mapping[str, Mapping[str, Any]]) -> None:
    """The figures of each named run's lists, and those of popularity."""
    first, names = next(iter(found.values())), ("recall", "ndcg", "coverage", "proposed_recall")
    lines = {**found, "most popular": first["popularity"]}
    print()
    print_table(
        [f"{first['requests']:,} lists of the catalogue", *(FIGURES[n].title for n in names)],
        [[name, *(figure(figures.get(n)) for n in names)] for name, figures in lines.items()],
    )
