#include "assembly.h"

#include "differences.h"

enum {
    MIN_QUALITY = 10,
    MIN_READS = 2,
    /* A branch is followed if it has at least this fraction of the reads of the strongest. */
    BRANCH_RATIO = 12,
    MAX_PATH = MAX_INDEL + 100,
    /* What one graph may spend. */
    MAX_PATHS = 16,
    MAX_STEPS = 4000,

    NOT_IN_REFERENCE = 0,
    REPEATED = -1,
};

/* Short words join variants that lie close together; long ones cross repeats. */
static const int WORD_LENGTHS[] = {13, 25};

typedef struct {
    uint64_t word; /* two bits for each base, plus one, so that a free slot holds 0 */
    int32_t reads;
    int32_t end; /* the reference position after it, NOT_IN_REFERENCE or REPEATED */
    bool is_on_path;
} Node;

typedef struct {
    const Window *window;
    Sightings *sightings;
    int k;
    Node *nodes;
    int slot_bits;
    int32_t paths, steps;
    int32_t departure; /* the reference position at which `path` begins */
    uint8_t path[MAX_PATH];
} Graph;

static uint64_t extended(const Graph *graph, uint64_t word, int base) {
    return (word << 2 | base) & (((uint64_t)1 << 2 * graph->k) - 1);
}

/* The word's node, or the free one in which it belongs. */
static Node *find_node(const Graph *graph, uint64_t word) {
    size_t slot = word * 0x9E3779B97F4A7C15u >> (64 - graph->slot_bits);
    while (graph->nodes[slot].word && graph->nodes[slot].word != word + 1)
        slot = (slot + 1) & (((size_t)1 << graph->slot_bits) - 1);
    return &graph->nodes[slot];
}

/* Without `qualities`, the bases are the reference's from `start` on. */
static void add_words(Graph *graph, const uint8_t *bases, const uint8_t *qualities, int32_t length, int32_t start) {
    uint64_t word = 0;
    for (int32_t i = 0, run = 0; i < length; i++) {
        if (!is_definite(bases[i]) || (qualities && qualities[i] < MIN_QUALITY)) {
            run = 0;
            continue;
        }
        word = extended(graph, word, base_index(bases[i]));
        if (++run < graph->k) continue;
        Node *node = find_node(graph, word);
        node->word = word + 1;
        if (qualities) node->reads++;
        else node->end = node->end == NOT_IN_REFERENCE ? start + i + 1 : REPEATED;
    }
}

/* The path ends in the reference word before `arrival`. That may lie before the departure, in a duplication. */
static void report_path(Graph *graph, int32_t length, int32_t arrival, int32_t reads) {
    const uint8_t *reference = graph->window->pile->reference;
    Span replaced = {MIN(graph->departure, arrival) - graph->k, MAX(graph->departure, arrival)};
    int32_t before = graph->departure - replaced.start, after = replaced.end - arrival;
    uint8_t *bases = NEW(graph->sightings->arena, uint8_t, before + length + after);
    memcpy(bases, reference + replaced.start, before);
    memcpy(bases + before, graph->path, length);
    memcpy(bases + before + length, reference + arrival, after);
    sight_differences(graph->sightings, graph->window->pile, replaced, bases, before + length + after, reads);
    graph->paths++;
}

/* Depth first, the strongest branch first. `reads` is the support of the path's weakest word. */
static void explore(Graph *graph, uint64_t word, int32_t length, int32_t reads) {
    Node *next[4];
    int32_t strongest = 0;
    for (int base = 0; base < 4; base++) {
        next[base] = find_node(graph, extended(graph, word, base));
        strongest = MAX(strongest, next[base]->reads);
    }
    unsigned untried = length ? BASE_N : BASE_N & ~graph->window->pile->reference[graph->departure];
    while (untried && length < MAX_PATH && graph->paths < MAX_PATHS && graph->steps < MAX_STEPS) {
        int best = __builtin_ctz(untried);
        for (int base = best + 1; base < 4; base++)
            if (untried >> base & 1 && next[base]->reads > next[best]->reads) best = base;
        untried &= ~(1u << best);
        Node *node = next[best];
        if (node->reads < MIN_READS || node->reads * BRANCH_RATIO < opposition(graph->window->pile, 1, strongest))
            return;
        if (node->is_on_path) continue;
        graph->steps++;
        graph->path[length] = 1 << best;
        if (node->end > 0) {
            report_path(graph, length + 1, node->end, MIN(reads, node->reads));
        } else {
            node->is_on_path = true;
            explore(graph, node->word - 1, length + 1, MIN(reads, node->reads));
            node->is_on_path = false;
        }
    }
}

static void assemble_with(Sightings *sightings, const Window *window, int k) {
    Span bounds = window->bounds;
    Graph graph = {.window = window, .sightings = sightings, .k = k, .slot_bits = 1};
    size_t words = bounds.end - bounds.start;
    for (int32_t i = 0; i < window->segment_count; i++) words += MAX(0, window->segments[i].length - k + 1);
    while (((size_t)1 << graph.slot_bits) <= words) graph.slot_bits++;
    graph.nodes = NEW(sightings->arena, Node, (size_t)1 << graph.slot_bits);

    add_words(&graph, window->pile->reference + bounds.start, NULL, bounds.end - bounds.start, bounds.start);
    for (const Segment *segment = window->segments; segment < window->segments + window->segment_count; segment++)
        add_words(&graph, segment->bases, segment->read->qualities + segment->offset, segment->length, 0);

    uint64_t word = 0;
    for (graph.departure = bounds.start + 1; graph.departure < bounds.end; graph.departure++) {
        word = extended(&graph, word, base_index(window->pile->reference[graph.departure - 1]) & 3);
        if (find_node(&graph, word)->end == graph.departure) explore(&graph, word, 0, INT32_MAX);
    }
}

void assemble(Sightings *sightings, const Window *window) {
    for (size_t i = 0; i < sizeof WORD_LENGTHS / sizeof *WORD_LENGTHS; i++)
        assemble_with(sightings, window, WORD_LENGTHS[i]);
}
