#include "rows.h"

#include <stdbool.h>

int64_t encode_rows(const Entry *entries, int64_t count, uint64_t *blocks, uint8_t *high, uint32_t *low) {
    int64_t sentinel = -1;
    for (int64_t start = 0; start < count; start += 64) {
        int rows = count - start < 64 ? count - start : 64;
        uint64_t odd = 0, upper = 0, has_base = ~0ULL << (64 - rows);
        bool has_sentinel = false;
        for (int row = 0; row < rows; row++) {
            Entry entry = entries[start + row];
            odd = 2 * odd + (base_before(entry) & 1);
            upper = 2 * upper + (base_before(entry) >> 1);
            has_sentinel |= position_of(entry) == 0;
        }
        if (has_sentinel) {
            for (sentinel = start; position_of(entries[sentinel]);) sentinel++;
            has_base ^= 1ULL << (63 - (sentinel - start));
        }
        odd <<= 64 - rows;
        upper <<= 64 - rows;
        for (int base = 0; base < 4; base++)
            blocks[start / 8 + 4 + base] = (base & 1 ? odd : ~odd) & (base & 2 ? upper : ~upper) & has_base;
        for (int64_t row = start; row < start + rows; row += 8) {
            high[row / 8] = position_of(entries[row]) >> 32;
            low[row / 8] = (uint32_t)position_of(entries[row]);
        }
    }
    return sentinel;
}
