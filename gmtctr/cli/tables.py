"""Tables on standard output. Cells are printed as they are, never as markup."""

from collections.abc import Iterable, Sequence

NOT_PROBABILITIES = (
    "Negatives are sampled: these scores rank items, and are not click probabilities."
)


def figure(value: float | None, form: str = ".4f") -> str:
    return "-" if value is None or value != value else format(value, form)


def print_table(header: Sequence[str], lines: Iterable[Sequence[object]]) -> None:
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
