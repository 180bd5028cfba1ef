# The layout of a BAM record (SAM specification, section 4.2), for kernels that walk packed records.
# The accessors check nothing: Records.parse has checked every length, tags included.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, strcmp, strlen


cdef packed struct Record:
    int32_t block_size
    int32_t contig
    int32_t position
    uint8_t name_size  # with its NUL
    uint8_t mapq
    uint16_t bin
    uint16_t cigar_count
    uint16_t flag
    int32_t length
    int32_t mate_contig
    int32_t mate_position
    int32_t template_length


cdef enum:
    PAIRED = 0x1
    PROPER_PAIR = 0x2
    UNMAPPED = 0x4
    MATE_UNMAPPED = 0x8
    REVERSE = 0x10
    MATE_REVERSE = 0x20
    READ1 = 0x40
    READ2 = 0x80
    SECONDARY = 0x100
    QC_FAIL = 0x200
    DUPLICATE = 0x400
    SUPPLEMENTARY = 0x800


cdef enum:
    MATCH = 0
    INSERTION = 1
    DELETION = 2
    SKIP = 3
    SOFT_CLIP = 4
    HARD_CLIP = 5
    PAD = 6
    EQUAL = 7
    DIFFERENT = 8


cdef inline Record* record_at(const uint8_t[::1] data, int64_t offset) noexcept nogil:
    return <Record*>&data[offset]


cdef inline uint8_t* name_of(const Record* record) noexcept nogil:
    return <uint8_t*>record + sizeof(Record)


cdef inline uint8_t* cigar_of(const Record* record) noexcept nogil:
    return name_of(record) + record.name_size


cdef inline uint8_t* bases_of(const Record* record) noexcept nogil:
    return cigar_of(record) + 4 * record.cigar_count


cdef inline uint8_t* qualities_of(const Record* record) noexcept nogil:
    return bases_of(record) + (record.length + 1) // 2


cdef inline uint8_t* tags_of(const Record* record) noexcept nogil:
    return qualities_of(record) + record.length


cdef inline uint8_t* end_of(const Record* record) noexcept nogil:
    return <uint8_t*>record + 4 + record.block_size


cdef inline uint32_t cigar_at(const Record* record, int index) noexcept nogil:
    """Length << 4 | operation. The array is not aligned."""
    cdef uint32_t element
    memcpy(&element, cigar_of(record) + 4 * index, 4)
    return element


cdef inline void add_element(Record* record, int64_t length, int operation) noexcept nogil:
    """To the CIGAR of a record that is being written, unless it is empty."""
    cdef uint32_t element = length << 4 | operation
    if length:
        memcpy(cigar_of(record) + 4 * record.cigar_count, &element, 4)
        record.cigar_count += 1


cdef inline uint8_t base_at(const uint8_t* bases, int64_t index) noexcept nogil:
    """The 4-bit code: 1, 2, 4, 8 for A, C, G, T."""
    return (bases[index >> 1] >> (0 if index & 1 else 4)) & 0xF


cdef inline bint consumes_read(uint32_t element) noexcept nogil:
    return (0x193 >> (element & 0xF)) & 1


cdef inline bint consumes_reference(uint32_t element) noexcept nogil:
    return (0x18D >> (element & 0xF)) & 1


cdef inline int64_t reference_end(const Record* record) noexcept nogil:
    """One past the last reference base. As in htslib, a record that covers none counts as one base long."""
    cdef int64_t span = 0
    cdef int index
    if not record.flag & UNMAPPED:
        for index in range(record.cigar_count):
            if consumes_reference(cigar_at(record, index)):
                span += cigar_at(record, index) >> 4
    return record.position + (span if span else 1)


cdef inline uint64_t sort_key(const Record* record) noexcept nogil:
    """Contig, position, strand: the order of samtools sort. Unplaced records tie, after all others."""
    if record.contig < 0:
        return <uint64_t>0xFFFFFFFFU << 32
    return <uint64_t>record.contig << 32 | <uint64_t>(record.position + 1) << 1 | (record.flag & REVERSE != 0)


cdef inline uint16_t bai_bin(int64_t start, int64_t end) noexcept nogil:
    """The value of a record's bin field. It is unused beyond 2^29, where indexes are CSI."""
    cdef int shift = 14, first = 4681
    end -= 1
    while first:
        if start >> shift == end >> shift:
            return <uint16_t>(first + (start >> shift))
        shift += 3
        first >>= 3
    return 0


cdef inline uint64_t name_hash(const Record* record) noexcept nogil:
    """Uniform over 64 bits and the same for all records of a template: FNV-1a, then SplitMix64's mixer."""
    cdef uint64_t value = 0xCBF29CE484222325ULL
    cdef int index
    for index in range(record.name_size - 1):
        value = (value ^ name_of(record)[index]) * 0x100000001B3ULL
    value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9ULL
    value = (value ^ value >> 27) * 0x94D049BB133111EBULL
    return value ^ value >> 31


cdef inline int value_size(uint8_t kind) noexcept nogil:
    """Bytes in a tag value or array element of this type; 0 for types of no fixed size."""
    if kind == b"A" or kind == b"c" or kind == b"C":
        return 1
    if kind == b"s" or kind == b"S":
        return 2
    if kind == b"i" or kind == b"I" or kind == b"f":
        return 4
    return 0


cdef inline uint8_t* next_tag(uint8_t* tag) noexcept nogil:
    cdef uint32_t count
    if tag[2] == b"Z" or tag[2] == b"H":
        return tag + 4 + strlen(<char*>tag + 3)
    if tag[2] == b"B":
        memcpy(&count, tag + 4, 4)
        return tag + 8 + <int64_t>count * value_size(tag[3])
    return tag + 3 + value_size(tag[2])


cdef inline uint8_t* find_tag(const Record* record, const char* name) noexcept nogil:
    """The tag's first byte, or NULL. Its type is at [2], and its value starts at [3]."""
    cdef uint8_t* tag = tags_of(record)
    while tag < end_of(record):
        if tag[0] == name[0] and tag[1] == name[1]:
            return tag
        tag = next_tag(tag)
    return NULL


cdef inline Py_ssize_t find_read_group(const Record* record, const uint8_t[:, ::1] ids) noexcept nogil:
    """The row of the record's RG tag among these sorted C strings, or -1."""
    cdef uint8_t* tag = find_tag(record, b"RG")
    cdef Py_ssize_t low = 0, high = ids.shape[0], middle
    cdef int order
    while tag != NULL and tag[2] == b"Z" and low < high:
        middle = (low + high) // 2
        order = strcmp(<char*>tag + 3, <char*>&ids[middle, 0])
        if order == 0:
            return middle
        if order < 0:
            high = middle
        else:
            low = middle + 1
    return -1
