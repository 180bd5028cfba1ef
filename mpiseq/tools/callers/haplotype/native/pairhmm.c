#include "pairhmm.h"

/* Plain loops, which a compiler turns into whatever vectors the processor has. */
typedef struct {
    int16_t lane[LANES];
} PlainLanes;

#define LANEWISE(name, parameters, value)                 \
    static inline PlainLanes name parameters {            \
        PlainLanes result;                                \
        for (int i = 0; i < LANES; i++) result.lane[i] = value; \
        return result;                                    \
    }
LANEWISE(plain_all, (int16_t value), value)
LANEWISE(plain_load, (const int16_t *values), values[i])
LANEWISE(plain_add, (PlainLanes a, PlainLanes b), a.lane[i] + b.lane[i])
LANEWISE(plain_lower, (PlainLanes a, PlainLanes b), MIN(a.lane[i], b.lane[i]))
LANEWISE(plain_unless_shared, (PlainLanes a, PlainLanes b, PlainLanes cost), -!(a.lane[i] & b.lane[i]) & cost.lane[i])

static inline void plain_store(int16_t *values, PlainLanes lanes) { memcpy(values, &lanes, sizeof lanes); }

#define KERNEL score_plainly
#define Lanes PlainLanes
#define ALL plain_all
#define LOAD plain_load
#define STORE plain_store
#define ADD plain_add
#define LOWER plain_lower
#define UNLESS_SHARED plain_unless_shared
#include "pairhmm_kernel.h"

#ifdef __x86_64__
#include <immintrin.h>

#define KERNEL __attribute__((target("avx2"))) score_with_avx2
#define Lanes __m256i
#define ALL _mm256_set1_epi16
#define LOAD(values) _mm256_loadu_si256((const __m256i *)(values))
#define STORE(values, lanes) _mm256_storeu_si256((__m256i *)(values), lanes)
#define ADD _mm256_add_epi16
#define LOWER _mm256_min_epi16
#define UNLESS_SHARED(a, b, cost) _mm256_and_si256(_mm256_cmpeq_epi16(_mm256_and_si256(a, b), ALL(0)), cost)
#include "pairhmm_kernel.h"

bool has_avx2(void) { return __builtin_cpu_supports("avx2"); }
#else
#define score_with_avx2 score_plainly

bool has_avx2(void) { return false; }
#endif

PairHmm new_pair_hmm(Arena *arena, const Rates *rates, int32_t read_count, int32_t row_count, int32_t reach,
                     bool uses_avx2) {
    int32_t batch_count = (read_count + LANES - 1) / LANES;
    ReadBatch *batches = NEW(arena, ReadBatch, batch_count);
    for (ReadBatch *batch = batches; batch < batches + batch_count; batch++) {
        *batch = (ReadBatch){NEW(arena, Row, row_count), {row_count, 0}};
        for (int32_t row = 0; row < row_count; row++) plain_store(batch->rows[row].bases, plain_all(BASE_N));
    }
    int16_t *state = NEW(arena, int16_t, 2 * LANES * (2 * reach + 2));
    return (PairHmm){batches, batch_count, row_count, reach, rates, state, uses_avx2};
}

void place_read(PairHmm *hmm, int32_t index, int32_t row, int32_t length, const uint8_t *bases,
                const uint8_t *qualities) {
    ReadBatch *batch = &hmm->batches[index / LANES];
    batch->used = (Span){MIN(batch->used.start, row), MAX(batch->used.end, row + length)};
    for (int32_t i = 0; i < length; i++) {
        batch->rows[row + i].bases[index % LANES] = bases[i];
        batch->rows[row + i].mismatch[index % LANES] = hmm->rates->mismatch_costs[qualities[i]];
    }
}

void score_reads(const PairHmm *hmm, const Place *haplotype, int16_t *costs) {
    for (int32_t i = 0; i < hmm->batch_count; i++)
        (hmm->uses_avx2 ? score_with_avx2 : score_plainly)(hmm, &hmm->batches[i], haplotype, costs + LANES * i);
}
