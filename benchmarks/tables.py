"""Results as text."""

from collections.abc import Iterable, Sequence
from statistics import median
from typing import Final

TIME_HEADINGS: Final = "runs", "wall s", "range"


def markdown_table(rows: Sequence[Sequence[str]]) -> str:
    """The first row is the header. Columns line up in a terminal too."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def median_cell(values: Iterable[float | None], style: str) -> str:
    """A dash where nothing was measured."""
    known = [value for value in values if value is not None]
    return format(median(known), style) if known else "-"


def share_cell(part: int, whole: int) -> str:
    return f"{part / whole:.1%}" if whole else "-"


def time_cells(seconds: Sequence[float]) -> list[str]:
    """For the columns TIME_HEADINGS."""
    return [str(len(seconds)), f"{median(seconds):.1f}", f"{min(seconds):.1f}-{max(seconds):.1f}"]
