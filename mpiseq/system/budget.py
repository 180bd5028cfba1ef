"""How a rank's memory and cores are shared out."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

MIB = 1 << 20

SMALLEST_HONOURED_MEMORY = 256 * MIB
_INTERPRETER_AND_LIBRARIES = 128 * MIB


@dataclass(frozen=True)
class Budget:
    """The buffer sizes that keep a rank within `memory` bytes, copies in flight included."""

    memory: int

    @property
    def _working(self) -> int:
        return max(self.memory - _INTERPRETER_AND_LIBRARIES, self.memory // 4)

    @property
    def wave_bytes(self) -> int:
        """What a rank's threads may collect to sort or join, before it goes to disk."""
        return min(self._working // 4, 1024 * MIB)

    @property
    def span_bytes(self) -> int:
        """What a rank may hold of input that it has inflated ahead of demand."""
        return self._working // 4

    @property
    def run_bytes(self) -> int:
        """What the owner of stripes collects before it sorts and compresses them."""
        return min(self._working // 16, 128 * MIB)

    @property
    def parcel_bytes(self) -> int:
        """What may be on its way from a rank to those owners."""
        return min(self._working // 32, 64 * MIB)

    def batch_bytes(self, ranks: int) -> int:
        """What a rank collects before it sends, since every message costs both ends some polling."""
        return min(max(ranks * MIB // 2, 12 * MIB), self.parcel_bytes)

    def shelf_bytes(self, threads: int) -> int:
        """For compressed records, from aligning until they are called."""
        return max(self._working // 16, (self.memory - threads * SMALLEST_HONOURED_MEMORY) // 2)

    def waiting_bytes(self, threads: int) -> int:
        """For pieces of outputs that wait for their offsets. The ceiling bounds the work that a failure costs."""
        return min(self._working // 5, threads * 128 * MIB)

    @property
    def round_bytes(self) -> int:
        """What a rank sends or receives at once."""
        return min(self._working // 32, 16 * MIB)


def default_threads(fair_share: int, memory: int) -> int:
    """No more than `memory` holds."""
    return min(fair_share, max(1, memory // SMALLEST_HONOURED_MEMORY))


def default_memory(free_on_node: int, ranks_on_node: int) -> int:
    """Half of a rank's share, because the page cache and the user's other programs need room too."""
    return max(SMALLEST_HONOURED_MEMORY, free_on_node // ranks_on_node // 2)


def fair_threads(cores: set[int], neighbours: Sequence[set[int]], quota: float | None) -> int:
    """A rank's share of the `cores` it may use, given those of every rank on its node, itself included."""
    users = Counter(core for allowed in neighbours for core in allowed)
    share = sum(1 / users[core] for core in cores)
    if quota is not None:
        share = min(share, quota / len(neighbours))
    return max(1, int(share + 1e-6))
