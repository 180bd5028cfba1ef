"""Tables for people and programs, with tabs between the cells."""

import csv
import io
from collections.abc import Iterable


def encode_rows(rows: Iterable[Iterable[object]]) -> bytes:
    """None is an empty cell. One that holds a tab or a quote is quoted."""
    text = io.StringIO()
    csv.writer(text, "excel-tab", lineterminator="\n").writerows(rows)
    return text.getvalue().encode(errors="backslashreplace")  # A file's name need not be UTF-8.
