#include "inflate.h"

#include "codes.h"

enum { STORED, FIXED, DYNAMIC };
enum { HAS_CRC = 2, HAS_EXTRA = 4, HAS_NAME = 8, HAS_COMMENT = 16 };
enum { STRIDE = 8, ROOM_FOR_A_STEP = 2 + 258 + 2 * STRIDE, TELLING_BYTES = 64 };

static int64_t next_byte(int64_t bit) { return (bit + 7) >> 3; }

/* Blocks */

/* It may write up to two strides too many. */
static inline void copy_match(uint16_t *to, int64_t distance, int length) {
    const uint16_t *from = to - distance;
    if (distance >= STRIDE) {
        memcpy(to, from, 2 * STRIDE);
        memcpy(to + STRIDE, from + STRIDE, 2 * STRIDE);
        for (int i = 2 * STRIDE; i < length; i += STRIDE) memcpy(to + i, from + i, 2 * STRIDE);
    } else if (distance == 1) {
        uint16_t run[STRIDE];
        for (int i = 0; i < STRIDE; i++) run[i] = *from;
        for (int i = 0; i < length; i += STRIDE) memcpy(to + i, run, 2 * STRIDE);
    } else {
        for (int i = 0; i < length; i++) to[i] = from[i];
    }
}

static Halt inflate_coded(Span *span, Bits *source, const Codes *codes) {
    Bits bits = *source; /* A copy can stay in registers. */
    uint16_t *to = span->symbols + span->size;
    const uint16_t *earliest = span->symbols + span->earliest;
    const uint16_t *last = span->symbols + span->capacity - ROOM_FOR_A_STEP;
    Halt halt = FULL;
    while (to <= last && bits.next_byte <= bits.input.size + 8) {
        refill(&bits);
        Entry entry = look_up(&codes->literals, bits.held);
        if (entry.meaning == LITERAL) {
            *to++ = entry.value;
            take(&bits, entry.all_bits);
            entry = look_up(&codes->literals, bits.held);
            if (entry.meaning == LITERAL) {
                *to++ = entry.value;
                take(&bits, entry.all_bits);
                continue;
            }
            refill(&bits);
        }
        int length = take_value(&bits, entry);
        if (entry.meaning != NUMBER) {
            halt = entry.meaning == END_OF_BLOCK ? ARRIVED : INVALID;
            break;
        }
        entry = look_up(&codes->distances, bits.held);
        int64_t distance = take_value(&bits, entry);
        if (entry.meaning != NUMBER || distance > to - earliest) {
            halt = INVALID;
            break;
        }
        copy_match(to, distance, length);
        to += length;
    }
    span->size = to - span->symbols;
    *source = bits;
    return halt;
}

/* -1 if the length and its complement disagree. */
static int stored_size(Input input, int64_t byte) {
    uint64_t word = word_at(input, byte);
    return lowest(word ^ word >> 16, 16) == 0xffff ? (int)lowest(word, 16) : -1;
}

static Halt inflate_stored(Span *span, Bits *bits) {
    Input input = bits->input;
    int64_t start = next_byte(position(bits)) + 4;
    int size = stored_size(input, start - 4);
    if (start > input.size || start + size > input.size) return NEEDS_INPUT;
    if (size < 0) return INVALID;
    if (span->size + size > span->capacity) return FULL;
    for (int i = 0; i < size; i++) span->symbols[span->size + i] = input.bytes[start + i];
    span->size += size;
    *bits = bits_from(input, 8 * (start + size));
    return ARRIVED;
}

/* A member's last block includes its trailer. */
static Halt inflate_block(Span *span, Input input) {
    Bits bits = bits_from(input, span->place.bit);
    bool is_last = take(&bits, 1);
    int kind = take(&bits, 2);
    Codes codes;
    Halt halt = INVALID;
    if (kind == STORED) halt = inflate_stored(span, &bits);
    if (kind == FIXED) halt = inflate_coded(span, &bits, &fixed_codes);
    if (kind == DYNAMIC && read_codes(&bits, &codes)) halt = inflate_coded(span, &bits, &codes);
    if (is_overrun(&bits)) return NEEDS_INPUT;
    if (halt != ARRIVED) return halt;
    span->place.bit = position(&bits);
    if (!is_last) return ARRIVED;

    int64_t byte = next_byte(span->place.bit);
    if (byte + 8 > input.size) return NEEDS_INPUT;
    if (span->members == span->most_members) return FULL;
    uint64_t trailer = word_at(input, byte);
    span->trailers[span->members++] = (Trailer){span->size, lowest(trailer, 32), trailer >> 32};
    span->place = (Place){8 * (byte + 8), true};
    span->earliest = span->size;
    return ARRIVED;
}

/* Members */

/* The magic bytes, deflate as the method, and no reserved flag. */
static bool starts_member(Input input, int64_t byte) { return (word_at(input, byte) & 0xe0ffffff) == 0x088b1f; }

static uint32_t crc_of(const uint8_t *bytes, int64_t size) {
    uint32_t crc = ~0u;
    for (int64_t i = 0; i < size; i++) {
        crc ^= bytes[i];
        for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? 0xedb88320 : 0);
    }
    return ~crc;
}

static int64_t after_zero(Input input, int64_t byte) {
    while (byte < input.size && input.bytes[byte]) byte++;
    return byte + 1;
}

static Halt enter_member(Span *span, Input input) {
    int64_t start = span->place.bit >> 3, byte = start + 10;
    if (byte > input.size) return NEEDS_INPUT;
    if (!starts_member(input, start)) return INVALID;
    int flags = input.bytes[start + 3];
    if (flags & HAS_EXTRA) byte += 2 + lowest(word_at(input, byte), 16);
    if (flags & HAS_NAME) byte = after_zero(input, byte);
    if (flags & HAS_COMMENT) byte = after_zero(input, byte);
    int64_t end = flags & HAS_CRC ? byte + 2 : byte;
    if (end > input.size) return NEEDS_INPUT;
    if (flags & HAS_CRC && lowest(crc_of(input.bytes + start, byte - start) ^ word_at(input, byte), 16)) return INVALID;
    span->place = (Place){8 * end, false};
    span->earliest = span->size;
    return ARRIVED;
}

/* Landmarks */

static bool starts_with_ascii(Input input, int64_t byte) {
    uint64_t all = 0;
    for (int i = 0; i < TELLING_BYTES; i += 8) all |= word_at(input, byte + i);
    return byte + TELLING_BYTES <= input.size && !(all & 0x8080808080808080);
}

/* A dynamic block, or a stored block of text, that is not its member's last. Nothing marks a fixed block. */
static inline bool is_landmark_block(Input input, int64_t bit) {
    unsigned header = lowest(peek_at(input, bit), 3);
    if (header == STORED << 1 && (bit & 7) == 5)
        return stored_size(input, next_byte(bit)) >= TELLING_BYTES && starts_with_ascii(input, next_byte(bit) + 4);
    if (header != DYNAMIC << 1 || !may_be_codes(input, bit + 3)) return false;
    Bits bits = bits_from(input, bit + 3);
    Codes codes;
    return read_codes(&bits, &codes) && !is_overrun(&bits);
}

/* Marks the bits of some bytes at which a landmark could start, which is about one in eight. */
static uint64_t hopeful_bits(Input input, int64_t start, int bytes) {
    uint64_t word = word_at(input, start), hopeful = ~word & ~word >> 1 & word >> 2;
    for (int i = 0; i < bytes; i++) {
        hopeful |= (uint64_t)starts_member(input, start + i) << 8 * i;
        hopeful |= (uint64_t)(stored_size(input, start + i + 1) >= 0) << (8 * i + 5);
    }
    return hopeful;
}

Place find_landmark(Input input, int64_t bit, int64_t stop) {
    enum { STEP = 6 };
    for (int64_t start = bit >> 3; start < input.size && 8 * start < stop; start += STEP) {
        for (uint64_t hopeful = lowest(hopeful_bits(input, start, STEP), 8 * STEP); hopeful; hopeful &= hopeful - 1) {
            int64_t at = 8 * start + __builtin_ctzll(hopeful);
            if (at < bit || at >= stop) continue;
            if (!(at & 7) && starts_member(input, at >> 3)) return (Place){at, true};
            if (is_landmark_block(input, at)) return (Place){at, false};
        }
    }
    return (Place){-1, false};
}

/* Zeros may pad a member, or a stored block's header. Of the places that are then alike, the last one counts. */
static void skip_padding(Place *place, Input input) {
    if (place->is_between_members) {
        while (place->bit < 8 * input.size && !input.bytes[place->bit >> 3]) place->bit += 8;
    } else {
        int64_t padded = 8 * next_byte(place->bit + 3);
        if (padded <= 8 * input.size && !lowest(peek_at(input, place->bit), padded - place->bit)) place->bit = padded - 3;
    }
}

Halt inflate_until(Span *span, Input input, int64_t stop) {
    if (span->capacity < WINDOW + ROOM_FOR_A_STEP) return FULL;
    while (true) {
        skip_padding(&span->place, input);
        Place place = span->place;
        if (place.bit >= stop &&
            (place.is_between_members ? starts_member(input, place.bit >> 3) : is_landmark_block(input, place.bit)))
            return ARRIVED;
        Span further = *span;
        Halt halt = place.is_between_members ? enter_member(&further, input) : inflate_block(&further, input);
        if (halt != ARRIVED) return halt;
        *span = further;
    }
}

void resolve(const uint16_t *restrict symbols, int64_t size, const uint8_t *restrict bytes, uint8_t *restrict text) {
    enum { RUN = 32 };
    int64_t done = 0;
    for (; done + RUN <= size; done += RUN) {
        uint16_t all = 0;
        for (int i = 0; i < RUN; i++) all |= symbols[done + i];
        if (all < 256) /* Most runs are known already, and this loop is vectorised. */
            for (int i = 0; i < RUN; i++) text[done + i] = symbols[done + i];
        else
            for (int i = 0; i < RUN; i++) text[done + i] = bytes[symbols[done + i]];
    }
    for (; done < size; done++) text[done] = bytes[symbols[done]];
}
