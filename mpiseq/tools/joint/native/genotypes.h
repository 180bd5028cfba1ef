/* Genotypes in the order of VCF's PL. A genotype is its alleles in rising order. */
#pragma once

#include "records.h"

/* Any number over MAX_LINE_GENOTYPES stands for itself or more. */
static inline int32_t count_genotypes(int allele_count, int ploidy) {
    int64_t count = 1;
    for (int i = 1; i <= ploidy && count <= MAX_LINE_GENOTYPES; i++) count = count * (allele_count - 1 + i) / i;
    return count;
}

/* The first has only zeros. */
static inline void next_genotype(uint8_t *alleles, int ploidy) {
    int raised = 0;
    for (; raised + 1 < ploidy && alleles[raised] == alleles[raised + 1]; raised++) alleles[raised] = 0;
    alleles[raised]++;
}

/* Of the genotype that has `renamed[allele]` for each of these alleles, which may be in any order. */
static inline int32_t number_of(const uint8_t *alleles, int ploidy, const uint8_t *renamed) {
    if (ploidy == 2) {
        int low = MIN(renamed[alleles[0]], renamed[alleles[1]]), high = MAX(renamed[alleles[0]], renamed[alleles[1]]);
        return high * (high + 1) / 2 + low;
    }
    uint8_t sorted[MAX_PLOIDY];
    for (int i = 0; i < ploidy; i++) {
        int place = i;
        for (; place && sorted[place - 1] > renamed[alleles[i]]; place--) sorted[place] = sorted[place - 1];
        sorted[place] = renamed[alleles[i]];
    }
    int32_t number = 0;
    for (int i = 0; i < ploidy; i++) number += count_genotypes(sorted[i], i + 1);
    return number;
}
