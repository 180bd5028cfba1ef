"""The kinds of index, and the names and sizes of their files."""

import enum
from pathlib import Path

# Both kinds index a text made of the reference and its reverse complement. Its suffix array has one more row
# than the text has bases: row 0 is the empty suffix. The sentinel is the row of the whole text.
BWA_BLOCK_BASES = 128
BWA_SAMPLE_ROWS = 32
BWT_HEADER_BYTES = 40
SA_HEADER_BYTES = 56
MEM2_BLOCK_ROWS = 64
MEM2_SAMPLE_ROWS = 8
MEM2_HEADER_BYTES = 48


class IndexKind(enum.Enum):
    BWA = "bwa"
    BWA_MEM2 = "bwa-mem2"

    @property
    def suffixes(self) -> list[str]:
        return [".ann", ".amb", *self.file_sizes(0)]

    def file_sizes(self, bases: int) -> dict[str, int]:
        """The exact size of each binary file, by suffix, for a reference of this many bases."""
        text = 2 * bases
        sizes = {".pac": bases // 4 + 2}
        if self is IndexKind.BWA:
            sizes[".bwt"] = BWT_HEADER_BYTES + 4 * bwt_words(text) + 32
            sizes[".sa"] = SA_HEADER_BYTES + 8 * (text // BWA_SAMPLE_ROWS)
        else:
            blocks, samples = text // MEM2_BLOCK_ROWS + 1, (text + 1) // MEM2_SAMPLE_ROWS + 1
            sizes[".bwt.2bit.64"] = MEM2_HEADER_BYTES + 64 * blocks + 5 * samples + 8
        return sizes

    def memory(self, bases: int) -> int:
        """The bytes that a loaded index takes."""
        return sum(self.file_sizes(bases).values())


def bwt_words(bases: int) -> int:
    """The 32-bit words that hold this many bases in a `.bwt`: 16 to a word, and 8 of counts to a block."""
    return -(-bases // 16) + 8 * -(-bases // BWA_BLOCK_BASES)


def part(prefix: Path, suffix: str) -> Path:
    return prefix.with_name(prefix.name + suffix)
