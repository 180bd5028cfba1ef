#include "families.h"

#include <math.h>

/* Of a gamete gaining a given allele, and how common one is taken to be that nobody else has. */
static const double MUTATION = 1e-8, UNSEEN = 1e-3;

/* Somebody in a trio, with as many copies as they have by nature. A male may have been called with two. */
typedef struct {
    const Call *call; /* NULL if absent, or without a call that fits */
    int copies;
} Member;

static Member member(const Site *site, int32_t sample, int copies) {
    const Call *call = sample == ABSENT ? NULL : &site->calls[sample];
    bool fits = copies && call && call->is_called && call->ploidy >= copies && call->ploidy <= 2;
    return (Member){fits ? call : NULL, copies};
}

static double chance_of_pair(const Call *call, int first, int second) {
    int low = MIN(first, second), high = MAX(first, second);
    return chance_of(call->costs[call->ploidy == 1 ? low : high * (high + 1) / 2 + low]);
}

static bool can_give(const Site *site, Member parent, int allele) {
    if (!parent.call) return true;
    const uint8_t *alleles = alleles_of(site, parent.call);
    return alleles[0] == allele || alleles[parent.call->ploidy - 1] == allele;
}

static bool is_variant(Member member) { return member.call && member.call->genotype; }

/* From everybody else, or the child's new allele would count as known. */
static void find_frequencies(const Site *site, const Member *members, double *frequencies) {
    double all = 1 + site->all_copies;
    for (int allele = 0; allele < site->allele_count; allele++)
        frequencies[allele] = site->copies[allele] + (allele ? UNSEEN : 1);
    for (const Member *member = members; member < members + 3; member++)
        for (int copy = 0; member->call && copy < member->call->ploidy; copy++)
            frequencies[alleles_of(site, member->call)[copy]]--, all--;
    for (int allele = 0; allele < site->allele_count; allele++) frequencies[allele] /= all;
}

/* The chance of each allele in a gamete, without and with a mutation. */
typedef struct {
    double kept[MAX_ALLELES], gained[MAX_ALLELES];
} Gamete;

static Gamete gamete_of(const Site *site, Member parent, const double *frequencies) {
    Gamete gamete;
    double all = 0;
    for (int given = 0; given < site->allele_count; given++) {
        double chance = parent.copies == 1 ? chance_of_pair(parent.call, given, given) : 0;
        for (int other = 0; other < site->allele_count && parent.copies == 2; other++)
            chance += frequencies[other] * chance_of_pair(parent.call, given, other);
        all += gamete.kept[given] = frequencies[given] * chance;
    }
    for (int given = 0; given < site->allele_count; given++) {
        gamete.kept[given] /= all;
        gamete.gained[given] = given < spelt_alleles(site) ? MUTATION * (1 - gamete.kept[given]) : 0;
    }
    return gamete;
}

/* Only new ALT alleles count. A return to the reference is nearly always a deletion or a missed call. */
static double score_de_novo(const Site *site, Member child, Member father, Member mother) {
    double frequencies[MAX_ALLELES], inherited = 0, mutated = 0;
    find_frequencies(site, (Member[]){child, father, mother}, frequencies);
    Gamete first = gamete_of(site, father.copies ? father : mother, frequencies);
    Gamete second = child.copies == 2 ? gamete_of(site, mother, frequencies) : first;
    first.gained[0] = second.gained[0] = 0;
    for (int a = 0; a < site->allele_count; a++) {
        if (child.copies == 1) {
            inherited += first.kept[a] * chance_of_pair(child.call, a, a);
            mutated += first.gained[a] * chance_of_pair(child.call, a, a);
        }
        for (int b = 0; b < site->allele_count && child.copies == 2; b++) {
            double reads = chance_of_pair(child.call, a, b);
            inherited += first.kept[a] * second.kept[b] * reads;
            mutated += (first.gained[a] * second.kept[b] + first.kept[a] * second.gained[b]) * reads;
        }
    }
    if (site->is_suspect || !child.call->artefact_quality) return -MAX_QUALITY;
    return fmax(-MAX_QUALITY, fmin(10 * log10(mutated / inherited), MIN(child.call->artefact_quality, MAX_QUALITY)));
}

void check_trio(const Site *site, Chromosome chromosome, const Trio *trio, TrioCounts *counts) {
    Call *call = &site->calls[trio->child];
    call->is_checked = false, call->de_novo = NAN;
    bool is_son = trio->sex == MALE;
    if (chromosome == CHROMOSOME_X && trio->ploidy_tells &&
        site->calls[is_son ? trio->child : trio->father].ploidy == 2)
        chromosome = AUTOSOME;
    if (chromosome == CHROMOSOME_Y ? !is_son : chromosome == CHROMOSOME_X && !is_son && trio->sex != FEMALE) return;

    /* The copies of each parent who gives one. */
    int of_father = chromosome == AUTOSOME ? 2 : chromosome == CHROMOSOME_Y || (chromosome == CHROMOSOME_X && !is_son);
    int of_mother = chromosome == CHROMOSOME_Y ? 0 : chromosome == MITOCHONDRION ? 1 : 2;
    Member father = member(site, trio->father, of_father), mother = member(site, trio->mother, of_mother);
    Member child = member(site, trio->child, (of_father > 0) + (of_mother > 0));
    if (!child.call || (!father.call && !mother.call)) return;
    int first = alleles_of(site, call)[0], second = alleles_of(site, call)[call->ploidy - 1];
    if (child.copies == 1 && first != second) return; /* A miscall or a mixture, and neither is inherited. */

    call->is_checked = true;
    call->is_mendelian_error = !(can_give(site, father, first) && can_give(site, mother, second)) &&
                               !(can_give(site, father, second) && can_give(site, mother, first));
    if ((father.call || !of_father) && (mother.call || !of_mother))
        call->de_novo = score_de_novo(site, child, father, mother);
    if (site->is_suspect) return;
    counts->sites += is_variant(child) || is_variant(father) || is_variant(mother);
    counts->errors += call->is_mendelian_error;
    counts->de_novo += call->de_novo >= SURE_DE_NOVO;
}
