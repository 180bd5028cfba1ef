#include "codes.h"

enum { END_SYMBOL = 256, LITERAL_SYMBOLS = 286, DISTANCE_SYMBOLS = 30, LENGTH_SYMBOLS = 19 };

/* Gives a symbol's entry, as if its code had no bits. */
typedef Entry Alphabet(int symbol);

static Entry number(int base, int extra_bits) {
    return (Entry){.all_bits = extra_bits, .meaning = NUMBER, .value = base};
}

static Entry literal_or_length(int symbol) {
    if (symbol < END_SYMBOL) return (Entry){.meaning = LITERAL, .value = symbol};
    if (symbol == END_SYMBOL) return (Entry){.meaning = END_OF_BLOCK};
    if (symbol >= LITERAL_SYMBOLS) return (Entry){.meaning = UNKNOWN};
    if (symbol == LITERAL_SYMBOLS - 1) return number(258, 0);
    int step = symbol - END_SYMBOL - 1, extra_bits = step / 4 - 1;
    return step < 4 ? number(3 + step, 0) : number(3 + ((4 + step % 4) << extra_bits), extra_bits);
}

static Entry distance(int symbol) {
    if (symbol >= DISTANCE_SYMBOLS) return (Entry){.meaning = UNKNOWN};
    int extra_bits = symbol / 2 - 1;
    return symbol < 2 ? number(1 + symbol, 0) : number(1 + ((2 + symbol % 2) << extra_bits), extra_bits);
}

static Entry itself(int symbol) { return number(symbol, 0); }

/* Codes are packed from their highest bit, so this counts with the bits reversed. */
static unsigned next_reversed(unsigned reversed, int length) {
    unsigned carry = 1u << (length - 1);
    for (; reversed & carry; carry >>= 1) reversed ^= carry;
    return reversed | carry;
}

/* The lengths must use every pattern of bits, unless they give just one code, of one bit, or none. */
static bool make_code(Code *code, const uint8_t *lengths, int symbols, Alphabet *alphabet) {
    memset(code->counts, 0, sizeof code->counts);
    for (int symbol = 0; symbol < symbols; symbol++) code->counts[lengths[symbol]]++;
    int used = symbols - code->counts[0], unused_patterns = 1, places[LONGEST_CODE + 1];
    for (int length = 1, place = 0; length <= LONGEST_CODE; place += code->counts[length++]) {
        places[length] = place;
        unused_patterns = 2 * unused_patterns - code->counts[length];
        if (unused_patterns < 0) return false;
    }
    if (unused_patterns && used != code->counts[1]) return false;

    for (int symbol = 0; symbol < symbols; symbol++) {
        if (!lengths[symbol]) continue;
        Entry entry = alphabet(symbol);
        entry.code_bits = lengths[symbol];
        entry.all_bits += lengths[symbol];
        code->in_order[places[lengths[symbol]]++] = entry;
    }
    memset(code->quick, 0, sizeof code->quick);
    unsigned reversed = 0;
    for (int place = 0; place < used && code->in_order[place].code_bits <= QUICK_BITS; place++) {
        Entry entry = code->in_order[place];
        for (unsigned bits = reversed; bits < 1 << QUICK_BITS; bits += 1u << entry.code_bits) code->quick[bits] = entry;
        reversed = next_reversed(reversed, entry.code_bits);
    }
    return true;
}

Entry look_up_slowly(const Code *code, uint64_t bits) {
    int shorter = 0, rank = 0; /* The rank is among the patterns of this length that begin with no shorter code. */
    for (int length = 1; length <= LONGEST_CODE; length++, bits >>= 1) {
        rank = 2 * rank + (bits & 1);
        if (rank < code->counts[length]) return code->in_order[shorter + rank];
        rank -= code->counts[length];
        shorter += code->counts[length];
    }
    return (Entry){.meaning = UNKNOWN};
}

Codes fixed_codes;

/* How many of the 128 patterns of 7 bits are used by four codes, given their lengths in 3 bits each. */
static uint16_t patterns_of_four[1 << 12];

void prepare_codes(void) {
    for (int four = 1; four < 1 << 12; four++)
        patterns_of_four[four] = patterns_of_four[four >> 3] + (four & 7 ? 128 >> (four & 7) : 0);
    uint8_t lengths[MOST_SYMBOLS];
    for (int symbol = 0; symbol < MOST_SYMBOLS; symbol++)
        lengths[symbol] = symbol < 144 ? 8 : symbol < 256 ? 9 : symbol < 280 ? 7 : 8;
    make_code(&fixed_codes.literals, lengths, MOST_SYMBOLS, literal_or_length);
    memset(lengths, 5, 32);
    make_code(&fixed_codes.distances, lengths, 32, distance);
}

bool may_be_codes(Input input, int64_t bit) {
    uint64_t counts = peek_at(input, bit);
    if (257 + lowest(counts, 5) > LITERAL_SYMBOLS || 1 + lowest(counts >> 5, 5) > DISTANCE_SYMBOLS) return false;
    uint64_t lengths = lowest(peek_at(input, bit + 14), 3 * (4 + lowest(counts >> 10, 4)));
    unsigned patterns = 0;
    for (int i = 0; i < LENGTH_SYMBOLS; i += 4, lengths >>= 12) patterns += patterns_of_four[lowest(lengths, 12)];
    return patterns == 128;
}

static bool read_lengths(Bits *bits, const Code *code, uint8_t *lengths, int count) {
    for (int done = 0; done < count;) {
        refill(bits);
        Entry entry = look_up(code, bits->held);
        int symbol = take_value(bits, entry);
        if (entry.meaning == UNKNOWN || (symbol == 16 && !done)) return false;
        int length = symbol < 16 ? symbol : symbol == 16 ? lengths[done - 1] : 0;
        int run = symbol < 16 ? 1 : symbol == 16 ? 3 + take(bits, 2) : symbol == 17 ? 3 + take(bits, 3) : 11 + take(bits, 7);
        if (done + run > count) return false;
        memset(lengths + done, length, run);
        done += run;
    }
    return true;
}

bool read_codes(Bits *bits, Codes *codes) {
    static const uint8_t order[LENGTH_SYMBOLS] = {16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15};
    refill(bits);
    int literals = 257 + take(bits, 5);
    int distances = 1 + take(bits, 5);
    int given = 4 + take(bits, 4);
    if (literals > LITERAL_SYMBOLS || distances > DISTANCE_SYMBOLS) return false;
    uint8_t lengths[LITERAL_SYMBOLS + DISTANCE_SYMBOLS] = {0};
    for (int i = 0; i < given; i++) {
        refill(bits);
        lengths[order[i]] = take(bits, 3);
    }
    Code of_lengths;
    return make_code(&of_lengths, lengths, LENGTH_SYMBOLS, itself) &&
           read_lengths(bits, &of_lengths, lengths, literals + distances) && lengths[END_SYMBOL] &&
           make_code(&codes->literals, lengths, literals, literal_or_length) &&
           make_code(&codes->distances, lengths + literals, distances, distance);
}
