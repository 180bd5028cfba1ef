"""What a group leaves in OUT."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, NamedTuple

from mpiseq.arrays import I64
from mpiseq.engine.store import Blob


class JoinedIndex(NamedTuple):
    name: str
    blobs: Sequence[Blob]
    merge: Callable[[Iterable[bytes]], bytes]
    """It travels to another rank."""
    other_names: Sequence[str] = ()
    """Those under which readers would look for an index too."""


class JoinedFile(NamedTuple):
    name: str
    blobs: Sequence[Blob]
    header: bytes = b""
    end: bytes = b""
    indexed_by: JoinedIndex | None = None
    known_sizes: I64 | None = None
    """Of blobs that are too many for the root to go through. None of those is in place."""

    @property
    def offsets(self) -> list[int]:
        """Of each blob, and then of the end."""
        sizes = (
            (blob["size"] for blob in self.blobs) if self.known_sizes is None else map(int, self.known_sizes)
        )
        return list(accumulate(sizes, initial=len(self.header)))

    @property
    def size(self) -> int:
        return self.offsets[-1] + len(self.end)


@dataclass
class Outputs:
    group: str
    summary: dict[str, Any] = field(default_factory=dict)
    """For run.json."""
    whole: dict[str, bytes | Callable[[], bytes]] = field(default_factory=dict)
    """What is slow to make is left to another rank."""
    joined: list[JoinedFile] = field(default_factory=list)
    present: list[str] = field(default_factory=list)
    """Those that are in OUT already."""
    notes: dict[str, Any] = field(default_factory=dict)
    """For a later update."""

    @property
    def names(self) -> list[str]:
        """In the order in which they appear, so that a file is never there without its index."""
        indexes = [file.indexed_by.name for file in self.joined if file.indexed_by]
        return [*self.whole, *indexes, *(file.name for file in self.joined)]
