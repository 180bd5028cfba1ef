"""How the memory for building an index is divided."""

from dataclasses import dataclass

from mpiseq.errors import InputError, ResourceError
from mpiseq.reference.building import _native
from mpiseq.system.checks import amount

_INTERPRETER_BYTES = 96 << 20
_BYTES_PER_SUFFIX_IN_PASS = 10  # Its entry, and its row of the index.
_BYTES_PER_THREAD = 4 << 20  # Its stack, and the bucket counts of its stretches of text.
_BYTES_PER_SCRATCH_ENTRY = 8
_LEAST_SCRATCH = 1 << 16
_MOST_SCRATCH = 1 << 21
_FEWEST_USEFUL_PASSES = 12
_SMALL_PASS = 1 << 22


@dataclass(frozen=True)
class Budget:
    threads: int
    pass_size: int
    """The most suffixes that are sorted in one pass over the text."""
    scratch_size: int
    """Entries for each thread."""

    @classmethod
    def within(cls, memory: int, bases: int, threads: int, largest_bucket: int = 0) -> "Budget":
        """The fastest division of these bytes. It has fewer threads if there is no room for more."""
        if 2 * bases > _native.LONGEST_TEXT:
            raise InputError(
                f"the reference has {bases:,} bases, and mpiseq indexes at most {_native.LONGEST_TEXT // 2:,}. "
                "Index it with `bwa index`, and mpiseq will use that."
            )
        least = cls.least(bases, largest_bucket)
        spare = memory - least.memory(bases)
        if spare < 0:
            raise ResourceError(
                f"building the index needs {amount(least.memory(bases))} of memory, but has {amount(memory)}. "
                "Run `mpiseq index` with more: see its --memory, Slurm's --mem or Docker's --memory."
            )
        threads = min(threads, 1 + spare // least.thread_memory)
        spare -= (threads - 1) * least.thread_memory
        more_scratch = min(spare // 2 // threads // _BYTES_PER_SCRATCH_ENTRY, _MOST_SCRATCH - _LEAST_SCRATCH)
        spare -= threads * more_scratch * _BYTES_PER_SCRATCH_ENTRY
        useful = max(2 * bases // _FEWEST_USEFUL_PASSES, _SMALL_PASS, least.pass_size)
        pass_size = min(least.pass_size + spare // _BYTES_PER_SUFFIX_IN_PASS, useful)
        return cls(threads, pass_size, _LEAST_SCRATCH + more_scratch)

    @classmethod
    def least(cls, bases: int, largest_bucket: int = 0) -> "Budget":
        """A pass must hold the whole sample, and any one bucket."""
        return cls(1, max(_native.rank_count(2 * bases), largest_bucket), _LEAST_SCRATCH)

    @property
    def thread_memory(self) -> int:
        return _BYTES_PER_THREAD + _BYTES_PER_SCRATCH_ENTRY * self.scratch_size

    def memory(self, bases: int) -> int:
        packed, both_strands, ranks = bases // 4, bases // 2, 4 * _native.rank_count(2 * bases)
        working = _BYTES_PER_SUFFIX_IN_PASS * self.pass_size + self.threads * self.thread_memory
        return _INTERPRETER_BYTES + packed + both_strands + ranks + working


def building_memory(bases: int) -> int:
    """The least bytes in which a reference can be indexed, unless much of it is one short repeat."""
    return Budget.least(bases).memory(bases)
