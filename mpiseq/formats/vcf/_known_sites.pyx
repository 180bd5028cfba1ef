"""The per-row loop over a VCF of known sites."""

import numpy as np

from libc.stdint cimport int64_t
from libc.string cimport memchr, memcmp


class Malformed(ValueError):
    """Its arguments: the row's offset in the text, and the cause."""


cdef enum Fault:
    SOUND
    FEW_COLUMNS
    BAD_POS
    BAD_REF
    BAD_END


_CAUSES = {
    FEW_COLUMNS: "does not have VCF's eight columns, separated by tabs",
    BAD_POS: "has a POS that is not a position",
    BAD_REF: "has a REF that is not made of bases",
    BAD_END: "has an END that is not a position",
}

cdef enum:
    CHROM, POS, ID, REF, ALT, QUAL, FILTER, INFO, COLUMNS
    SHORTEST_ROW = 9


cdef struct Text:
    const char* start
    Py_ssize_t size


cdef struct Row:
    Text contig
    Text alleles  # REF and ALT with their tab, if some ALT is of another length; otherwise empty
    int64_t start
    int64_t end


cdef inline Text take(Text* text, char separator) noexcept nogil:
    """Remove and return what precedes the separator. After the last item, the size is negative."""
    cdef const char* found = <const char*>memchr(text.start, separator, text.size)
    cdef Text item = Text(text.start, found - text.start if found else text.size)
    text.start += item.size + (found != NULL)
    text.size -= item.size + 1
    return item


cdef inline int64_t position(Text text) noexcept nogil:
    """Negative unless the text is a number."""
    cdef int64_t value = 0
    cdef Py_ssize_t i
    if not 0 < text.size <= 18:
        return -1
    for i in range(text.size):
        if not c'0' <= text.start[i] <= c'9':
            return -1
        value = 10 * value + (text.start[i] - c'0')
    return value


cdef inline bint is_letters(Text text) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(text.size):
        if not c'a' <= (text.start[i] | 0x20) <= c'z':
            return False
    return text.size > 0


cdef inline bint skip_past_end_key(Text* info) noexcept nogil:
    """Looks for the key's first letter, which is far rarer in INFO than the separator."""
    cdef const char* first = info.start
    cdef Text before
    cdef bint begins_item
    while info.size > 0:
        before = take(info, c'E')
        begins_item = before.start[before.size - 1] == c';' if before.size else before.start == first
        if begins_item and info.size >= 3 and memcmp(info.start, b"ND=", 3) == 0:
            take(info, c'=')
            return True
    return False


cdef Fault parse_row(Text line, Row* row) noexcept nogil:
    cdef Text[8] cells
    cdef Text item
    cdef int64_t end
    cdef int column
    for column in range(COLUMNS):
        if line.size < 0:
            return FEW_COLUMNS
        cells[column] = take(&line, c'\t')
    row.contig = cells[<int>CHROM]
    row.start = position(cells[<int>POS]) - 1
    if row.start < -1:
        return BAD_POS
    cdef Text ref = cells[<int>REF], alts = cells[<int>ALT], info = cells[<int>INFO]
    if not is_letters(ref):
        return BAD_REF
    row.end = row.start + ref.size
    while skip_past_end_key(&info):
        item = take(&info, c';')
        end = position(item)
        if end < 0 and not (item.size == 1 and item.start[0] == c'.'):
            return BAD_END
        row.end = max(row.end, end)
    row.alleles = Text(ref.start, 0)
    while alts.size > 0:
        item = take(&alts, c',')
        if item.size != ref.size and is_letters(item):
            row.alleles.size = ref.size + 1 + cells[<int>ALT].size
    return SOUND


def parse(bytes text not None):
    """The contigs' names; each row's place among them, start and end; and the rows that may hold an indel,
    with their REF and ALT columns. Raises Malformed."""
    cdef const char* origin = text
    cdef Text rest = Text(origin, len(text)), line, contig = Text(origin, -1)
    cdef Py_ssize_t most = len(text) // SHORTEST_ROW + 1, count = 0, runs = 0, indels = 0, i
    # Only the pages that are written take memory.
    span_array = np.empty((most, 2), np.int64)
    run_array, indel_array = np.empty((most, 3), np.int64), np.empty((most, 3), np.int64)
    cdef int64_t[:, ::1] spans = span_array, run_table = run_array, indel_table = indel_array
    cdef Row row
    cdef Fault fault = SOUND
    with nogil:
        while rest.size > 0:
            line = take(&rest, c'\n')
            while line.size and line.start[line.size - 1] == c'\r':
                line.size -= 1
            if line.size == 0 or line.start[0] == c'#':
                continue
            fault = parse_row(line, &row)
            if fault != SOUND:
                break
            spans[count, 0], spans[count, 1] = row.start, row.end
            if row.contig.size != contig.size or memcmp(row.contig.start, contig.start, contig.size):
                contig = row.contig
                note(run_table, runs, count, contig, origin)
                runs += 1
            if row.alleles.size:
                note(indel_table, indels, count, row.alleles, origin)
                indels += 1
            count += 1
    if fault != SOUND:
        raise Malformed(line.start - origin, _CAUSES[fault])
    cdef dict places = {}
    run_places = [
        places.setdefault(origin[run_table[i, 1] : run_table[i, 2]], len(places)) for i in range(runs)
    ]
    return (
        list(places),
        np.repeat(np.array(run_places, np.int64), np.diff(run_array[:runs, 0], append=count)),
        span_array[:count, 0].copy(),
        span_array[:count, 1].copy(),
        indel_array[:indels, 0].copy(),
        [origin[indel_table[i, 1] : indel_table[i, 2]] for i in range(indels)],
    )


cdef inline void note(
    int64_t[:, ::1] table, Py_ssize_t at, Py_ssize_t row, Text text, const char* origin
) noexcept nogil:
    table[at, 0] = row
    table[at, 1] = text.start - origin
    table[at, 2] = text.start - origin + text.size
