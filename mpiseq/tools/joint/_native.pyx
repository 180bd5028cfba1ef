"""Hands a gVCF's text, and then a region's records, to the C code in native/."""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.stdlib cimport calloc, free

cdef extern from "native/parsing.h" nogil:
    enum: MAX_GROWTH, MAX_SHIFT

    ctypedef struct Text:
        const char* start
        int64_t length

    ctypedef struct Block:
        pass

    ctypedef struct Line:
        int64_t start
        int32_t size, room

    ctypedef struct Parser:
        Text contig
        int64_t origin, contig_length, last_start, variants_end, line_number
        Block* block
        char* line
        const char* problem

    int64_t end_of(const Line* line)
    Text allele_of(const Line* line, int allele)
    const char* parse_text(Parser* parser, const char* text, const char* end)

cdef extern from "native/blocks.h" nogil:
    enum: MAX_PACKED_BLOCK
    uint8_t* pack_blocks(const Block* block, const Block* end, uint8_t* packed)

cdef extern from "native/genotyping.h":
    void prepare_chances()

cdef extern from "native/region.h" nogil:
    ctypedef enum Chromosome:
        pass

    ctypedef struct Arena:
        pass

    ctypedef struct Trio:
        pass

    ctypedef struct TrioCounts:
        pass

    ctypedef struct Written:
        int64_t offset

    ctypedef struct Counts:
        int64_t lines, filtered, snps, indels, transitions, transversions, genotypes, missing

    ctypedef struct Track:
        const Line* lines
        const Line* lines_end

    ctypedef struct Reference:
        const char* bases
        int64_t start, end

    ctypedef struct Stretch:
        Text contig
        int64_t origin, start, end
        Chromosome chromosome

    ctypedef struct Region:
        Track* tracks
        int32_t sample_count, trio_count, misfit_sample
        const Trio* trios
        TrioCounts* trio_counts
        const Line* misfit
        char* text
        Written* written
        int64_t written_count
        Counts counts
        Arena arena

    bint open_region(Region* region, Reference reference)
    bint take_blocks(Region* region, int32_t sample, const uint8_t* packed, const uint8_t* end)
    bint write_batch(Region* region, Stretch stretch)
    void arena_free(Arena* arena)

cdef bytes BLANKS = bytes(range(ord(" ") + 1))  # As parse_text drops them from the end of a line.

REACH = MAX_SHIFT
BLOCK = np.dtype(
    [("start", "i8"), ("length", "i4"), ("depth", "i4")]
    + [(name, "u2") for name in ("one_copy", "all_copies", "ploidy", "is_called")]
)
assert BLOCK.itemsize == sizeof(Block)

prepare_chances()


cdef class GvcfParser:
    cdef Parser parser
    cdef bytes contig

    def __init__(self, int64_t line_number):
        self.parser.line_number = line_number
        self.parser.contig.length = -1

    @property
    def line_number(self):
        return self.parser.line_number

    @property
    def last_start(self):
        return self.parser.last_start

    def parse(self, bytes text not None, place_of):
        """The blocks and packed lines of whole lines. `place_of` gives the origin and length of each new contig.

        Raises ValueError with the cause, at `line_number`.
        """
        if not text.endswith(b"\n"):
            self.parser.line_number += text.count(b"\n")
            raise ValueError("it has no end, so the file is cut short")
        cdef Parser* parser = &self.parser
        cdef const char* first = text
        cdef const char* next = first
        cdef const char* end = first + len(text)
        # Only the pages that are written take memory.
        blocks, lines = np.empty(len(text) // 10 + 1, BLOCK), np.empty(MAX_GROWTH * len(text), np.uint8)
        cdef uint8_t[::1] block_bytes = blocks.view(np.uint8), line_bytes = lines
        parser.block, parser.line, parser.problem = <Block*>&block_bytes[0], <char*>&line_bytes[0], NULL
        while True:
            with nogil:
                next = parse_text(parser, next, end)
            if parser.problem:
                raise ValueError(parser.problem.decode())
            if next == end:
                return blocks[: parser.block - <Block*>&block_bytes[0]], lines[: parser.line - <char*>&line_bytes[0]]
            name, tab, _ = text[next - first : text.index(b"\n", next - first)].rstrip(BLANKS).partition(b"\t")
            if not tab:
                raise ValueError("it has no tabs between its columns")
            self.contig = name
            parser.origin, parser.contig_length = place_of(name)
            parser.contig, parser.variants_end = Text(self.contig, len(name)), parser.origin
            if parser.origin < parser.last_start:
                raise ValueError("its contig comes before that of the line above in the reference")


def packed_blocks(const uint8_t[::1] blocks):
    """Of an array of BLOCK."""
    packed = np.empty(blocks.shape[0] // sizeof(Block) * MAX_PACKED_BLOCK, np.uint8)
    cdef uint8_t[::1] room = packed
    cdef uint8_t* end
    with nogil:
        end = pack_blocks(<const Block*>&blocks[0], <const Block*>&blocks[blocks.shape[0]], &room[0])
    return packed[: end - &room[0]]


def line_table(const uint8_t[::1] lines):
    """Three rows: the offset of each packed line, and the start and end of the bases that its alleles may touch."""
    cdef int64_t offset = 0, count = 0
    cdef const Line* line
    table = np.empty((3, lines.shape[0] // sizeof(Line)), np.int64)
    cdef int64_t[:, ::1] rows = table
    while offset < lines.shape[0]:
        line = <const Line*>&lines[offset]
        rows[0, count], rows[1, count], rows[2, count] = offset, line.start - line.room, end_of(line)
        offset += line.size
        count += 1
    return table[:, :count]


class Misfit(Exception):
    """Its arguments are the sample's number, the place, and the REF there."""


cdef const uint8_t* start_of(const uint8_t[::1] data) noexcept:
    return &data[0]


cdef class Joiner:
    """Each sample's lines are those of a GvcfParser. It then needs each sample's blocks, and gives its batches."""

    cdef Region region
    cdef object held
    cdef readonly object trio_counts

    def __init__(self, list lines, bytes bases, int64_t first_base, trios):
        cdef Region* region = &self.region
        cdef Reference reference = Reference(bases, first_base, first_base + len(bases))
        cdef Track* track
        cdef bint has_room
        if trios.dtype != np.int32 or trios.nbytes != len(trios) * sizeof(Trio):
            raise ValueError("each trio needs a row")
        self.trio_counts = np.zeros((len(trios), sizeof(TrioCounts) // sizeof(int64_t)), np.int64)
        self.held = lines, bases, trios
        region.sample_count, region.trio_count = len(lines), len(trios)
        region.trios = <const Trio*>start_of(trios.reshape(-1).view(np.uint8))
        region.trio_counts = <TrioCounts*>start_of(self.trio_counts.reshape(-1).view(np.uint8))
        region.tracks = <Track*>calloc(region.sample_count, sizeof(Track))
        if not region.tracks:
            raise MemoryError
        for sample in range(region.sample_count):
            track = &region.tracks[sample]
            track.lines = <const Line*>start_of(lines[sample])
            track.lines_end = <const Line*>(<const char*>track.lines + <size_t>len(lines[sample]))
        with nogil:
            has_room = open_region(region, reference)
        if not has_room:
            raise MemoryError
        if region.misfit:
            ref = allele_of(region.misfit, 0)
            raise Misfit(region.misfit_sample, region.misfit.start, ref.start[: ref.length].decode())

    def __dealloc__(self):
        arena_free(&self.region.arena)
        free(self.region.tracks)

    @property
    def counts(self):
        return self.region.counts

    def add_blocks(self, int32_t sample, const uint8_t[::1] packed):
        cdef bint has_room
        if not 0 <= sample < self.region.sample_count:
            raise IndexError(sample)
        with nogil:
            has_room = take_blocks(&self.region, sample, &packed[0], &packed[packed.shape[0]])
        if not has_room:
            raise MemoryError

    def batch(self, bytes contig, int64_t origin, int64_t start, int64_t end, int chromosome):
        """The next lines that start in a stretch, with three rows: where each ends in the text, and its span."""
        cdef Region* region = &self.region
        cdef Stretch stretch = Stretch(Text(contig, len(contig)), origin, start, end, <Chromosome>chromosome)
        cdef bint has_room
        with nogil:
            has_room = write_batch(region, stretch)
        if not has_room:
            raise MemoryError
        if not region.written_count:
            return None
        table = np.frombuffer((<char*>region.written)[: region.written_count * sizeof(Written)], np.int64)
        return region.text[: region.written[region.written_count - 1].offset], table.reshape(-1, 3).T
