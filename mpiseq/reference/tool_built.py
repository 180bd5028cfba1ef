"""Indexes that an aligner's own program builds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from mpiseq.options import json_digest
from mpiseq.reference import store
from mpiseq.reference.prepared import PreparedReference

_PREFIX = "index"


@dataclass(frozen=True)
class ToolIndex:
    prefix: Path
    files: list[Path]
    origin: Literal["built", "reused"]


def ensure_tool_index(
    reference: PreparedReference,
    tool: str,
    recipe: Sequence[str],
    build: Callable[[Path], None],
    progress: store.Progress,
) -> ToolIndex:
    """`build` writes the index at a prefix. `recipe` is all else that it depends on, such as the version."""

    def fill(draft: Path) -> dict[str, Any]:
        progress("building the index", 0, 1)
        build(draft / _PREFIX)
        progress("building the index", 1, 1)
        return {"digest": reference.digest, "recipe": recipe}

    key = json_digest(recipe)
    folders = [place / reference.folder.name / f"{tool}-{key}" for place in reference.places]
    folder, made = next(filter(store.manifest, folders), None), False
    if folder is None:
        folder = store.first_writable(folders)
        made = store.publish(folder, fill, progress)
    files = [folder / name for name in sorted(store.manifest(folder)["sizes"])]
    return ToolIndex(folder / _PREFIX, files, "built" if made else "reused")
