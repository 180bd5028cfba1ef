# Where a read leaves its fragment and runs into adapter.

from libc.stdint cimport int64_t, uint32_t

from mpiseq.formats.bam.fields cimport *


cdef enum:
    # A gap that saves only one mismatch may as well hide a SNP.
    TELLING_MISMATCHES = 2


# The reference from `start` to `end`.
cdef struct Letters:
    const char* letters
    int64_t start, end


# Bases that are aligned without a gap. On a walk from right to left, positions are negated.
cdef struct Block:
    int64_t start, end
    int64_t lead  # Added to a position, it gives the number of bases walked, soft-clipped ones included.
    int elements_done


cdef inline Block before_blocks(const Record* record, bint leftwards) noexcept nogil:
    cdef int64_t position = -reference_end(record) if leftwards else record.position
    return Block(position, position, -position, 0)


cdef inline bint next_block(const Record* record, bint leftwards, Block* block) noexcept nogil:
    """If there is no further one, `block` stays as it is."""
    cdef Block found = Block(block.end, block.end, block.lead, block.elements_done)
    cdef uint32_t element
    cdef int index
    for index in range(block.elements_done, record.cigar_count):
        element = cigar_at(record, record.cigar_count - 1 - index if leftwards else index)
        if consumes_read(element) and consumes_reference(element):
            found.end += element >> 4
        elif found.start < found.end:
            break
        elif consumes_reference(element):
            found.start = found.end = found.end + (element >> 4)
            found.lead -= element >> 4
        elif consumes_read(element):
            found.lead += element >> 4
        found.elements_done += 1
    if found.start < found.end:
        block[0] = found
    return found.start < found.end


cdef inline int64_t count_mismatches(
    const Record* read, int64_t first, int64_t stop, int64_t lead, const Letters* reference
) noexcept nogil:
    """Among these bases, counted from the read's first, if they were aligned with that lead."""
    cdef const char* letters = b"=ACMGRSVTWYHKDBN"
    cdef int64_t walked, base, position, mismatches = 0
    for walked in range(first, min(stop, <int64_t>read.length)):
        base, position = walked, walked - lead
        if read.flag & REVERSE:
            base, position = read.length - 1 - base, -1 - position
        if reference.start <= position < reference.end:
            mismatches += letters[base_at(bases_of(read), base)] != reference.letters[position - reference.start]
    return mismatches


cdef inline Block past_telling_gaps(
    const Record* read, Block block, int64_t fragment, const Letters* reference
) noexcept nogil:
    """Go on over each gap that the read's first `fragment` bases bear out, without help from the adapter."""
    cdef Block ahead = block
    cdef int64_t first, stop, without_gap, with_gap
    while next_block(read, read.flag & REVERSE, &ahead):
        first, stop = ahead.start + ahead.lead, min(ahead.end + ahead.lead, fragment)
        without_gap = count_mismatches(read, block.end + block.lead, stop, block.lead, reference)
        with_gap = count_mismatches(read, first, stop, ahead.lead, reference)
        if first >= stop or without_gap - with_gap < TELLING_MISMATCHES:
            break
        block = ahead
    return block


cdef inline bint find_adapter(
    const Record* read, const Record* mate, const Letters* reference, int64_t* edge
) noexcept nogil:
    """Whether the read has bases past the first of its mate. If so, `edge` is the position at which to cut it.

    Aligners open gaps to fit adapter in, so positions near the end mislead. Bases are counted instead, from the longest
    stretch that both reads align. The mate has no adapter at this end, so the gaps that it shares are real.
    """
    cdef bint leftwards = read.flag & REVERSE
    cdef Block own = before_blocks(read, leftwards), other = before_blocks(mate, leftwards)
    cdef Block agreed = own, agreed_other = other
    cdef int64_t shared, longest = 0, shift = 0, fragment, cut
    cdef uint32_t outermost
    while next_block(read, leftwards, &own) if own.end <= other.end else next_block(mate, leftwards, &other):
        shared = min(own.end, other.end) - max(own.start, other.start)
        if shared > longest:
            longest, shift = shared, own.lead - other.lead
        if shared > 0 and own.lead - other.lead == shift:
            agreed, agreed_other = own, other
    if not longest:
        return False
    outermost = cigar_at(mate, 0 if leftwards else mate.cigar_count - 1)
    fragment = shift + mate.length + (outermost >> 4) * (outermost & 0xF == HARD_CLIP)
    if read.length <= fragment:
        return False
    cut = agreed_other.end
    if not next_block(mate, leftwards, &agreed_other):
        agreed = past_telling_gaps(read, agreed, fragment, reference)
        cut = fragment - agreed.lead
    own = agreed
    if next_block(read, leftwards, &own):
        cut = min(cut, agreed.end)
    edge[0] = -cut if leftwards else cut
    return True
