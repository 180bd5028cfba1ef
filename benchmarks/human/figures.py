"""Figures that are measured once, kept as JSON, and shown as tables."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from benchmarks.human.making import drafted
from benchmarks.tables import markdown_table

Figures: TypeAlias = dict[str, Any]


class Notebook(NamedTuple):
    work: Path
    again: bool

    def read(self, name: str) -> Figures | None:
        path = self._path(name)
        return dict(json.loads(path.read_bytes())) if path.exists() else None

    def kept_or_measured(self, name: str, measure: Callable[[], Figures]) -> Figures:
        if self.again:
            self.forget(name)
        if (figures := self.read(name)) is None:
            figures = measure()
            with drafted(self._path(name)) as draft:
                draft.write_text(json.dumps(figures, indent=1) + "\n")
        return figures

    def forget(self, pattern: str) -> None:
        for path in self.work.glob(str(self._path(pattern).relative_to(self.work))):
            path.unlink()

    def _path(self, name: str) -> Path:
        return self.work / "figures" / f"{name}.json"


def table(columns: Mapping[str, Figures]) -> str:
    """A row for each figure. Bytes are shown as GiB."""
    keys = dict.fromkeys(key for figures in columns.values() for key in figures)
    rows = [
        [
            key.replace("_bytes", " GiB").replace("_", " "),
            *(_cell(key, one.get(key)) for one in columns.values()),
        ]
        for key in keys
    ]
    return markdown_table([["", *columns], *rows])


def _cell(key: str, value: object) -> str:
    match value:
        case None:
            return "-"
        case bool():
            return "yes" if value else "no"
        case int() if key.endswith("_bytes"):
            return f"{value / 2**30:.2f}"
        case int():
            return f"{value:,}"
        case float():
            return f"{value:,.1f}" if value >= 10 else f"{value:.4g}"
    return str(value)
