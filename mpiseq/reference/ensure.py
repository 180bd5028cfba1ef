"""Gets an index by the cheapest way there is: reuse, conversion, or building."""

import contextlib
from collections.abc import Generator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal

from mpiseq.reference import bwa_files, mem2_files, store
from mpiseq.reference.building import Budget, building_memory, sorted_rows
from mpiseq.reference.existing import find_user_index
from mpiseq.reference.layout import IndexKind, part
from mpiseq.reference.packed import pack
from mpiseq.reference.prepared import PreparedReference
from mpiseq.reference.rows import Rows
from mpiseq.system.resources import available_memory

_PREFIX = "index"
SHARE_OF_FREE_MEMORY = 0.8


@dataclass(frozen=True)
class Index:
    kind: IndexKind
    prefix: Path
    """Where the files are. Aligners load them through `shared_index` or `private_index`."""
    size: int
    """Bytes in memory."""
    origin: Literal["built", "converted", "reused"]

    @property
    def files(self) -> list[Path]:
        return [part(self.prefix, suffix) for suffix in self.kind.suffixes]


def ensure_index(
    reference: PreparedReference,
    kind: IndexKind,
    *,
    threads: int,
    progress: store.Progress,
    memory: int | None = None,
) -> Index:
    """An index of this kind for the reference, made now only if none is to be found."""
    packed = cache(partial(pack, reference, progress))
    size = kind.memory(reference.length)

    def folders(kind: IndexKind) -> list[Path]:
        return [place / reference.folder.name / kind.value for place in reference.places]

    def find(kind: IndexKind) -> Path | None:
        stored = next(filter(store.manifest, folders(kind)), None)
        return stored / _PREFIX if stored else find_user_index(reference, kind, packed)

    if prefix := find(kind):
        return Index(kind, prefix, size, "reused")

    memory = memory or int(SHARE_OF_FREE_MEMORY * available_memory())
    other_kind = IndexKind.BWA_MEM2 if kind is IndexKind.BWA else IndexKind.BWA
    source = find(other_kind) if converting_memory(reference.length) <= memory else None
    if not source:
        Budget.within(memory, reference.length, threads)  # Refuses before any work what cannot be built.

    def write(draft: Path) -> dict[str, Any]:
        packed().write(draft / _PREFIX)
        if not source:
            rows = sorted_rows(packed(), threads, memory, progress)
        elif kind is IndexKind.BWA:
            rows = _in_pieces(mem2_files.read(source), progress)
        else:
            rows = _in_pieces(bwa_files.read(source, threads, progress), progress)
        files = bwa_files if kind is IndexKind.BWA else mem2_files
        with contextlib.closing(rows):
            files.write(draft / _PREFIX, packed().bases_below(), rows)
        return {"digest": reference.digest}

    folder = store.first_writable(folders(kind))
    made = store.publish(folder, write, progress)
    return Index(kind, folder / _PREFIX, size, ("converted" if source else "built") if made else "reused")


def converting_memory(bases: int) -> int:
    return IndexKind.BWA_MEM2.memory(bases) + building_memory(0)


def _in_pieces(index: Rows, progress: store.Progress) -> Generator[Rows, None, None]:
    for start, stop in index.spans():
        yield index.part(start, stop)
        progress("writing the index", stop, index.count)
